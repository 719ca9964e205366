mod calls;
mod client;
mod fixture;
mod http;
mod listing;
mod reconnecting;
