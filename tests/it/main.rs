//! Tests of the public API, built as one binary.

mod agent;
mod approval;
mod arguments;
mod attachments;
mod classify;
mod contract;
mod conversations;
mod crashes;
mod dialects;
mod functions;
mod http;
mod idempotency;
mod keys;
mod kit;
mod layers;
mod mcp;
mod planner;
mod plans;
mod providers;
mod rate_limit;
mod redis;
mod simulation;
mod slow;
mod sql;
mod support;
mod telemetry;
