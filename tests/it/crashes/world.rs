//! All that outlasts a process, and the record of what really happened, kept by other means than those under test.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{
    runtime::{Builder, Runtime},
    time::{Instant, advance},
};
use tower_toolcall::{conversation::MemoryStore, layer::idempotency};

use super::{
    cluster::Turn,
    functions::Execution,
    journal::Line,
    model::Asked,
    people::{Report, Review},
    scenario::{Mishap, Scenario},
};
use crate::support::{ms, random::chance, secs};

#[derive(Default)]
pub struct Record {
    pub journal: Vec<Line>,
    /// What the last append said of whether a call waits.
    pub waits: bool,
    pub is_finished: bool,
    pub executions: Vec<Execution>,
    pub prompts: Vec<Asked>,
    pub reviews: Vec<Review>,
    pub reports: Vec<Report>,
    /// The scenario's actions that a process has taken on.
    pub taken: BTreeSet<usize>,
    pub mishaps: usize,
    pub killed: BTreeSet<usize>,
    pub breaches: BTreeSet<&'static str>,
    /// One line for each event. It leaves out what is random in spite of the seed, such as ids.
    pub trace: Vec<String>,
    processes: usize,
    turns: usize,
}

type LateRequest = Box<dyn FnOnce(&World) + Send>;

#[derive(Clone)]
pub struct World(Arc<Shared>);

pub struct Shared {
    pub scenario: Scenario,
    pub conversations: MemoryStore,
    pub keys: idempotency::MemoryStore,
    /// Far enough ahead that a new runtime's clock, which starts at the real time, can be moved on to it.
    zero: Instant,
    now: Mutex<Duration>,
    /// The stores' own clock.
    clock: Runtime,
    late: Mutex<BTreeMap<(Duration, u64), LateRequest>>,
    record: Mutex<Record>,
}

impl std::ops::Deref for World {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl World {
    pub fn new(scenario: Scenario) -> Self {
        let zero = Instant::now() + secs(3600);
        let (conversations, now, late, record) = Default::default();
        let (keys, clock) = (idempotency::MemoryStore::new(), runtime_at(zero));
        Self(Arc::new(Shared { scenario, conversations, keys, zero, now, clock, late, record }))
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    pub fn now(&self) -> Duration {
        *self.now.lock().unwrap()
    }

    /// Whether the faults have stopped.
    pub fn is_calm(&self) -> bool {
        self.now() >= self.scenario.storm
    }

    pub fn runtime_at(&self, time: Duration) -> Runtime {
        runtime_at(self.zero + time)
    }

    pub fn new_process(&self) -> usize {
        let mut record = self.record();
        record.processes += 1;
        record.processes
    }

    /// Has a store answer `request` now, by its own clock.
    pub fn ask<T, E: std::fmt::Debug>(&self, request: impl Future<Output = Result<T, E>>) -> T {
        let _clock = self.clock.enter();
        request.now_or_never().expect("a store in memory does not wait").unwrap()
    }

    /// Applies `request` after `delay`, whatever has become of its process by then.
    pub fn later(&self, delay: Duration, request: impl FnOnce(&World) + Send + 'static) {
        self.late.lock().unwrap().insert((self.now() + delay, fastrand::u64(..)), Box::new(request));
    }

    pub fn advance_to(&self, time: Duration) {
        loop {
            let due = self
                .late
                .lock()
                .unwrap()
                .first_entry()
                .filter(|next| next.key().0 <= time)
                .map(|next| next.remove_entry());
            let Some(((at, _), request)) = due else { return self.set_clock(time) };
            self.set_clock(at);
            request(self);
        }
    }

    fn set_clock(&self, time: Duration) {
        let passed = time - std::mem::replace(&mut *self.now.lock().unwrap(), time);
        if !passed.is_zero() {
            self.clock.block_on(advance(passed));
        }
    }

    /// What befalls `process` before this turn.
    pub fn mishap(&self, process: usize, turn: Turn) -> Option<Mishap> {
        let Scenario { kills, freezes, mishap_at, outage_ends, .. } = self.scenario;
        let mishap = match turn {
            Turn::Exit => Some(Mishap::Kill),
            _ if self.is_calm() => outage_ends.filter(|end| self.now() < *end).map(|_| Mishap::Kill),
            Turn::Look => None,
            Turn::Work | Turn::Critical => {
                let (mut record, weight) = (self.record(), if turn == Turn::Critical { 3.0 } else { 1.0 });
                record.turns += 1;
                let planned = mishap_at.filter(|(at, _)| *at == record.turns).map(|(_, mishap)| mishap);
                planned
                    .or(chance(kills * weight).then_some(Mishap::Kill))
                    .or(chance(freezes * weight).then(|| Mishap::Freeze(up_to(secs(7)))))
            }
        }?;
        self.note(process, format_args!("{mishap:?}"));
        let mut record = self.record();
        record.mishaps += 1;
        record.killed.extend((mishap == Mishap::Kill).then_some(process));
        Some(mishap)
    }

    pub fn note(&self, process: usize, event: impl Display) {
        let line = format!("{:8.3} p{process} {event}", self.now().as_secs_f64());
        self.record().trace.push(line);
    }

    pub fn breach(&self, what: &'static str) {
        self.note(0, format_args!("BREACH: {what}"));
        self.record().breaches.insert(what);
    }

    pub fn ensure(&self, holds: bool, otherwise: &'static str) {
        if !holds {
            self.breach(otherwise);
        }
    }
}

/// Its clock is moved by whole milliseconds, as timers are, so that it keeps the same pace as every other.
fn runtime_at(time: Instant) -> Runtime {
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async { advance(ms((time - Instant::now()).as_millis() as u64)).await });
    runtime
}

pub fn up_to(longest: Duration) -> Duration {
    ms(fastrand::u64(..=longest.as_millis() as u64))
}
