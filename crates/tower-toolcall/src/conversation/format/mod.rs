//! The stored form of a conversation. What one release wrote, every later one must read.
//!
//! Each value is written with the lowest version that can hold it.

mod paused;

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

pub use self::paused::Paused;
use super::{
    AcceptedPlan, CallEnded, Compacted, Conversation, CutAway, Entry, PlanEnded, ReplyRefused, RunEnded, RunStarted,
    Settled, Spent, Turn, WriteStarted,
};
use crate::{
    message::UserMessage,
    plan::{Approval, ToolCall, ToolResult},
    util::{
        Timestamp,
        versioned::{Versioned, fields_of},
    },
};

const VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
#[serde(remote = "Entry", rename_all = "snake_case")]
enum EntryFields {
    User(UserMessage),
    Feedback(String),
    Model(Turn),
    Result(ToolResult),
    Summary(String),
    Compacted(Compacted),
    RunStarted(RunStarted),
    PlanAccepted(AcceptedPlan),
    ApprovalAsked(Approval),
    Approval(Approval),
    WriteStarted(Arc<WriteStarted>),
    CallEnded(CallEnded),
    Settled(Settled),
    Unsettled(ToolCall),
    CutAway(CutAway),
    PlanEnded(PlanEnded),
    ReplyRefused(ReplyRefused),
    HandedOver,
    Spent(Spent),
    Cancelled,
    RunEnded(RunEnded),
}

/// An entry with its time.
#[derive(Serialize)]
struct Timed<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Timestamp>,
    #[serde(flatten, with = "EntryFields")]
    entry: &'a Entry,
}

impl Timed<'_> {
    fn version(&self) -> u64 {
        let fits_the_first = match self.entry {
            Entry::User(message) => message.attachments().len() == 0 && !message.is_untrusted(),
            Entry::Feedback(_) | Entry::Unsettled(_) => true,
            Entry::Model(turn) => turn.model.is_none() && turn.degraded.is_none() && !turn.is_untrusted,
            Entry::Result(result) => {
                result.record.is_none()
                    && result.envelope.result().ok().is_none_or(|reply| reply.attachments().is_empty())
            }
            Entry::Approval(approval) => {
                approval.request.is_none() && !approval.may_repeat && approval.untrusted.is_empty()
            }
            _ => false,
        };
        if fits_the_first && self.time.is_none() { 1 } else { VERSION }
    }

    fn read(mut fields: Value) -> serde_json::Result<(Option<Timestamp>, Entry)> {
        let time = fields.as_object_mut().and_then(|fields| fields.remove("time"));
        Ok((time.map(Timestamp::deserialize).transpose()?, EntryFields::deserialize(fields)?))
    }
}

/// One entry as a store keeps it.
pub(super) fn to_line(time: Option<Timestamp>, entry: &Entry) -> serde_json::Result<String> {
    serde_json::to_string(&Versioned { version: VERSION, fields: Timed { time, entry } })
}

pub(super) fn from_line(line: &str) -> serde_json::Result<(Option<Timestamp>, Entry)> {
    Timed::read(fields_of(&mut serde_json::Deserializer::from_str(line), "entry", VERSION)?)
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = Timed { time: None, entry: self };
        Versioned { version: fields.version(), fields }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Timed::read(fields_of(deserializer, "entry", VERSION)?).map_err(de::Error::custom)?.1)
    }
}

#[derive(Serialize)]
struct ConversationFields<'a> {
    entries: Vec<Timed<'a>>,
}

impl Serialize for Conversation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let entries: Vec<_> = self.timed().map(|(time, entry)| Timed { time, entry }).collect();
        let version = entries.iter().map(Timed::version).max().unwrap_or(1);
        Versioned { version, fields: ConversationFields { entries } }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Conversation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut fields = fields_of(deserializer, "conversation", VERSION)?;
        let Some(Value::Array(entries)) = fields.get_mut("entries").map(Value::take) else {
            return Err(de::Error::missing_field("entries"));
        };
        let entries = entries.into_iter().map(Timed::read).collect::<Result<Vec<_>, _>>();
        Ok(Self::from_timed(entries.map_err(de::Error::custom)?))
    }
}
