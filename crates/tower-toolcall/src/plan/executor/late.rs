//! Follows a write that runs on after its step has been given `OUTCOME_UNKNOWN`, as when a deadline has passed.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{
    CallContext, Error, ErrorKind,
    plan::{Recorder, StepOutcome},
    util::Timestamp,
    write::WriteState,
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Whether a deadline or a layer has given up on the write of `call`, which runs on until the function's own timeout.
pub(super) fn runs_on(call: &CallContext, error: Option<&Error>) -> bool {
    error.is_some_and(|error| error.kind() == ErrorKind::OutcomeUnknown) && call.write_state() == WriteState::InFlight
}

/// Tells `recorder` that the write is still running, and in the end whether it took effect. Its result is lost.
pub(super) async fn follow(recorder: Arc<dyn Recorder>, mut outcome: StepOutcome, call: CallContext) {
    let since = Instant::now();
    while call.write_state() == WriteState::InFlight {
        // A thread can outlive any timeout. The more time it has taken, the more it is given.
        let more = since.elapsed().max(Duration::from_secs(4));
        if outcome.not_before.is_none_or(|time| time.since(Timestamp::now()) < more / 4) {
            outcome.not_before = Some(Timestamp::now().after(more));
            recorder.end(&outcome).await;
        }
        sleep(POLL_INTERVAL).await;
    }
    let error = match call.write_state() {
        WriteState::Written => ErrorKind::ResultLost.into(),
        _ if call.may_have_written() => return,
        _ => Error::new(ErrorKind::NotRun, "This call ended without taking effect."),
    };
    let (envelope, write_state) = (Err(error).into(), call.write_state());
    recorder.end(&StepOutcome { envelope, write_state, not_before: None, ..outcome }).await;
}
