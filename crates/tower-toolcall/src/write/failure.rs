//! What may be said and done once a call has failed.

use super::{
    WriteState,
    evidence::{Claim, JobOwner},
};
use crate::{CallContext, Effect, Error, ErrorKind, telemetry};

impl CallContext {
    /// Corrects an error for what this call may have written. A layer returns every error through this method, both its
    /// own and those from beneath.
    ///
    /// The error becomes `OUTCOME_UNKNOWN` if a write under the call may have taken effect. If that write is
    /// idempotent, the error keeps its kind, and no longer says that nothing ran. What it says about writes or a job is
    /// tied to this call, so that a calling function cannot pass it off as its own.
    ///
    /// ```
    /// use tower_toolcall::{CallContext, Error, ErrorKind};
    ///
    /// fn turn_away(call: &CallContext) -> Error {
    ///     // A layer further out may be retrying a write, and then this is `OUTCOME_UNKNOWN`.
    ///     call.pass_on(Error::from(ErrorKind::Overloaded).not_started())
    /// }
    /// ```
    pub fn pass_on(&self, error: impl Into<Error>) -> Error {
        let mut error = self.carry_mark_of(error.into());
        let call = self.call_id();
        if error.kind() == ErrorKind::InProgress {
            let own = JobOwner { call, only_reads: self.effect() == Some(Effect::ReadOnly) };
            let owner = *error.evidence_mut().job.get_or_insert(own);
            if owner.call != call {
                error = self.carry_mark_of(error.of_a_nested_job(owner));
            }
        }
        // That happens once for each error, however many layers and calls it passes through.
        if error.evidence_mut().attribute_to(call) && error.kind() == ErrorKind::Internal {
            telemetry::internal_error(self, &error);
        }
        let state = match self.state_after(&error) {
            WriteState::Refused if self.may_have_written() => WriteState::Repeatable,
            state => state,
        };
        let is_written = error.evidence().claim_about(call) == Claim::Written;
        match state {
            WriteState::Repeatable | WriteState::Written if is_written => error.into_result_lost(),
            WriteState::Written | WriteState::InFlight | WriteState::Unknown => error.into_outcome_unknown(),
            WriteState::Repeatable => error.into_repeatable(),
            _ => error,
        }
    }

    /// Whether the call may go to the same service again after `error`.
    ///
    /// This is only about safety. Whether another attempt could succeed is [`Error::is_retryable`].
    pub fn may_retry(&self, error: &Error) -> bool {
        !error.is_open_ended() && self.state_after(error).allows_retry()
    }

    /// Whether the call that ended in `error` changed nothing, so that a fallback may answer in its place.
    ///
    /// A made-up answer is right only for a call whose [effect](Self::effect) is also read-only.
    pub fn may_replace(&self, error: &Error) -> bool {
        !error.is_open_ended() && self.state_after(error) == WriteState::Unwritten
    }

    /// A plain service counts nothing, so a write that is declared of it is counted by how it failed.
    fn state_after(&self, error: &Error) -> WriteState {
        if let Some(effect @ (Effect::Idempotent | Effect::Writes)) = self.effect().filter(|_| !self.is_counted()) {
            let ended = error.evidence().claim_about(self.call_id()).state();
            self.counting().shift(effect, WriteState::Unwritten, ended);
        }
        self.write_state()
    }
}

impl Error {
    /// Whether the call may have succeeded, or may yet: the code is `IN_PROGRESS` or `OUTCOME_UNKNOWN`.
    pub fn is_open_ended(&self) -> bool {
        matches!(self.kind(), ErrorKind::OutcomeUnknown | ErrorKind::InProgress)
    }

    fn into_outcome_unknown(mut self) -> Self {
        self.evidence_mut().retract();
        if self.is_open_ended() { self } else { self.caused(ErrorKind::OutcomeUnknown) }
    }

    /// The failure of a function that gave up on a call which became a job. That job's outcome is not the function's.
    fn of_a_nested_job(self, owner: JobOwner) -> Self {
        let error = Self::new(ErrorKind::Timeout, "A call that the function made took too long.").with_source(self);
        if owner.only_reads { error } else { error.into_outcome_unknown() }
    }

    /// The same failure, of a call whose idempotent write may have taken effect.
    fn into_repeatable(mut self) -> Self {
        const DOUBT: &str = "This call may have taken effect, in an earlier attempt or before it failed.";
        // The stock messages of these kinds say that nothing ran.
        let is_a_stock_denial = self.has_stock_message()
            && matches!(self.kind(), ErrorKind::NotRun | ErrorKind::CircuitOpen | ErrorKind::Overloaded);
        if !is_a_stock_denial && !self.evidence().denies_a_write() {
            return self;
        }
        self.evidence_mut().retract();
        let failure = self.message().to_owned();
        if !is_a_stock_denial && !self.was_turned_away() {
            return self.with_message(format!("{DOUBT} The last failure: {failure}"));
        }
        // A layer's words for turning a call away say the same, so only the host gets them.
        let error = self.with_message(DOUBT);
        if std::error::Error::source(&error).is_some() { error } else { error.with_source(failure) }
    }

    fn into_result_lost(self) -> Self {
        if self.kind() == ErrorKind::ResultLost { self } else { self.caused(ErrorKind::ResultLost) }
    }
}
