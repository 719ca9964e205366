//! The stored form of a conversation. What one release wrote, every later one must read.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Conversation, Entry, Turn};
use crate::{
    plan::{Approval, ToolCall, ToolResult},
    util::versioned::{Versioned, fields_of},
};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(remote = "Entry", rename_all = "snake_case")]
enum EntryFields {
    User(String),
    Feedback(String),
    Model(Turn),
    Result(ToolResult),
    Approval(Approval),
    Unsettled(ToolCall),
}

#[derive(Serialize)]
struct Borrowed<'a>(#[serde(with = "EntryFields")] &'a Entry);

#[derive(Deserialize)]
struct Owned(#[serde(with = "EntryFields")] Entry);

#[derive(Serialize, Deserialize)]
struct ConversationFields<E> {
    entries: Vec<E>,
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Versioned { version: VERSION, fields: Borrowed(self) }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        EntryFields::deserialize(fields_of(deserializer, "entry", VERSION)?).map_err(de::Error::custom)
    }
}

impl Serialize for Conversation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = ConversationFields { entries: self.entries().iter().map(Borrowed).collect() };
        Versioned { version: VERSION, fields }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Conversation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = ConversationFields::<Owned>::deserialize(fields_of(deserializer, "conversation", VERSION)?);
        Ok(fields.map_err(de::Error::custom)?.entries.into_iter().map(|entry| entry.0).collect())
    }
}
