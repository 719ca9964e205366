mod calls;
mod client;
pub mod fixture;
pub mod http;
mod keys;
mod listing;
mod reconnecting;
mod standing_in;
