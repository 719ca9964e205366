mod calls;
mod client;
mod fixture;
mod http;
mod keys;
mod listing;
mod reconnecting;
