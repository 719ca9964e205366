mod depth;
mod doors;
pub mod fixture;
mod keys;
mod plans;
mod stored;
mod turns;
mod unsettled;
