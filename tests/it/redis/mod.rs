//! State that replicas share. The ignored tests each start a server: `.ci/replicas` runs them.

mod access;
mod circuits;
mod cluster;
mod failover;
mod fleet;
mod limits;
mod outages;
mod processes;
mod records;
mod server;
mod settings;
mod writes;
