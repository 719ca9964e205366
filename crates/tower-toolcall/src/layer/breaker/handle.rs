use std::sync::{
    Arc, Mutex, MutexGuard, OnceLock,
    atomic::{AtomicU64, Ordering},
};

use tokio::{sync::watch, time::Instant};

use super::{CircuitBreakerLayer, CircuitStore, machine::Machine, map::Worth, sharing::Link};
use crate::{layer::Predicate, telemetry::meter, util::lock};

/// Whether a circuit lets calls through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CircuitState {
    /// Calls go through.
    Closed,
    /// Calls are refused until a pause has passed.
    Open,
    /// One call goes through as a probe, and the rest are refused.
    HalfOpen,
    /// Calls are refused until [`CircuitBreaker::reset`].
    ForcedOpen,
}

impl CircuitState {
    fn unless_closed(self) -> Option<&'static str> {
        match self {
            Self::Closed => None,
            Self::Open => Some("open"),
            Self::HalfOpen => Some("half_open"),
            Self::ForcedOpen => Some("forced_open"),
        }
    }
}

/// A handle on one circuit, to watch it, operate it, or share it among services. Clones are the same circuit.
///
/// It is also the [`Layer`](tower::Layer) that applies the circuit.
///
/// ```
/// use tower_toolcall::{Tools, layer::{CircuitBreaker, CircuitState}};
///
/// let breaker = CircuitBreaker::new();
/// let tools = Tools::new().layer(breaker.clone());
///
/// breaker.force_open();
/// assert_eq!(breaker.state(), CircuitState::ForcedOpen);
/// ```
#[derive(Clone, Debug)]
pub struct CircuitBreaker(pub(super) Arc<Circuit>);

#[derive(Debug)]
pub(super) struct Circuit {
    pub(super) summary: Summary,
    machine: Mutex<Machine>,
    pub(super) counts: Predicate,
    /// For logs and metrics. Unless it was given, it is the first function that failed.
    pub(super) name: OnceLock<Arc<str>>,
    changes: watch::Sender<CircuitState>,
    pub(super) link: Option<Box<Link>>,
}

/// What a healthy call needs to know of the machine, so that it takes no lock and writes nothing.
///
/// It has a cache line to itself, away from the reference count that every call changes.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(super) struct Summary(AtomicU64);

impl Summary {
    const CLOSED: u64 = 1;
    const AT_REST: u64 = 2;

    fn write(&self, machine: &Machine) {
        let pack = |(epoch, at_rest)| epoch << 2 | Self::CLOSED | if at_rest { Self::AT_REST } else { 0 };
        self.0.store(machine.closed().map_or(0, pack), Ordering::Release);
    }

    #[inline]
    pub(super) fn closed(&self) -> Option<(u64, bool)> {
        let word = self.0.load(Ordering::Acquire);
        (word & Self::CLOSED != 0).then_some((word >> 2, word & Self::AT_REST != 0))
    }
}

impl CircuitBreaker {
    /// Makes a circuit with the default settings. For other settings, use [`CircuitBreakerLayer::shared`].
    pub fn new() -> Self {
        CircuitBreakerLayer::new().shared()
    }

    /// Returns the circuit's present state.
    pub fn state(&self) -> CircuitState {
        let machine = self.lock();
        let pause_is_over = machine.open_until().is_some_and(|until| until <= Instant::now());
        if pause_is_over { CircuitState::HalfOpen } else { machine.state() }
    }

    /// Returns a receiver of the circuit's state. No timer runs, so it learns of `HalfOpen` when the probe starts.
    ///
    /// The receiver's `borrow` is a lock, so copy the state out of it before you call the breaker.
    pub fn watch(&self) -> watch::Receiver<CircuitState> {
        self.0.changes.subscribe()
    }

    /// Refuses every call until [`reset`](Self::reset).
    pub fn force_open(&self) {
        self.update(Machine::force_open);
    }

    /// Closes the circuit and forgets its failures.
    pub fn reset(&self) {
        self.update(Machine::reset);
    }

    pub(super) fn with(machine: Machine, counts: Predicate, name: Option<Arc<str>>, link: Option<Box<Link>>) -> Self {
        let summary = Summary::default();
        summary.write(&machine);
        let changes = watch::Sender::new(machine.state());
        Self(Arc::new(Circuit {
            summary,
            machine: Mutex::new(machine),
            counts,
            name: name.map_or_else(OnceLock::new, OnceLock::from),
            changes,
            link,
        }))
    }

    pub(super) fn in_store(mut machine: Machine, counts: Predicate, store: impl CircuitStore, name: &str) -> Self {
        machine.start_sharing();
        let mark = machine.mark();
        let breaker = Self::with(machine, counts, Some(name.into()), Some(Box::default()));
        if let Some(link) = &breaker.0.link {
            link.start(Arc::downgrade(&breaker.0), store, name, mark);
        }
        breaker
    }

    /// What would be lost if the map that holds this handle dropped it.
    pub(super) fn worth(&self) -> Worth {
        match self.state() {
            CircuitState::ForcedOpen => Worth::Forced,
            CircuitState::Open => Worth::Open,
            _ if Arc::strong_count(&self.0) > 1 || self.0.changes.receiver_count() > 0 => Worth::InUse,
            _ if self.0.summary.closed().is_some_and(|(_, at_rest)| at_rest) => Worth::Nothing,
            _ => Worth::History,
        }
    }

    pub(super) fn update<R>(&self, change: impl FnOnce(&mut Machine) -> R) -> R {
        let mut machine = self.lock();
        let (before, mark) = (machine.state(), machine.mark());
        let result = change(&mut machine);
        self.0.summary.write(&machine);
        if let Some(link) = &self.0.link {
            link.announce(mark, &machine);
        }
        let state = machine.state();
        if state != before {
            self.0.changes.send_replace(state);
            let name = self.0.name.get_or_init(|| "_unnamed".into());
            circuit_changed(name, before.unless_closed(), state.unless_closed());
            drop(machine);
            tracing::info!(breaker = &**name, ?before, ?state, "circuit changed");
        }
        result
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Machine> {
        lock(&self.0.machine)
    }
}

impl Drop for Circuit {
    fn drop(&mut self) {
        if let Some(name) = self.name.get() {
            circuit_changed(name, self.changes.borrow().unless_closed(), None);
        }
    }
}

/// Counts the circuits in each state but closed. Several may have one name.
fn circuit_changed(breaker: &str, before: Option<&str>, now: Option<&str>) {
    for (state, change) in [(before, -1.0), (now, 1.0)] {
        if state.is_some() {
            meter::add("tower_toolcall.breaker.circuits", &[("breaker", Some(breaker)), ("state", state)], change);
        }
    }
}

impl Default for CircuitBreaker {
    fn default() -> Self {
        Self::new()
    }
}
