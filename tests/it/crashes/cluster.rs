//! Processes that each have a runtime and a paused clock, so that all of one's tasks can be killed or frozen.
//!
//! A process runs ahead until it is about to touch the world, and there it waits for its turn. The one whose clock is
//! earliest goes next. Between two turns it leaves no trace, so a kill at each turn is a kill at each await.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    runtime::Runtime,
    sync::{Notify, oneshot},
    task::yield_now,
    time::{Instant, advance, timeout},
};

use super::{
    scenario::Mishap,
    world::{World, up_to},
};
use crate::support::{random::chance, secs};

/// Nothing of a scenario takes nearly this long.
const FOR_EVER: Duration = Duration::from_secs(900);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Turn {
    /// A request to a store or the model, or a step of a function. A mishap may come first.
    Work,
    /// The store's answer to an append, or a write's start or effect, where a mishap does most harm.
    Critical,
    /// The simulation's own look at the world.
    Look,
    Exit,
}

/// A process, as its own tasks know it.
#[derive(Clone)]
pub struct Process {
    pub id: usize,
    pub world: World,
    zero: Instant,
    queue: Arc<Queue>,
}

#[derive(Default)]
struct Queue {
    turns: Mutex<VecDeque<(Turn, oneshot::Sender<()>)>>,
    has_grown: Notify,
}

impl Process {
    /// The process of the current runtime, whose clock shows the time `at`.
    pub fn new(world: &World, at: Duration) -> Self {
        Self { id: world.new_process(), world: world.clone(), zero: Instant::now() - at, queue: Arc::default() }
    }

    /// Waits until every other process has caught up. The world may be used from then until the next await.
    pub async fn turn(&self, turn: Turn) {
        let (go, gone) = oneshot::channel();
        self.queue.turns.lock().unwrap().push_back((turn, go));
        self.queue.has_grown.notify_one();
        gone.await.unwrap();
    }

    pub fn now(&self) -> Duration {
        self.zero.elapsed()
    }

    fn next_turn(&self) -> Option<Turn> {
        self.queue.turns.lock().unwrap().front().map(|(turn, _)| *turn)
    }
}

struct Host {
    slot: usize,
    process: Process,
    runtime: Runtime,
    /// When its next turn is. That is later than its clock shows while it is frozen.
    due: Duration,
    frozen_for: Option<Duration>,
}

impl Host {
    fn start(world: &World, slot: usize, at: Duration, main: &impl Fn(Process, usize)) -> Self {
        let runtime = world.runtime_at(at);
        let process = runtime.block_on(async {
            let process = Process::new(world, at);
            main(process.clone(), slot);
            process
        });
        let mut host = Self { slot, process, runtime, due: at, frozen_for: None };
        host.run_ahead();
        host
    }

    fn take_turn(&mut self) {
        let mut frozen_for = self.frozen_for.take();
        // A process that wakes may first see its timers, or first go on where it was.
        if let Some(time) = frozen_for.take_if(|_| chance(0.5)) {
            self.runtime.block_on(async {
                advance(time).await;
                yield_now().await;
            });
        }
        let (_, go) = self.process.queue.turns.lock().unwrap().pop_front().unwrap();
        let _ = go.send(());
        if let Some(time) = frozen_for {
            self.runtime.block_on(advance(time));
        }
        self.run_ahead();
    }

    fn run_ahead(&mut self) {
        let process = &self.process;
        self.due = self.runtime.block_on(async {
            yield_now().await;
            while process.next_turn().is_none() && timeout(FOR_EVER, process.queue.has_grown.notified()).await.is_ok() {
            }
            process.now()
        });
    }
}

/// Runs a process in each of `slots` until all have come to rest. `main` spawns the tasks of one, again after a kill.
pub fn run(world: &World, slots: usize, main: impl Fn(Process, usize)) {
    let start = world.now();
    let mut hosts: Vec<_> = (0..slots).map(|slot| Host::start(world, slot, start, &main)).collect();
    while let Some(next) = (0..hosts.len()).min_by_key(|at| (hosts[*at].due, fastrand::u8(..))) {
        let host = &mut hosts[next];
        let Some(turn) = host.process.next_turn().filter(|_| host.due < start + FOR_EVER) else {
            if hosts.swap_remove(next).runtime.metrics().num_alive_tasks() > 0 {
                world.breach("a task never came to an end");
            }
            continue;
        };
        world.advance_to(host.due);
        let id = host.process.id;
        match if host.frozen_for.is_some() { None } else { world.mishap(id, turn) } {
            None => host.take_turn(),
            Some(Mishap::Freeze(time)) => (host.due, host.frozen_for) = (host.due + time, Some(time)),
            Some(Mishap::Kill) => {
                let slot = hosts.swap_remove(next).slot;
                if !world.is_calm() {
                    hosts.push(Host::start(world, slot, world.now() + up_to(secs(2)), &main));
                }
            }
        }
    }
}
