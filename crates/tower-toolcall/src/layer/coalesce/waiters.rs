//! What is known of the calls that wait for one read.

use std::{
    iter,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use tokio::time::Instant;

use crate::{
    CallContext,
    util::lock,
    write::{Entrant, Moment},
};

/// A read has no deadline, so a steady flow of calls could all wait for one that hangs. Nobody joins it once this many
/// have given up, as one alone may only have been in a hurry.
const DEPARTURES: usize = 2;

/// The calls that wait for a read. It is among the read's extensions, so the read's own calls find it too.
pub(super) struct Waiters {
    /// Any caller who wrote before this moment may be among them, so the read must bring no older data.
    pub(super) fresh_since: Moment,
    pub(super) read: Entrant,
    departures: AtomicUsize,
    /// It is `None` if one of them has no deadline.
    last_deadline: Mutex<Option<Instant>>,
    /// A call beneath the read has asked to join a read, so this one may be waiting for that.
    depends_on_a_read: AtomicBool,
    /// Those of the shared read that this one was made for.
    outer: Option<Arc<Self>>,
}

impl Waiters {
    /// For a read that `leader` begins. `open_since` is set if other callers may join it.
    pub(super) fn new(leader: &CallContext, read: Entrant, open_since: Option<Moment>) -> Arc<Self> {
        Arc::new(Self {
            fresh_since: open_since.unwrap_or_else(|| Self::freshness_needed_by(leader)),
            read,
            departures: AtomicUsize::new(0),
            last_deadline: Mutex::new(leader.deadline()),
            depends_on_a_read: AtomicBool::new(false),
            outer: leader.extension().cloned(),
        })
    }

    fn above(call: &CallContext) -> impl Iterator<Item = &Self> {
        iter::successors(call.extension::<Arc<Self>>().map(Arc::as_ref), |waiters| waiters.outer.as_deref())
    }

    fn freshness_needed_by(call: &CallContext) -> Moment {
        Self::above(call).next().map_or_else(Moment::default, |waiters| waiters.fresh_since)
    }

    /// Whether `call` may be one of them.
    pub(super) fn admit(&self, call: &CallContext) -> bool {
        self.departures.load(SeqCst) < DEPARTURES
            && self.fresh_since >= Self::freshness_needed_by(call)
            && !self.may_be_waiting_for(call)
    }

    /// Reads that waited for themselves, or for each other, would never end.
    fn may_be_waiting_for(&self, call: &CallContext) -> bool {
        // This comes first, so that of two reads which ask at once, at least one sees the other.
        Self::above(call).for_each(|waiters| waiters.depends_on_a_read.store(true, SeqCst));
        Self::above(call).next().is_some() && self.depends_on_a_read.load(SeqCst)
    }

    /// Says that somebody waits until `deadline`, or with none, for as long as it takes.
    pub(super) fn wait_until(&self, deadline: Option<Instant>) {
        let mut last = lock(&self.last_deadline);
        *last = last.zip(deadline).map(|(last, deadline)| last.max(deadline));
    }

    pub(super) fn note_departure(&self) {
        self.departures.fetch_add(1, SeqCst);
    }
}

/// Returns the time after which nobody waits for `call`, if there is one.
///
/// A shared read has no [deadline](CallContext::deadline), as a later call may join it and wait longer. For such a
/// read, this is the last deadline of those who have joined so far. A layer asks before it begins a long wait, as retry
/// does.
///
/// ```
/// use std::time::Duration;
///
/// use tokio::time::Instant;
/// use tower_toolcall::{CallContext, layer::coalesce::awaited_until};
///
/// fn is_worth_waiting(call: &CallContext, wait: Duration) -> bool {
///     awaited_until(call).is_none_or(|end| Instant::now() + wait < end)
/// }
/// ```
pub fn awaited_until(call: &CallContext) -> Option<Instant> {
    // A write that the read has begun must not be cut short.
    let waiters = Waiters::above(call).next().filter(|waiters| !waiters.read.is_private());
    waiters.and_then(|waiters| *lock(&waiters.last_deadline)).into_iter().chain(call.deadline()).min()
}
