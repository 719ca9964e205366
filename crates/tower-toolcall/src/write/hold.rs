//! Follows the writes of one attempt to their end, also those that outlive it.

use std::{
    future::pending,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use tokio::time::{Instant, sleep_until};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::ledger::Ledger;
use crate::{Call, CallContext, Error, ErrorKind, Reply, util::lock};

/// Controls when the writes of one attempt may run, such as only while the lease on an idempotency key lasts.
///
/// No write may start until [`allow`](Self::allow) says so. The layer that has the hold must enforce the call's
/// deadline itself: a write beneath it does not stop waiting at the deadline, so that a late result still reaches the
/// layer. Clones are the same hold.
///
/// ```
/// use std::time::Duration;
///
/// use tokio::time::Instant;
/// use tower_toolcall::{Call, write::Hold};
///
/// # #[tokio::main] async fn main() {
/// let hold: Hold = Call::new(()).hold();
/// assert!(hold.context().begin_write(None).is_err());
///
/// hold.allow(Instant::now() + Duration::from_secs(15), Instant::now() + Duration::from_secs(45));
/// assert!(hold.context().begin_write(None).is_ok());
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Hold(CallContext);

/// What a hold keeps in the ledger of its attempt.
pub(super) struct Terms {
    /// The idempotency key whose record the holder keeps.
    key: Option<Box<str>>,
    running: TaskTracker,
    deadline: Option<Instant>,
    window: Mutex<Window>,
    late_result: Mutex<Option<Result<Reply, Error>>>,
    is_earlier_ruled_out: AtomicBool,
}

/// When writes may run.
#[derive(Clone, Copy)]
struct Window {
    /// `None` once it is closed, which is for good.
    start_by: Option<Instant>,
    end_by: Instant,
}

impl Window {
    fn allow(&mut self, start_by: Instant, end_by: Instant) {
        *self = Self { start_by: self.start_by.and(Some(start_by)), end_by };
    }

    fn is_open(&self, now: Instant) -> bool {
        self.start_by.is_some_and(|start_by| now < start_by)
    }
}

impl Hold {
    /// Returns the context to give to the service beneath.
    pub fn context(&self) -> &CallContext {
        &self.0
    }

    /// Lets writes start until `start_by`, unless the hold is closed. One that is still running at `end_by` is
    /// stopped as by its timeout.
    pub fn allow(&self, start_by: Instant, end_by: Instant) {
        lock(&self.terms().window).allow(start_by, end_by);
    }

    /// Stops any more writes from starting, for good. Those that have started go on.
    pub fn close(&self) {
        lock(&self.terms().window).start_by = None;
    }

    /// Whether no write, thread or job is [running](CallContext::keep_running) under the hold.
    pub fn is_idle(&self) -> bool {
        self.terms().running.is_empty()
    }

    /// Waits until the hold [is idle](Self::is_idle), and gives the result that a job [reported](Running::end), if any.
    pub async fn idle(&self) -> Option<Result<Reply, Error>> {
        self.terms().running.wait().await;
        lock(&self.terms().late_result).take()
    }

    fn terms(&self) -> &Terms {
        self.0.ledger().hold().expect("a hold's attempt begins with its terms")
    }
}

/// A guard for work that may write and may outlive its call. The work counts as ended when the guard is dropped.
///
/// ```
/// use tower_toolcall::{Call, Reply};
///
/// # #[tokio::main] async fn main() {
/// let hold = Call::new(()).hold();
/// let running = hold.context().keep_running();
/// assert!(!hold.is_idle());
///
/// running.end(&Ok(Reply::new("done".into())));
/// assert_eq!(hold.idle().await.unwrap().unwrap().data(), "done");
/// # }
/// ```
#[derive(Debug)]
#[must_use = "the work counts as ended once this is dropped"]
pub struct Running {
    call: CallContext,
    _tokens: Vec<TaskTrackerToken>,
}

impl Running {
    /// Ends work that went on as a job, and gives its result to whoever keeps a record of the call.
    pub fn end(self, result: &Result<Reply, Error>) {
        for terms in self.call.own_ledgers().filter_map(Ledger::hold) {
            let mut late = lock(&terms.late_result);
            // Of several jobs for one call, only one can have written.
            if late.is_none() || result.is_ok() {
                *late = Some(result.clone());
            }
        }
    }
}

impl CallContext {
    /// Begins an attempt under a new [`Hold`].
    pub fn hold(&self) -> Hold {
        self.hold_for(None)
    }

    /// Begins an attempt under a new [`Hold`], for a layer that has claimed `key` and will record the call under it.
    ///
    /// ```
    /// use tower_toolcall::{Call, Error, write::Hold};
    ///
    /// /// `found` is what the layer's store has said: whether an earlier write with the key came to nothing.
    /// fn claimed(call: &Call<()>, key: &str, found: std::io::Result<bool>) -> Result<Hold, Error> {
    ///     call.declare_keyed();
    ///     let came_to_nothing = found.map_err(|cause| call.pass_on(Error::unrecorded(cause)))?;
    ///     if came_to_nothing {
    ///         call.rule_out_earlier_write();
    ///     }
    ///     Ok(call.hold_key(key))
    /// }
    ///
    /// assert!(claimed(&Call::new(()), "k1", Ok(false))?.context().holds_key("k1"));
    /// # Ok::<_, Error>(())
    /// ```
    pub fn hold_key(&self, key: &str) -> Hold {
        self.hold_for(Some(key.into()))
    }

    /// Whether a layer further out [holds](Self::hold_key) `key` for this call. A parent call's key does not count.
    pub fn holds_key(&self, key: &str) -> bool {
        self.own_ledgers().filter_map(Ledger::hold).any(|terms| terms.key.as_deref() == Some(key))
    }

    /// Reports that the earlier write with this call's key did not take effect, and no longer can.
    ///
    /// A layer that keeps records calls this, so that a conversation in which that write's outcome is unknown learns
    /// it.
    pub fn rule_out_earlier_write(&self) {
        self.own_ledgers().filter_map(Ledger::hold).for_each(|terms| terms.is_earlier_ruled_out.store(true, SeqCst));
    }

    /// Whether a layer has [said so](Self::rule_out_earlier_write) of this call, which was
    /// [a replay](Call::only_to_replay).
    pub(crate) fn is_earlier_write_ruled_out(&self) -> bool {
        self.ledger().hold().is_some_and(|terms| terms.is_earlier_ruled_out.load(SeqCst))
    }

    fn hold_for(&self, key: Option<Box<str>>) -> Hold {
        let (attempt, running, now) = (self.inside_attempt(), TaskTracker::new(), Instant::now());
        // A closed tracker still gives tokens, and its `wait` ends whenever none is left.
        running.close();
        let window = Mutex::new(Window { start_by: Some(now), end_by: now });
        attempt.ledger().set_hold(Terms {
            key,
            running,
            deadline: self.deadline(),
            window,
            late_result: Mutex::default(),
            is_earlier_ruled_out: AtomicBool::new(false),
        });
        Hold(attempt)
    }

    /// Declares that work which may write is under way, such as a thread or a task that a timeout would not stop.
    ///
    /// Until the guard is dropped, [`Tools::writes_finished`](crate::Tools::writes_finished) waits, the call's
    /// idempotency key stays held, and no reconcile hook is asked about it.
    pub fn keep_running(&self) -> Running {
        let of_holds = self.ledgers().filter_map(Ledger::hold).map(|terms| &terms.running);
        let trackers = self.bindings().map(|binding| &binding.running_writes).chain(of_holds);
        Running { call: self.clone(), _tokens: trackers.map(TaskTracker::token).collect() }
    }

    /// An ancestor's hold is not asked, as a write that has started must not be stopped half-way.
    pub(super) fn ensure_holds_allow_a_start(&self) -> Result<(), Error> {
        if self.own_ledgers().filter_map(Ledger::hold).all(|terms| lock(&terms.window).is_open(Instant::now())) {
            return Ok(());
        }
        Err(self.pass_on(Error::unrecorded("the call's idempotency key is not held")))
    }

    pub(super) fn holder_keeps_the_deadline(&self) -> bool {
        self.own_ledgers().find_map(Ledger::hold).is_some_and(|terms| terms.deadline == self.deadline())
    }

    /// Ends when a hold over this call has run out, so that others take its write for dead.
    pub(super) async fn hold_lapses(&self) {
        let end = || self.ledgers().filter_map(Ledger::hold).map(|terms| lock(&terms.window).end_by).min();
        loop {
            match end() {
                None => pending().await,
                Some(end) if end <= Instant::now() => return,
                Some(end) => sleep_until(end).await,
            }
        }
    }
}

impl<T> Call<T> {
    /// The same call, under which no write can start.
    pub(crate) fn only_to_replay(self) -> Self {
        let (input, context) = self.into_parts();
        Self::from_parts(input, context.hold().0)
    }
}

impl Error {
    /// Makes the `OVERLOADED` error of a write that was not started, because a layer could not record it.
    ///
    /// The caller may send it again later. It is not retried, as that would only add to the store's load.
    pub fn unrecorded(cause: impl Into<tower::BoxError>) -> Self {
        let message = "The call could not be recorded, so it was not started. Send it again later, unchanged.";
        Self::new(ErrorKind::Overloaded, message).with_source(cause).not_started().spend_retries()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::write::WriteState;

    fn from_now(seconds: u64) -> Instant {
        Instant::now() + Duration::from_secs(seconds)
    }

    #[test]
    fn a_window_opens_for_a_time_and_closes_for_good() {
        let now = Instant::now();
        let mut window = Window { start_by: Some(now), end_by: now };
        assert!(!window.is_open(now));
        window.allow(from_now(10), from_now(20));
        assert!(window.is_open(now) && !window.is_open(from_now(10)));
        window.start_by = None;
        window.allow(from_now(30), from_now(40));
        assert!(!window.is_open(now) && window.end_by > from_now(30));
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_is_stopped_when_its_hold_runs_out_and_not_while_that_is_renewed() {
        let (call, start) = (Call::new(()), Instant::now());
        let hold = call.hold();
        hold.allow(from_now(1), from_now(10));
        let write = hold.context().begin_write(None).unwrap().run(pending::<Result<(), Error>>());
        let renewing = async {
            sleep_until(from_now(5)).await;
            hold.allow(from_now(1), from_now(10));
            assert!(!hold.is_idle());
        };
        assert_eq!(tokio::join!(write, renewing).0.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
        assert_eq!((start.elapsed().as_secs(), call.write_state(), hold.is_idle()), (15, WriteState::Unknown, true));
    }
}
