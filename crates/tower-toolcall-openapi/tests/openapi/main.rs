//! Tests of the public API. Requests go to a service in memory, or to a server on loopback.

mod bodies;
mod documents;
mod functions;
mod parameters;
mod responses;
mod schemas;
mod support;
mod writes;
