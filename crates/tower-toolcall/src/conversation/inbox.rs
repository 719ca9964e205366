//! What a conversation needs a person for.

use std::{fmt, str::FromStr, time::SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Conversation, ConversationId, Pending, State};
use crate::{
    Arguments, Error,
    plan::{Approval, write_arguments},
    util::Timestamp,
};

/// A call that waits for approval, with all that the approver has to see.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Waiting {
    /// The conversation in which the call waits.
    pub conversation: ConversationId,
    /// The ticket to give to [`Chat::decide`](crate::agent::Chat::decide).
    pub ticket: Ticket,
    /// The function, its arguments, and why a person is asked.
    pub call: Approval,
    /// The user's message that led to the call, and what the user and the model have said since.
    pub said: Conversation,
    /// When the request, and any approval of it, stops being valid.
    pub expires_at: SystemTime,
}

/// Names a waiting call as the approver saw it. Once the user has written again, it can deny but not approve.
///
/// It displays and parses as a short text, to put in a form. It is not a credential: the host decides who may approve.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ticket {
    pub(crate) request: String,
    pub(crate) revision: u64,
}

/// A write that may or may not have taken effect. The same call is not run again until it is
/// [settled](crate::agent::Chat::settle).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct UnknownWrite {
    /// The id to give to [`Chat::settle`](crate::agent::Chat::settle).
    pub id: String,
    /// The function's name.
    pub function: String,
    /// Its arguments.
    #[serde(serialize_with = "write_arguments")]
    pub arguments: Arguments,
    /// The time until which the write may still be running. It cannot be settled before then.
    pub may_run_until: SystemTime,
}

impl State {
    pub(crate) fn waiting(&self, conversation: &ConversationId) -> Vec<Waiting> {
        let waiting = |pending: &Pending| Waiting {
            conversation: conversation.clone(),
            ticket: Ticket { request: pending.request.id.clone(), revision: pending.revision },
            call: Approval { request: None, ..pending.approval.clone() },
            said: pending.said.iter().cloned().collect(),
            expires_at: pending.request.expires_at.into(),
        };
        self.progress().undecided(Timestamp::now()).map(waiting).collect()
    }

    /// Those that a run is still waiting for are left out.
    pub(crate) fn unknown_writes(&self) -> Vec<UnknownWrite> {
        let is_running = |id: &str| self.progress().unended_writes().any(|write| write.id == id);
        let doubts = self.history().doubts().iter().filter(|doubt| !doubt.is_result_lost && !is_running(&doubt.id));
        doubts
            .map(|doubt| UnknownWrite {
                id: doubt.id.clone(),
                function: doubt.function.clone(),
                arguments: doubt.arguments.clone(),
                may_run_until: doubt.may_run_until.into(),
            })
            .collect()
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.request, self.revision)
    }
}

impl FromStr for Ticket {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let ticket = text.trim().split_once('-');
        let ticket = ticket
            .and_then(|(request, revision)| Some(Self { request: request.into(), revision: revision.parse().ok()? }));
        ticket.ok_or_else(|| Error::invalid_argument("", "this is not the ticket of a waiting call"))
    }
}

impl Serialize for Ticket {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Ticket {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
