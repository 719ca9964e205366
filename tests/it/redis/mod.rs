//! State that replicas share. The ignored tests each start a server: `.ci/replicas` runs them.

mod circuits;
mod limits;
mod outages;
mod server;
