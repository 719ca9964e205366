//! How an attempt and a write begin, and how a write ends.

use std::pin::pin;

use futures_util::future::{Either, select};
use tracing::Instrument;

use super::{
    WriteState,
    hold::Running,
    ledger::{Counter, Ledger, Scope},
    thread::Leftover,
};
use crate::{
    CallContext, Effect, Error, ErrorKind,
    util::{Limit, Timed},
};

impl CallContext {
    /// Checks that the call may be attempted, which it may not once an earlier attempt has started a write.
    ///
    /// # Errors
    ///
    /// Fails with `OUTCOME_UNKNOWN` unless the call's [state](Self::write_state) allows a retry.
    ///
    /// # Example
    ///
    /// ```
    /// use tower_toolcall::Call;
    ///
    /// let call = Call::new(());
    /// call.ensure_may_start()?;
    /// call.begin_write(None)?.end(Ok(()))?;
    /// assert!(call.ensure_may_start().is_err() && !call.write_state().allows_retry());
    /// # Ok::<_, tower_toolcall::Error>(())
    /// ```
    pub fn ensure_may_start(&self) -> Result<(), Error> {
        if self.write_state().allows_retry() { Ok(()) } else { Err(repeat_refused()) }
    }

    /// Begins an attempt at work that writes through nested calls, such as a plan, and returns the attempt's context.
    ///
    /// If several attempts overlap, only the first that writes may go on writing.
    ///
    /// # Errors
    ///
    /// Fails with `OUTCOME_UNKNOWN` if an earlier attempt has started a write that must not be repeated.
    pub fn begin_attempt(&self) -> Result<Self, Error> {
        self.ensure_may_start().map(|()| self.with_ledger(Ledger::of(Scope::Attempt)))
    }

    /// The inside of one more attempt, which starts with what is known of the call.
    pub(crate) fn inside_attempt(&self) -> Self {
        let ledger = Ledger::of(Scope::Attempt);
        self.effect().into_iter().for_each(|effect| ledger.declare(effect));
        ledger.count_by(if self.is_counted() { Counter::Service } else { Counter::Nobody });
        self.with_ledger(ledger)
    }

    /// Begins an attempt in which a second service takes the call, as in a fallback, and returns the attempt's context.
    ///
    /// Once that service may have written, the call is not repeated. That holds even for an idempotent write, as the
    /// next attempt would go to the first service.
    ///
    /// # Errors
    ///
    /// Fails with `OUTCOME_UNKNOWN` if an earlier attempt has started a write that must not be repeated.
    pub fn begin_backup(&self) -> Result<Self, Error> {
        self.ensure_may_start().map(|()| self.with_ledger(Ledger::of(Scope::Backup)))
    }

    /// Counts a write that is about to start. A [`Tool`](crate::Tool) does this for its function.
    ///
    /// With no `effect`, it counts as [`Effect::Writes`].
    ///
    /// # Errors
    ///
    /// - `OUTCOME_UNKNOWN` if the write would repeat another.
    /// - `OVERLOADED` if a [`Hold`](super::Hold) does not let it start.
    /// - `NOT_RUN` if the call belongs to an attempt that has lost its [`Race`](super::Race).
    pub fn begin_write(&self, effect: Option<Effect>) -> Result<Write, Error> {
        self.ensure_holds_allow_a_start()?;
        if !self.try_to_act() {
            return Err(self.pass_on(Error::from(ErrorKind::NotRun).not_started()));
        }
        let counting = self.counting();
        let is_idempotent = effect == Some(Effect::Idempotent);
        let most = if is_idempotent { WriteState::Repeatable } else { WriteState::Keyed };
        if self.write_state() > most || counting.rival_has_written() {
            return Err(repeat_refused());
        }
        let write = Write::new(self, effect);
        counting.shift(write.effect, WriteState::Unwritten, WriteState::InFlight);
        Ok(write)
    }

    /// Counts a write that an earlier call started, such as one with the same idempotency key, as this call's own.
    ///
    /// Use it while the call waits for that write's outcome. If a layer further out cuts the wait short, the call then
    /// ends as `OUTCOME_UNKNOWN`, and is not taken for one that did nothing.
    ///
    /// ```
    /// use tower_toolcall::{Call, Effect, ErrorKind, write::WriteState};
    ///
    /// let repeat = Call::new(());
    /// let earlier = repeat.join_write(Effect::Writes);
    /// assert_eq!(repeat.pass_on(ErrorKind::Timeout).kind(), ErrorKind::OutcomeUnknown);
    ///
    /// earlier.withdraw(); // The earlier call turned out not to have written.
    /// assert_eq!(repeat.write_state(), WriteState::Unwritten);
    /// ```
    pub fn join_write(&self, effect: Effect) -> Write {
        let write = Write::new(self, Some(effect));
        self.counting().shift(write.effect, WriteState::Unwritten, WriteState::InFlight);
        write
    }
}

fn repeat_refused() -> Error {
    Error::new(
        ErrorKind::OutcomeUnknown,
        "An earlier attempt of this call may have taken effect, so it was not repeated. \
         Check whether it did, or tell the user.",
    )
}

/// A write that is [in flight](WriteState::InFlight). If it is dropped before it ends, its outcome is unknown.
///
/// ```
/// use tower_toolcall::{Call, Effect, Error, ErrorKind, write::WriteState};
///
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// let call = Call::new(());
/// let write = call.begin_write(Some(Effect::Writes))?;
/// let error = write.run(async { Err::<(), _>(ErrorKind::Timeout.into()) }).await.unwrap_err();
///
/// assert_eq!((error.kind(), call.write_state()), (ErrorKind::OutcomeUnknown, WriteState::Unknown));
/// assert!(call.begin_write(Some(Effect::Writes)).is_err());
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "a write that is dropped has an unknown outcome"]
pub struct Write {
    call: CallContext,
    inside: CallContext,
    effect: Effect,
    state: WriteState,
    is_delegated: bool,
}

impl Write {
    fn new(call: &CallContext, effect: Option<Effect>) -> Self {
        call.ledger().count_by(Counter::Service);
        call.note_write();
        let ledger = Ledger::of(if effect == Some(Effect::Idempotent) { Scope::Idempotent } else { Scope::Write });
        effect.into_iter().for_each(|effect| ledger.declare(effect));
        let effect = effect.filter(|effect| *effect == Effect::Idempotent).unwrap_or(Effect::Writes);
        Self {
            call: call.clone(),
            inside: call.with_ledger(ledger),
            effect,
            state: WriteState::InFlight,
            is_delegated: false,
        }
    }

    /// Declares that this write only hands the call to another service, as a fallback does, and changes nothing itself.
    ///
    /// If the call then reaches a [`Tool`](crate::Tool) that says it wrote nothing, that holds for this write too.
    pub fn delegated(mut self) -> Self {
        self.is_delegated = true;
        self
    }

    /// Returns the context to give to the service that makes the write.
    pub fn context(&self) -> &CallContext {
        &self.inside
    }

    /// Runs `write` to its end in a task of its own, which goes on if the caller leaves or the deadline passes.
    ///
    /// # Errors
    ///
    /// Fails with the error of `write`, as [`end`](Self::end) does. Fails with `OUTCOME_UNKNOWN` if the deadline passes
    /// first, or with `TIMEOUT` if the write is idempotent.
    pub async fn run<R: Send + 'static>(
        self,
        write: impl Future<Output = Result<R, Error>> + Send + 'static,
    ) -> Result<R, Error> {
        let (call, running) = (self.call.clone(), self.call.keep_running());
        let task = async move {
            let result = match select(pin!(write), pin!(self.call.hold_lapses())).await {
                Either::Left((result, _)) => result,
                Either::Right(((), _)) => Err(ErrorKind::Timeout.into()),
            };
            match self.inside.ledger().take_leftover() {
                None => self.finish(result, running),
                Some(Leftover::NeverStarted) => self.finish(result.map_err(Error::nothing_written), running),
                // Only its state is kept. Its result has not been through the layers, which may mask or mark it.
                Some(Leftover::Running(thread)) => {
                    let result = result.map_err(|error| self.call.pass_on(error));
                    tokio::spawn(async move { self.finish(thread.await, running) }.in_current_span());
                    result
                }
            }
        };
        let deadline = call.deadline().filter(|_| !call.holder_keeps_the_deadline());
        match Timed::new(tokio::spawn(task.in_current_span()), Limit::until(deadline)).await {
            Some(Ok(result)) => result,
            Some(Err(cancelled)) => Err(call.pass_on(Error::internal(cancelled))),
            None => Err(call.pass_on(ErrorKind::Timeout)),
        }
    }

    fn finish<R>(self, result: Result<R, Error>, _running: Running) -> Result<R, Error> {
        let call = self.call.clone();
        let result = self.end(result);
        let function = call.function().map(|function| function.name());
        let error = result.as_ref().err().map(|error| error.kind().code());
        tracing::info!(function, id = ?call.id(), error, "write ended");
        result
    }

    /// Records how the write ended.
    ///
    /// # Errors
    ///
    /// If `result` is an error, returns it through [`CallContext::pass_on`].
    pub fn end<R>(mut self, result: Result<R, Error>) -> Result<R, Error> {
        // A tool that was given this very call speaks for its own write, and this one may have done more.
        let may_have_done_more = self.inside.is_counted() && !self.is_delegated;
        let result = result.map_err(|error| if may_have_done_more { error.secondhand() } else { error });
        self.move_to(match &result {
            Ok(_) => WriteState::Written,
            Err(error) => error.evidence().claim_about(self.call.call_id()).state(),
        });
        result.map_err(|error| self.call.pass_on(error))
    }

    /// Stops counting this write, as it never started or is counted elsewhere. Its nested calls' writes still count.
    pub fn withdraw(mut self) {
        self.move_to(WriteState::Unwritten);
    }

    fn move_to(&mut self, state: WriteState) {
        self.call.note_write();
        self.call.counting().shift(self.effect, std::mem::replace(&mut self.state, state), state);
    }
}

impl Drop for Write {
    fn drop(&mut self) {
        if self.state == WriteState::InFlight {
            self.move_to(WriteState::Unknown);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{WriteState::*, *};
    use crate::{Call, Effect::*, ErrorKind::*};

    fn ended(call: &CallContext, effect: Effect, error: impl Into<Error>) -> Error {
        call.begin_write(Some(effect)).unwrap().end(Err::<(), _>(error.into())).unwrap_err()
    }

    #[test]
    fn a_write_ends_as_the_table_says() {
        let transient = || Error::from(Transient);
        for (error, state, kind) in [
            (transient().after_write(), Written, ResultLost),
            (transient().nothing_written(), Unwritten, Transient),
            (transient().not_started(), Unwritten, Transient),
            (Rejected.into(), Unwritten, Rejected),
            (transient().refused(), Refused, Transient),
            (NotFound.into(), Refused, NotFound),
            (transient(), Unknown, OutcomeUnknown),
        ] {
            let call = Call::new(());
            assert_eq!((ended(&call, Writes, error).kind(), call.write_state()), (kind, state));
            assert_eq!(call.begin_write(Some(Writes)).is_ok(), state == Unwritten);
        }
    }

    #[test]
    fn a_write_is_in_flight_until_it_ends_and_unknown_if_it_is_dropped() {
        let (ends, dropped) = (Call::new(()), Call::new(()));
        let write = ends.begin_write(None).unwrap();
        assert_eq!((ends.write_state(), write.context().write_state()), (InFlight, Unwritten));
        write.end(Ok(())).unwrap();
        drop(dropped.begin_write(None));
        assert_eq!((ends.write_state(), dropped.write_state()), (Written, Unknown));
    }

    #[test]
    fn an_idempotent_write_is_repeatable_only_to_its_own_call_and_service() {
        let parent = Call::new(());
        let child = parent.child(());
        assert_eq!(ended(&child, Idempotent, Timeout).kind(), Timeout);
        assert_eq!((child.write_state(), parent.write_state()), (Repeatable, Unknown));
        assert!(child.begin_write(Some(Writes)).is_err() && child.begin_write(Some(Idempotent)).is_ok());

        let call = Call::new(());
        let backup = call.begin_backup().unwrap();
        ended(&backup, Idempotent, Timeout);
        assert_eq!((backup.write_state(), call.write_state()), (Repeatable, Unknown));
    }

    #[test]
    fn what_an_error_says_holds_only_for_the_call_that_first_passed_it_on() {
        for error in [Error::from(Transient).nothing_written(), NotFound.into(), Error::from(Internal).after_write()] {
            let nested = Call::new(()).pass_on(error);
            let call = Call::new(());
            assert_eq!((ended(&call, Writes, nested.clone()).kind(), call.write_state()), (OutcomeUnknown, Unknown));

            let call = Call::new(());
            ended(&call, Writes, nested.nothing_written());
            assert_eq!(call.write_state(), Unwritten);
        }
    }

    #[test]
    fn of_attempts_that_overlap_only_one_may_write() {
        let call = Call::new(());
        let (first, second) = (call.begin_attempt().unwrap(), call.begin_attempt().unwrap());
        for _ in 0..2 {
            first.child(()).begin_write(Some(Writes)).unwrap().end(Ok(())).unwrap();
        }
        assert!(second.child(()).begin_write(Some(Writes)).is_err() && call.begin_attempt().is_err());
    }

    #[test]
    fn a_plain_service_is_counted_by_its_errors() {
        let call = Call::new(()).with_effect(Writes);
        assert!(call.may_replace(&Error::from(CircuitOpen).not_started()));
        assert!(!call.may_retry(&Timeout.into()));
        assert_eq!(call.pass_on(Error::from(CircuitOpen).not_started()).kind(), OutcomeUnknown);
    }
}
