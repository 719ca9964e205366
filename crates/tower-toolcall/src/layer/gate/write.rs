//! The states of a recorded write, and what the same call gets in each. Nothing here does I/O or reads a clock.
//!
//! | record | before it is due | once it is due |
//! |---|---|---|
//! | `Started` | The write is running. | Its outcome is unknown. |
//! | `Ended` | Its result is on the way to a caller. | Nobody is known to have got the result, so the next repeat does. |
//!
//! Without a key, a record is removed only after its result has been handed on. So a process that dies in between leaves
//! the result for the repeat.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    List,
    table::{Change, Entry, Record, Subject},
};
use crate::layer::idempotency::Claim;

/// A client that has waited longer than this may have given up without saying so.
pub(super) const PROMPT: Duration = Duration::from_secs(5);

/// How long a result is kept for a repeat.
const KEEP_RESULT: Duration = Duration::from_secs(10 * 60);

/// How long a process has to report that it has handed a result on.
const ANSWERING: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub(super) enum Write {
    Started(Started),
    Ended { id: String, fingerprint: String, outcome: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Started {
    pub(super) id: String,
    pub(super) fingerprint: String,
    pub(super) call: Subject,
    pub(super) has_key: bool,
    pub(super) owner: String,
    /// The end of the lease, which only covers an attempt that is under way. A live owner renews before that.
    pub(super) last_attempt: Duration,
    /// A repeat waits for it, so its owner leaves a [`Handover`].
    pub(super) is_awaited: bool,
}

impl Record for Write {
    const KIND: &str = "write";

    fn list(&self) -> Option<List> {
        matches!(self, Self::Started(_)).then_some(List::Unknown)
    }
}

/// How a write ended, kept under its id for the repeats that waited. By the time they look, its key may have a new write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Handover {
    /// There is none if the call was turned away or dropped before it started.
    pub(super) outcome: Option<String>,
}

impl Handover {
    pub(super) fn entry(self) -> Entry<Self> {
        Entry { record: self, due_in: Duration::ZERO, expires_in: KEEP_RESULT }
    }
}

impl Record for Handover {
    const KIND: &str = "handover";

    fn list(&self) -> Option<List> {
        None
    }
}

/// What a call without a key is to do.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Run,
    /// Look again soon. With an id, the outcome of that write is this call's.
    Wait(Option<String>),
    Replay {
        id: String,
        outcome: String,
    },
    Unknown,
    /// The write that it waited for is over, and has a [`Handover`].
    Collect,
}

/// Decides about a call without a key. `start` is its own record, and `awaited` the write that it has been waiting for.
pub(super) fn admit(
    found: Option<&Entry<Write>>,
    awaited: Option<&str>,
    start: &Entry<Write>,
) -> (Change<Write>, Verdict) {
    let Some(found) = found.filter(|found| awaited.is_none_or(|id| id == found.record.id())) else {
        return if awaited.is_some() {
            (Change::Keep, Verdict::Collect)
        } else {
            (Change::Put(start.clone()), Verdict::Run)
        };
    };
    match &found.record {
        Write::Started(first) if found.due_in <= first.last_attempt => (Change::Keep, Verdict::Unknown),
        Write::Started(first) if first.is_awaited => (Change::Keep, Verdict::Wait(Some(first.id.clone()))),
        Write::Started(first) => {
            let record = Write::Started(Started { is_awaited: true, ..first.clone() });
            (Change::Put(Entry { record, ..*found }), Verdict::Wait(Some(first.id.clone())))
        }
        Write::Ended { id, outcome, .. } => {
            let replay = || Verdict::Replay { id: id.clone(), outcome: outcome.clone() };
            match (awaited, found.due_in.is_zero()) {
                (_, true) => (Change::Put(Entry { due_in: ANSWERING, ..found.clone() }), replay()),
                (Some(_), false) => (Change::Keep, replay()),
                (None, false) => (Change::Keep, Verdict::Wait(None)),
            }
        }
    }
}

/// What a call with a key finds.
pub(super) fn find(found: &Entry<Write>, wanted: &str) -> Claim {
    match &found.record {
        Write::Started(Started { fingerprint, .. }) | Write::Ended { fingerprint, .. } if fingerprint != wanted => {
            Claim::Conflict
        }
        Write::Ended { outcome, .. } => Claim::Finished(outcome.clone()),
        Write::Started(_) if found.due_in.is_zero() => Claim::Abandoned,
        Write::Started(_) => Claim::Running,
    }
}

/// How a write ended, if that is known.
pub(super) enum Ending<'a> {
    /// Nothing is left for a later call: the write did not start, or it has no key and was refused.
    Void,
    /// Its outcome is kept this long: it has a key, or an operator has settled it.
    Kept { outcome: &'a str, keep: Duration },
    /// It has no key, and took effect.
    Written { outcome: &'a str, is_answered_promptly: bool },
}

impl Started {
    pub(super) fn end(&self, ending: &Ending<'_>) -> Change<Write> {
        let (outcome, due_in, expires_in) = match *ending {
            Ending::Void => return Change::Remove,
            Ending::Kept { outcome, keep } => (outcome, Duration::ZERO, keep),
            Ending::Written { outcome, is_answered_promptly: true } => (outcome, ANSWERING, KEEP_RESULT),
            Ending::Written { outcome, is_answered_promptly: false } => (outcome, Duration::ZERO, KEEP_RESULT),
        };
        let record =
            Write::Ended { id: self.id.clone(), fingerprint: self.fingerprint.clone(), outcome: outcome.into() };
        Change::Put(Entry { record, due_in, expires_in })
    }
}

/// The result of the write with this id has been handed on, so the same call is a new write from now on.
pub(super) fn answered(found: Option<&Entry<Write>>, answered: &str) -> Change<Write> {
    match found.map(|found| &found.record) {
        Some(Write::Ended { id, .. }) if id == answered => Change::Remove,
        _ => Change::Keep,
    }
}

impl Write {
    fn id(&self) -> &str {
        let (Self::Started(Started { id, .. }) | Self::Ended { id, .. }) = self;
        id
    }
}

impl Entry<Write> {
    pub(super) fn started(&self) -> Option<&Started> {
        if let Write::Started(started) = &self.record { Some(started) } else { None }
    }

    /// The write, if it can no longer be running and has no outcome.
    pub(super) fn unknown(&self) -> Option<&Started> {
        self.started().filter(|_| self.due_in.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn started(id: &str, seconds_left: u64) -> Entry<Write> {
        let call = Subject { caller: None, function: "pay".into(), arguments: "{}".into(), since: Default::default() };
        let record = Write::Started(Started {
            id: id.into(),
            fingerprint: "f".into(),
            call,
            has_key: false,
            owner: "o".into(),
            last_attempt: Duration::from_secs(30),
            is_awaited: false,
        });
        Entry { record, due_in: Duration::from_secs(seconds_left), expires_in: Duration::from_secs(1000) }
    }

    fn put(change: Change<Write>) -> Entry<Write> {
        if let Change::Put(entry) = change { entry } else { panic!("{change:?}") }
    }

    fn ended(is_answered_promptly: bool) -> Entry<Write> {
        put(started("first", 45).started().unwrap().end(&Ending::Written { outcome: "7", is_answered_promptly }))
    }

    fn again(found: Option<&Entry<Write>>, awaited: Option<&str>) -> (Change<Write>, Verdict) {
        admit(found, awaited, &started("second", 45))
    }

    fn replay() -> Verdict {
        Verdict::Replay { id: "first".into(), outcome: "7".into() }
    }

    #[test]
    fn a_call_with_no_record_is_recorded_and_runs() {
        assert_eq!(again(None, None), (Change::Put(started("second", 45)), Verdict::Run));
    }

    #[test]
    fn a_repeat_of_a_running_write_says_once_that_it_waits_and_leaves_the_lease_alone() {
        let (change, verdict) = again(Some(&started("first", 40)), None);
        let marked = put(change);
        assert!(marked.started().unwrap().is_awaited && marked.due_in.as_secs() == 40);
        assert_eq!(verdict, Verdict::Wait(Some("first".into())));
        assert_eq!(again(Some(&marked), Some("first")), (Change::Keep, verdict));
    }

    #[test]
    fn nobody_waits_for_a_silent_owner_but_it_is_settled_only_once_its_lease_is_over() {
        for seconds_left in [30, 0] {
            let silent = started("first", seconds_left);
            assert_eq!(again(Some(&silent), None), (Change::Keep, Verdict::Unknown));
            assert_eq!(silent.unknown().is_some(), seconds_left == 0);
        }
    }

    #[test]
    fn a_call_that_waited_never_takes_a_later_write_for_its_own_or_runs_unasked() {
        assert_eq!(again(Some(&ended(true)), Some("first")), (Change::Keep, replay()));
        assert_eq!(again(Some(&started("third", 45)), Some("first")), (Change::Keep, Verdict::Collect));
        assert_eq!(again(None, Some("first")), (Change::Keep, Verdict::Collect));
    }

    #[test]
    fn a_result_that_is_owed_goes_to_one_repeat_at_a_time() {
        let (change, verdict) = again(Some(&ended(false)), None);
        assert_eq!(verdict, replay());
        assert_eq!(again(Some(&put(change)), None), (Change::Keep, Verdict::Wait(None)));
    }

    #[test]
    fn a_prompt_answer_is_owed_after_all_unless_its_delivery_is_reported() {
        assert_eq!(again(Some(&ended(true)), None).1, Verdict::Wait(None));
        assert_eq!(again(Some(&Entry { due_in: Duration::ZERO, ..ended(true) }), None).1, replay());
        assert_eq!(answered(Some(&ended(true)), "first"), Change::Remove);
        assert_eq!(answered(Some(&ended(true)), "other"), Change::Keep);
        assert_eq!(answered(Some(&started("first", 45)), "first"), Change::Keep);
    }
}
