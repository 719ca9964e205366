//! State that replicas share. The ignored tests each start a server: `.ci/replicas` runs them.

mod circuits;
mod fleet;
mod limits;
mod outages;
mod processes;
mod records;
mod server;
