//! Lets whoever dispatches a plan cancel its steps, and learn when each one starts and ends.

use std::sync::{Arc, Mutex, MutexGuard};

use futures_util::future::BoxFuture;
use tokio_util::{sync::CancellationToken, task::task_tracker::TaskTrackerToken};

use super::{CheckedStep, Outcome, Status, StepOutcome};
use crate::{
    Call, Error, ErrorKind,
    util::{Timestamp, lock},
    write::{Consent, WriteState},
};

/// Keeps a plan's steps where they outlast the process.
pub(crate) trait Recorder: Send + Sync {
    /// Is asked right before a write starts. After an error, it does not.
    fn start<'a>(&'a self, step: &'a CheckedStep, call: &'a Call) -> BoxFuture<'a, Result<Recorded, Error>>;

    /// Is told of each step that was sent to its function, before the steps that wait for it start. It is told
    /// again of a write that runs on.
    fn end<'a>(&'a self, outcome: &'a StepOutcome) -> BoxFuture<'a, ()>;

    /// Whether the steps are cancelled for another process to go on with, so that a recorded write should be finished.
    fn is_handing_over(&self) -> bool;
}

/// A write whose start is on record.
#[derive(Default)]
pub(crate) struct Recorded {
    /// Is asked before each of its attempts.
    pub(crate) consent: Option<Arc<dyn Consent>>,
    /// Is held until its end is on record too.
    pub(crate) running: Option<TaskTrackerToken>,
}

#[derive(Default)]
pub(crate) struct Watch {
    /// Ends every step but a write that has started, and still gives each its outcome.
    pub(crate) cancel: CancellationToken,
    pub(crate) recorder: Option<Arc<dyn Recorder>>,
    /// There are none until the executor has begun.
    steps: Mutex<Option<Vec<Seen>>>,
}

enum Seen {
    Accepted(CheckedStep),
    Writing(CheckedStep),
    Ended(StepOutcome),
}

impl Watch {
    pub(crate) fn new(cancel: CancellationToken, recorder: Arc<dyn Recorder>) -> Self {
        Self { cancel, recorder: Some(recorder), steps: Mutex::default() }
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.steps().is_some()
    }

    /// Says whether the executor may begin. A layer may call it twice, and the steps run only once.
    pub(super) fn begin(&self, steps: &[CheckedStep]) -> bool {
        let mut seen = self.steps();
        let is_first = seen.is_none();
        seen.get_or_insert_with(|| steps.iter().cloned().map(Seen::Accepted).collect());
        is_first
    }

    /// Says whether the write at `place` may start. If it may not, nobody will take it to have started.
    pub(super) fn begin_write(&self, place: usize, step: &CheckedStep) -> bool {
        let mut seen = self.steps();
        let is_wanted = !self.cancel.is_cancelled() || self.is_handing_over();
        let Some(seen) = seen.as_mut().map(|seen| &mut seen[place]) else { return is_wanted };
        let may_start = is_wanted && matches!(seen, Seen::Accepted(_));
        if may_start {
            *seen = Seen::Writing(step.clone());
        }
        may_start
    }

    pub(super) fn is_handing_over(&self) -> bool {
        self.recorder.as_ref().is_some_and(|recorder| recorder.is_handing_over())
    }

    pub(super) fn end(&self, place: usize, outcome: &StepOutcome) {
        self.steps().iter_mut().for_each(|seen| seen[place] = Seen::Ended(outcome.clone()));
    }

    /// Gives up on the steps that have not ended, and says what is known of each. It is `None` if none was accepted.
    pub(super) fn abandon(&self) -> Option<Outcome> {
        self.cancel.cancel();
        let outcome = |seen: &Seen| match seen {
            Seen::Accepted(step) => StepOutcome::unstarted(step.clone(), Status::NotRun, cancelled()),
            Seen::Writing(step) => StepOutcome {
                was_called: true,
                not_before: Some(Timestamp::now().after(step.tool.binding().timeout)),
                write_state: WriteState::Unknown,
                ..StepOutcome::unstarted(step.clone(), Status::Failed, ErrorKind::OutcomeUnknown.into())
            },
            Seen::Ended(outcome) => outcome.clone(),
        };
        let mut seen = self.steps();
        let steps: Vec<_> = seen.as_ref()?.iter().map(outcome).collect();
        *seen = Some(steps.iter().cloned().map(Seen::Ended).collect());
        Some(Outcome { steps, notes: Vec::new() })
    }

    fn steps(&self) -> MutexGuard<'_, Option<Vec<Seen>>> {
        lock(&self.steps)
    }
}

opaque_debug!(Watch);

pub(crate) fn cancelled() -> Error {
    Error::new(ErrorKind::NotRun, "This call was cancelled, and changed nothing.")
}
