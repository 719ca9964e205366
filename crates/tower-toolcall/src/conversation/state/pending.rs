//! A call that a person was asked about, until it has its outcome.
//!
//! | from | when | to |
//! |---|---|---|
//! | undecided | a person approves, having seen every message | approved |
//! | approved | the user writes, a twin is asked about, or the call would now run with other arguments | undecided |
//! | approved | its write starts | beyond recall |
//! | undecided or approved | a person denies it, it expires, the run is cancelled, or a call that was sent with it fails | refused |

use std::sync::Arc;

use super::Progress;
use crate::{
    Error, ErrorKind,
    conversation::{CallEnded, Entry, HIDDEN_ARGUMENTS, Origin, WriteStarted},
    message::UserMessage,
    plan::{Approval, Decision, Request, ToolResult},
    util::{Log, Timestamp},
};

#[derive(Clone)]
pub(crate) struct Pending {
    pub(crate) approval: Approval,
    pub(crate) request: Request,
    /// Counts what an approver has to have seen: each later message, and each time that it was asked anew.
    pub(crate) revision: u64,
    /// The user's message that led to it, and what was said since.
    pub(crate) said: Log<Entry>,
    /// Its turn or plan waits for it. Otherwise the model has been told that it waits, and has gone on.
    pub(crate) holds_batch: bool,
    pub(crate) is_of_plan: bool,
    /// The serial of the turn or plan that asked for it.
    pub(super) batch: u64,
    pub(crate) write: Option<Arc<WriteStarted>>,
    /// The user's message that led to it.
    pub(super) goal: Option<UserMessage>,
    /// Why it will not run whatever is decided, for the model.
    pub(super) withdrawal: Option<&'static str>,
}

pub(crate) enum Standing {
    Undecided,
    Approved,
    /// It will not run, and this is what the model is told.
    Refused(Error),
}

impl Pending {
    pub(crate) fn standing(&self, now: Timestamp) -> Standing {
        match (self.approval.denial(), &self.approval.decision) {
            _ if self.write.is_some() => Standing::Approved,
            (Some(reason), _) => {
                // The reason may quote the arguments that the person was shown.
                let denial = Error::denied(format!("A person refused this call: {reason}"));
                Standing::Refused(if self.approval.untrusted.is_empty() { denial } else { denial.untrusted() })
            }
            _ if let Some(why) = self.withdrawal => Standing::Refused(Error::new(ErrorKind::NotRun, why)),
            _ if self.request.expires_at <= now => {
                Standing::Refused(Error::denied("This call did not run, as its request for approval expired."))
            }
            (_, Some(_)) => Standing::Approved,
            (_, None) => Standing::Undecided,
        }
    }

    pub(crate) fn is_undecided(&self, now: Timestamp) -> bool {
        matches!(self.standing(now), Standing::Undecided)
    }

    pub(crate) fn is_refused(&self, now: Timestamp) -> bool {
        matches!(self.standing(now), Standing::Refused(_))
    }

    /// The approver has something new to see, so an approval no longer holds. A denial does.
    pub(super) fn send_back(&mut self) {
        self.revision += 1;
        if self.write.is_none() {
            self.approval.decision.take_if(|decision| !matches!(decision, Decision::Denied { .. }));
        }
    }

    /// The id that it runs under by itself. A step's own, such as "pay", recurs in every plan.
    pub(crate) fn call_id(&self) -> &str {
        if self.is_of_plan && !self.holds_batch { &self.request.id } else { &self.approval.id }
    }

    /// What the model is told of an edit.
    pub(crate) fn edit_note(&self) -> Option<Entry> {
        let (Approval { id, function, .. }, edit) = (&self.approval, self.approval.edit()?);
        // What the person left as it was is still untrusted.
        let edit = if self.approval.untrusted.is_empty() { &edit } else { HIDDEN_ARGUMENTS };
        Some(Entry::Feedback(format!("A person changed the arguments of {id:?} ({function}) to {edit}.")))
    }
}

impl Progress {
    /// The note that is stored just before `result`, if that is the outcome of arguments which a person gave.
    pub(super) fn edit_note_before(&self, origin: &Origin, result: &ToolResult) -> Option<Entry> {
        // An edit may also have made it an earlier write, whose outcome is then not that of what the model asked for.
        result.record.as_ref().filter(|record| record.was_called || record.is_reused)?;
        self.pending(origin, &result.id)?.edit_note()
    }

    /// The entries that give a call from `origin` its result, with what the model has to be told beside that.
    pub(crate) fn ending(&self, origin: &Origin, result: ToolResult) -> Vec<Entry> {
        let pending = self.pending(origin, &result.id);
        let mut entries = Vec::from_iter(self.edit_note_before(origin, &result));
        if let (Origin::Approval(_), Some(Pending { approval, .. })) = (origin, pending) {
            let (id, function, outcome) = (&approval.id, &approval.function, result.text());
            entries
                .push(Entry::Feedback(format!("The call {id:?} ({function}) waits no longer. Its outcome: {outcome}")));
        }
        let is_of_turn = *origin == Origin::Batch && self.batch.as_ref().is_some_and(|batch| !batch.is_plan);
        entries.push(if is_of_turn {
            Entry::Result(result)
        } else {
            Entry::CallEnded(CallEnded { result, origin: origin.clone() })
        });
        entries
    }
}
