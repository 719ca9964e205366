use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Turn;
use crate::plan::{ToolCall, ToolResult};

/// What has been said, in order. It is only ever added to, and clones are cheap.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    entries: Arc<Vec<Entry>>,
}

/// One thing that was said.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Entry {
    /// A message from the user.
    User(String),
    /// What the loop itself told the model, such as why a plan was refused. It is sent as the user's.
    Feedback(String),
    /// A reply of the model.
    Model(Turn),
    /// The result of one call in the turn before it.
    Result(ToolResult),
}

impl Conversation {
    /// A conversation in which nothing has been said.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an entry at the end.
    pub fn push(&mut self, entry: Entry) {
        Arc::make_mut(&mut self.entries).push(entry);
    }

    /// Everything, oldest first.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(crate) fn last_message(&self) -> Option<&str> {
        self.entries
            .iter()
            .rev()
            .find_map(|entry| if let Entry::User(message) = entry { Some(&**message) } else { None })
    }

    /// Every call that the model asked for.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.entries.iter().flat_map(|entry| if let Entry::Model(turn) = entry { &turn.calls[..] } else { &[] })
    }

    /// Every result that it was given.
    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.entries.iter().filter_map(|entry| if let Entry::Result(result) = entry { Some(result) } else { None })
    }
}

impl From<&str> for Conversation {
    /// A conversation of one message from the user.
    fn from(message: &str) -> Self {
        Self { entries: Arc::new(vec![Entry::User(message.to_owned())]) }
    }
}
