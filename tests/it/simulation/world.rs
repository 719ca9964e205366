//! The record of what really happened, kept by other means than those under test.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use tokio::time::Instant;
use tower_toolcall::{CallContext, Effect};

use super::{keys::Key, store::Exchange};

/// Ties a run to the request that caused it. It travels as an extension of the call.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub number: usize,
    /// Set if an idempotency layer has to know the request's repeats.
    pub key: Option<Key>,
}

impl Ticket {
    pub fn of(context: &CallContext) -> Self {
        *context.extension().expect("every call has a ticket")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Site {
    Primary,
    Child,
    /// `plain` is a service that is not a tool. `recorded` is beneath an idempotency layer.
    Backup {
        plain: bool,
        recorded: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Answered,
    WroteNothing,
    Refused,
    Failed,
    Dropped,
}

/// One run of a function.
#[derive(Clone, Debug)]
pub struct Run {
    /// Its place among all runs, in the order in which they started.
    pub index: usize,
    pub ticket: Ticket,
    pub parent: Option<usize>,
    pub site: Site,
    pub effect: Effect,
    pub on_a_thread: bool,
    /// The call had not reached the tool, so no layer could know its effect or a key in its arguments.
    pub is_blind: bool,
    /// The checked argument. A plain service has none.
    pub order: Option<i64>,
    pub started: Duration,
    pub ended: Option<(Duration, Ending)>,
    pub took_effect: bool,
}

impl Run {
    /// What the library has to assume: a function that started has written, unless it says that it has not.
    pub fn may_have_written(&self) -> bool {
        self.effect != Effect::ReadOnly && !self.ended_as(Ending::WroteNothing)
    }

    pub fn ended_as(&self, ending: Ending) -> bool {
        self.ended.is_some_and(|(_, own)| own == ending)
    }

    pub fn was_running_at(&self, time: Duration) -> bool {
        self.started < time && self.ended.is_none_or(|(ended, _)| time < ended)
    }

    pub fn is_plain(&self) -> bool {
        matches!(self.site, Site::Backup { plain: true, .. })
    }
}

/// One look at the world by a reconcile hook.
#[derive(Clone, Debug)]
pub struct Inquiry {
    pub ticket: Ticket,
    pub at: Duration,
    /// How many runs had started, which orders the events of one instant.
    pub runs_before: usize,
    pub found: Finding,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    Run(usize),
    HalfDone,
    Nothing,
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub runs: Vec<Run>,
    pub inquiries: Vec<Inquiry>,
    pub exchanges: Vec<Exchange>,
    /// The requests that have reached the tool.
    pub arrivals: Vec<usize>,
}

/// The shares of runs, and of requests to a store, that go wrong.
#[derive(Clone, Copy, Debug)]
pub struct FaultRates {
    pub functions: f64,
    pub store: f64,
}

#[derive(Clone)]
pub struct World {
    start: Instant,
    rates: Arc<Mutex<FaultRates>>,
    record: Arc<Mutex<Record>>,
}

impl World {
    pub fn new(rates: FaultRates) -> Self {
        Self { start: Instant::now(), rates: Arc::new(Mutex::new(rates)), record: Arc::default() }
    }

    pub fn now(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn rates(&self) -> MutexGuard<'_, FaultRates> {
        self.rates.lock().unwrap()
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }
}
