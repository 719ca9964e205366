mod depth;
mod doors;
mod fixture;
mod keys;
mod plans;
mod stored;
mod turns;
mod unsettled;
