//! What must be true of every scenario.

mod approvals;
mod prompts;
mod recovery;
mod replay;
mod results;
mod writes;

use super::{cluster, worker::Worker, world::World};

/// The place in the journal where a promise was broken, and how.
type Breaches = Vec<(usize, &'static str)>;

pub fn check(world: &World) {
    cluster::run(world, 1, |process, _| drop(tokio::spawn(recovery::clear_up(Worker::new(process)))));
    let breaches = {
        let record = world.record();
        let expiry = world.scenario.expiry;
        [writes::check(&record), approvals::check(&record, expiry), results::check(&record), prompts::check(&record)]
    };
    for (place, what) in breaches.concat() {
        world.note(0, format_args!("at #{place}:"));
        world.breach(what);
    }
    replay::check(world);
}
