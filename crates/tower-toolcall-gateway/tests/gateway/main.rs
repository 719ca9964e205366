//! The `toolcall` program, run as a user runs it, in front of servers that the tests start.

#![cfg(unix)]

mod access;
mod commands;
mod console;
mod crashes;
mod file;
mod fixture;
mod mcp_server;
mod operator;
mod policies;
mod reloading;
mod secrets;
mod sources;
mod stopping;
mod telemetry;
mod wrap;
