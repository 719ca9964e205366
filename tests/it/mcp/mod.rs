mod calls;
mod client;
pub mod fixture;
mod http;
mod keys;
mod listing;
mod reconnecting;
mod standing_in;
