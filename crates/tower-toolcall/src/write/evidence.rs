//! What an error says about the write that it ended.

use super::{WriteState, ledger::CallId};
use crate::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Claim {
    Silent,
    NotStarted,
    NothingWritten,
    Refused,
    Written,
}

impl Claim {
    /// The state in which a write ends with this claim.
    pub(super) fn state(self) -> WriteState {
        match self {
            Self::Silent => WriteState::Unknown,
            Self::NotStarted | Self::NothingWritten => WriteState::Unwritten,
            Self::Refused => WriteState::Refused,
            Self::Written => WriteState::Written,
        }
    }
}

/// A claim, and the call that it is about.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Evidence {
    claim: Claim,
    /// Set by the first call to pass the error on. Until then it is about whichever call returns it.
    about: Option<CallId>,
    /// The attempt that it ended was not started. That stays true if the claim is retracted.
    was_turned_away: bool,
    /// For `IN_PROGRESS`, set by the first call to pass it on. No later claim changes it.
    pub(super) job: Option<JobOwner>,
}

/// The call that went on as a job.
#[derive(Clone, Copy, Debug)]
pub(super) struct JobOwner {
    pub(super) call: CallId,
    pub(super) only_reads: bool,
}

impl Evidence {
    /// What an error says by its kind alone.
    pub(crate) fn of(kind: ErrorKind) -> Self {
        let claim = match kind {
            ErrorKind::Rejected => Claim::NothingWritten,
            ErrorKind::ResultLost => Claim::Written,
            kind if kind.is_refusal() => Claim::Refused,
            _ => Claim::Silent,
        };
        Self::new(claim)
    }

    fn new(claim: Claim) -> Self {
        Self { claim, about: None, was_turned_away: claim == Claim::NotStarted, job: None }
    }

    /// Whether it says that nothing was written, of whichever call.
    pub(super) fn denies_a_write(self) -> bool {
        self.claim.state() == WriteState::Unwritten
    }

    pub(super) fn claim_about(self, call: CallId) -> Claim {
        if self.about.is_none_or(|about| about == call) { self.claim } else { Claim::Silent }
    }

    /// Ties the claim to `call`, unless it is about another. Says whether it was about none before.
    pub(super) fn attribute_to(&mut self, call: CallId) -> bool {
        let is_new = self.about.is_none();
        self.about.get_or_insert(call);
        is_new
    }

    pub(super) fn retract(&mut self) {
        self.claim = Claim::Silent;
    }
}

impl Error {
    /// Marks that this attempt of a write changed nothing, so that it is safe to repeat.
    ///
    /// The mark holds only for the function that returns the error. It says nothing of the calls that the function
    /// made, or of a function that called it.
    #[must_use = "this returns the marked error"]
    pub fn nothing_written(self) -> Self {
        self.claiming(Claim::NothingWritten)
    }

    /// Marks that a layer turned the call away, and did not call the service beneath it.
    #[must_use = "this returns the marked error"]
    pub fn not_started(self) -> Self {
        self.claiming(Claim::NotStarted)
    }

    /// Marks that the upstream understood the request and refused it, so that the outcome is not in doubt.
    ///
    /// Unlike [`nothing_written`](Self::nothing_written), it does not let the write be repeated. Kinds such
    /// as `NOT_FOUND` and `DENIED` say this by themselves.
    #[must_use = "this returns the marked error"]
    pub fn refused(self) -> Self {
        self.claiming(Claim::Refused)
    }

    /// Marks that the function's work was done, and only its result is lost.
    ///
    /// If the function is a write, the error becomes `RESULT_LOST`. For a read, this changes nothing.
    #[must_use = "this returns the marked error"]
    pub fn after_write(self) -> Self {
        self.claiming(Claim::Written)
    }

    /// Whether a layer turned the call away, and no earlier attempt of it may have taken effect.
    pub fn was_not_started(&self) -> bool {
        self.evidence().claim == Claim::NotStarted
    }

    /// Whether a layer turned this attempt away, so that the error says nothing of the service beneath that layer.
    ///
    /// An earlier attempt of the call may have run. To rule that out, use [`was_not_started`](Self::was_not_started).
    pub fn was_turned_away(&self) -> bool {
        self.evidence().was_turned_away
    }

    /// For an error that was wrapped or stored, and so may be about one step of several: a refusal stays
    /// one, but it no longer says that nothing was written.
    pub(crate) fn secondhand(mut self) -> Self {
        if self.evidence().denies_a_write() {
            let claim = if self.kind().is_refusal() { Claim::Refused } else { Claim::Silent };
            *self.evidence_mut() = Evidence { claim, was_turned_away: false, ..self.evidence() };
        }
        self
    }

    /// For an error that follows part of a write's work, and so cannot say that the write changed nothing.
    pub(crate) fn after_part_of_write(mut self) -> Self {
        if self.evidence().claim != Claim::Written {
            self.evidence_mut().retract();
        }
        self
    }

    /// For an error of some nested work that has no call of its own. It says nothing of the call that returns it.
    pub(crate) fn nested(mut self) -> Self {
        self.evidence_mut().about = Some(CallId::next());
        self
    }

    fn claiming(mut self, claim: Claim) -> Self {
        *self.evidence_mut() = Evidence { job: self.evidence().job, ..Evidence::new(claim) };
        self
    }
}
