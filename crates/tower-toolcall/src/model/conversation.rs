use std::{borrow::Cow, collections::HashMap, sync::Arc};

use super::Turn;
use crate::{
    Envelope, ErrorKind,
    plan::{Approval, ToolCall, ToolResult},
};

/// What has been said, in order. It is only ever added to, and clones are cheap.
///
/// It serialises with the version of its format, and so does each [`Entry`] alone.
#[derive(Clone, Debug, Default)]
pub struct Conversation {
    entries: Arc<Vec<Entry>>,
}

/// One thing that was said.
#[derive(Clone, Debug)]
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
    /// What a person decided about a call, and who. The model is not sent it.
    Approval(Approval),
    /// A step of a plan that may or may not have taken effect, and so is not run again unapproved. The model is not sent it.
    Unsettled(ToolCall),
}

/// One message as a provider needs it: each call has exactly one result, in the calls' order.
#[derive(Debug)]
#[non_exhaustive]
pub enum Message<'a> {
    /// Text in the user's role.
    User(&'a str),
    /// A reply of the model, and the results of its calls.
    Model(&'a Turn, Vec<Cow<'a, ToolResult>>),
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

    /// Every call that the model asked for.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.entries.iter().flat_map(|entry| if let Entry::Model(turn) = entry { &turn.calls[..] } else { &[] })
    }

    /// Every result that it was given.
    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.entries.iter().filter_map(|entry| if let Entry::Result(result) = entry { Some(result) } else { None })
    }

    /// The conversation as it has to be sent, however it was stored or cut.
    ///
    /// A call's first result counts. A result without a call is left out, as is a turn with nothing
    /// in it, and a call without a result gets `OUTCOME_UNKNOWN`.
    pub fn messages(&self) -> Vec<Message<'_>> {
        let mut later_results = HashMap::new();
        let messages = self.entries.iter().rev().filter_map(|entry| match entry {
            Entry::User(text) | Entry::Feedback(text) => Some(Message::User(text)),
            Entry::Approval(_) | Entry::Unsettled(_) => None,
            Entry::Result(result) => later_results.insert(result.id.as_str(), result).and(None),
            Entry::Model(turn) if turn.calls.is_empty() && turn.text.trim().is_empty() => None,
            Entry::Model(turn) => {
                let results = turn.calls.iter().map(|call| match later_results.remove(call.id.as_str()) {
                    Some(result) => Cow::Borrowed(result),
                    None => Cow::Owned(ToolResult::new(call, Envelope::from(Err(ErrorKind::OutcomeUnknown.into())))),
                });
                Some(Message::Model(turn, results.collect()))
            }
        });
        let mut messages: Vec<_> = messages.collect();
        messages.reverse();
        messages
    }

    /// A copy with only the model's last `turns` turns, their results, and the user's message that
    /// the first of them answers. See [`Agent::shorten`](crate::Agent::shorten).
    pub fn last_turns(&self, turns: usize) -> Self {
        let is_turn = |at: &usize| matches!(self.entries[*at], Entry::Model(_));
        let Some(last_dropped) = (0..self.entries.len()).rev().filter(is_turn).nth(turns) else { return self.clone() };
        let (dropped, kept) = self.entries.split_at(last_dropped + 1);
        let kept =
            &kept[kept.iter().take_while(|entry| matches!(entry, Entry::Result(_) | Entry::Approval(_))).count()..];
        let is_user = |entry: &&Entry| matches!(entry, Entry::User(_));
        let opens_with_user =
            kept.iter().take_while(|entry| !matches!(entry, Entry::Model(_))).any(|entry| is_user(&entry));
        let request = dropped.iter().rfind(is_user).filter(|_| !opens_with_user);
        request.into_iter().chain(kept).cloned().collect()
    }

    pub(crate) fn last_message(&self) -> Option<&str> {
        self.entries
            .iter()
            .rev()
            .find_map(|entry| if let Entry::User(message) = entry { Some(&**message) } else { None })
    }

    /// The calls of the last turn that have no result.
    pub(crate) fn open_calls(&self) -> Vec<ToolCall> {
        let mut answered = Vec::new();
        for entry in self.entries.iter().rev() {
            match entry {
                Entry::Result(result) => answered.push(&result.id),
                Entry::Model(turn) => {
                    return turn.calls.iter().filter(|call| !answered.contains(&&call.id)).cloned().collect();
                }
                _ => {}
            }
        }
        Vec::new()
    }
}

impl From<&str> for Conversation {
    /// A conversation of one message from the user.
    fn from(message: &str) -> Self {
        Self::from_iter([Entry::User(message.to_owned())])
    }
}

impl FromIterator<Entry> for Conversation {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        Self { entries: Arc::new(entries.into_iter().collect()) }
    }
}
