//! A step that is held back by a write in doubt, and what the model and an approver are told of it.

use super::{History, alike::may_repeat};
use crate::{Error, ErrorKind, plan::CheckedStep};

/// How a step is like an earlier write, from the least alike to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::plan) enum Likeness {
    /// It is like the call that a person edited into that write.
    Edited,
    /// It differs only in values that were read or worded again.
    Reread,
    Same,
}

/// Of several, one in doubt counts for more than one whose result is lost.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Repeat {
    /// Otherwise the earlier write is known to have happened, and only its result is lost.
    pub(in crate::plan) is_in_doubt: bool,
    pub(in crate::plan) likeness: Likeness,
}

impl History {
    /// How `step` repeats a write that may or may not have happened, is still a job, or has lost its result.
    pub(crate) fn repeat_by(&self, step: &CheckedStep) -> Option<Repeat> {
        let doubts = self.doubts.iter().filter(|_| step.is_known());
        doubts.filter_map(|it| Some(Repeat { is_in_doubt: !it.is_result_lost, likeness: it.likeness_of(step)? })).max()
    }
}

impl Repeat {
    /// What the model is told. It must not conclude that other values than the earlier write's took effect.
    pub(crate) fn refusal(self) -> Error {
        let difference = match self.likeness {
            Likeness::Edited => "A person had changed the arguments of that one.",
            Likeness::Reread => "The two differ only in values that come from other steps.",
            Likeness::Same if self.is_in_doubt => {
                let message = "The same call was made before, and may have taken effect, so it was not run again. \
                    Check whether it did, or tell the user.";
                return Error::new(ErrorKind::OutcomeUnknown, message);
            }
            Likeness::Same => {
                let message =
                    "The same call was made before and took effect, so it was not run again. Its result is lost.";
                return Error::new(ErrorKind::ResultLost, message);
            }
        };
        if !self.is_in_doubt {
            return may_repeat(difference);
        }
        let message = format!(
            "This call did not run, as it may repeat one that may have taken effect. {difference} \
            Check whether that one did, or tell the user."
        );
        Error::new(ErrorKind::OutcomeUnknown, message)
    }

    /// What an approver is told.
    pub(in crate::plan) fn reason(self) -> &'static str {
        match (self.likeness, self.is_in_doubt) {
            (Likeness::Edited, true) => "an earlier call like this one was edited, and may have taken effect",
            (Likeness::Edited, false) => "an earlier call like this one was edited, and took effect",
            (Likeness::Reread, true) => {
                "an earlier call may have taken effect, and differs only in values from other steps"
            }
            (Likeness::Reread, false) => "an earlier call took effect, and differs only in values from other steps",
            (Likeness::Same, true) => "an earlier, identical call may already have taken effect",
            (Likeness::Same, false) => "an earlier, identical call took effect",
        }
    }
}
