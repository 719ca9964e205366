//! The states of a request for approval. Nothing here does I/O or reads a clock.
//!
//! | from | when | to |
//! |---|---|---|
//! | none | the call comes | `Waiting` |
//! | `Waiting` | a person approves | `Approved` |
//! | `Waiting` or `Approved` | a person denies | `Denied` |
//! | `Approved` | the call comes | none, and back if nothing was written |
//! | `Waiting` or `Approved` | the call comes to a function that has been redefined | `Waiting`, under a new id |
//! | any | it expires | none |

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    List,
    table::{Change, Entry, Record, Subject},
};
use crate::CallKey;

const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Request {
    pub(super) id: String,
    pub(super) call: Subject,
    /// What the function was when the person was asked.
    pub(super) definition: Option<CallKey>,
    pub(super) state: State,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Waiting,
    Approved { by: String },
    Denied { reason: String },
}

impl Record for Request {
    const KIND: &str = "approval";

    fn list(&self) -> Option<List> {
        (self.state == State::Waiting).then_some(List::Waiting)
    }
}

impl Request {
    fn entry(self) -> Entry<Self> {
        let expires_in = if matches!(self.state, State::Denied { .. }) { HOUR } else { DAY };
        Entry { record: self, due_in: Duration::ZERO, expires_in }
    }
}

/// Gives the request that decides about a call. An approval is taken out, so that only one call has it.
pub(super) fn ask(found: Option<&Entry<Request>>, new: &Request) -> (Change<Request>, Entry<Request>) {
    let holds = |found: &&Entry<Request>| {
        found.record.definition == new.definition || matches!(found.record.state, State::Denied { .. })
    };
    match found.filter(holds) {
        None => (Change::Put(new.clone().entry()), new.clone().entry()),
        Some(found) if matches!(found.record.state, State::Approved { .. }) => (Change::Remove, found.clone()),
        Some(found) => (Change::Keep, found.clone()),
    }
}

/// Records a person's decision. The error is the state that does not allow it, if there is such a request.
pub(super) fn decide(
    found: Option<&Entry<Request>>,
    id: &str,
    decision: &State,
) -> (Change<Request>, Result<(), Option<State>>) {
    let Some(request) = found.map(|found| &found.record).filter(|request| request.id == id) else {
        return (Change::Keep, Err(None));
    };
    match (&request.state, decision) {
        (State::Waiting, _) | (State::Approved { .. }, State::Denied { .. }) => {
            (Change::Put(Request { state: decision.clone(), ..request.clone() }.entry()), Ok(()))
        }
        (state, _) => (Change::Keep, Err(Some(state.clone()))),
    }
}

/// Puts back an approval that was taken `ago` and not used. A decision that has been made since then stands.
pub(super) fn give_back(found: Option<&Entry<Request>>, approval: &Entry<Request>, ago: Duration) -> Change<Request> {
    let expires_in = approval.expires_in.saturating_sub(ago);
    if expires_in.is_zero() || found.is_some_and(|found| found.record.state != State::Waiting) {
        return Change::Keep;
    }
    Change::Put(Entry { expires_in, ..approval.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(id: &str, state: State) -> Entry<Request> {
        let call = Subject { caller: None, function: "pay".into(), arguments: "{}".into(), since: Default::default() };
        Request { id: id.into(), call, definition: None, state }.entry()
    }

    fn approved() -> State {
        State::Approved { by: "ada".into() }
    }

    fn denied() -> State {
        State::Denied { reason: "No.".into() }
    }

    #[test]
    fn repeats_share_a_request_and_only_an_approval_is_taken_out() {
        let new = request("new", State::Waiting);
        assert_eq!(ask(None, &new.record), (Change::Put(new.clone()), new.clone()));
        for (state, change) in [(State::Waiting, Change::Keep), (denied(), Change::Keep), (approved(), Change::Remove)]
        {
            let first = request("first", state);
            assert_eq!(ask(Some(&first), &new.record), (change, first));
        }
    }

    #[test]
    fn a_denial_can_follow_an_approval_and_nothing_follows_a_denial() {
        let allows = |from, to| decide(Some(&request("a", from)), "a", &to).1.is_ok();
        assert!(allows(State::Waiting, approved()) && allows(State::Waiting, denied()) && allows(approved(), denied()));
        assert!(!allows(approved(), approved()) && !allows(denied(), approved()) && !allows(denied(), denied()));
        assert_eq!(decide(Some(&request("later", State::Waiting)), "a", &approved()), (Change::Keep, Err(None)));
    }

    #[test]
    fn an_approval_that_is_given_back_gains_no_time_and_undoes_no_denial() {
        let approval = request("a", approved());
        let back = Change::Put(Entry { expires_in: DAY - HOUR, ..approval.clone() });
        assert_eq!(give_back(None, &approval, HOUR), back);
        assert_eq!(give_back(Some(&request("b", State::Waiting)), &approval, HOUR), back);
        assert_eq!(give_back(Some(&request("b", denied())), &approval, HOUR), Change::Keep);
        assert_eq!(give_back(None, &approval, DAY), Change::Keep);
    }
}
