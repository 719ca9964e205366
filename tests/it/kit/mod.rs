mod cassettes;
mod conversations;
mod faults;
mod lint;
mod model;
mod recorder;
mod server;
