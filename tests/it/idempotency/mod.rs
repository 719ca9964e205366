mod fixture;
mod header;
mod keys;
mod outages;
mod repeats;
mod settling;
mod stores;
mod storm;
