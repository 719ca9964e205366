//! One entry as the model is sent it, and the shorter forms that compaction can give it.

use crate::{
    conversation::{CallEnded, Entry, Settled, Withheld, tokens},
    message::{Attachment, UserMessage, described},
    plan::{ReaderName, ToolResult},
    util::{Timestamp, text::shortened},
};

#[derive(Clone)]
pub(crate) struct Shown {
    pub(super) time: Option<Timestamp>,
    pub(crate) entry: Entry,
    pub(crate) kind: Kind,
}

/// What is known of an entry in the model's sight, beyond what it holds.
#[derive(Clone, Default)]
pub(crate) enum Kind {
    #[default]
    Plain,
    /// Feedback that has the text of these results in it, in order, as the report of a plan has.
    Report(Vec<ToolResult>),
    /// A message whose run ended in `CONTEXT_OVERFLOW` before the model had read it.
    Unread,
    /// One whose request the provider refused or blocked.
    Refused,
    /// What stands for a guarded planner's final answer, which is this.
    Answer(String),
    Summary,
    /// The list of writes that follows a summary.
    Writes,
}

impl Shown {
    pub(crate) fn tokens(&self) -> u64 {
        tokens::of_entry(&self.entry)
    }

    /// A turn's results are part of its message, and are never parted from it.
    pub(crate) fn begins_message(&self) -> bool {
        !matches!(self.entry, Entry::Result(_))
    }

    /// The place of the user's latest message, which is always kept as it is.
    pub(crate) fn request_in(all: &[Self]) -> Option<usize> {
        all.iter().rposition(|shown| matches!(shown.entry, Entry::User(_)))
    }

    /// The same without its results and attachments.
    pub(crate) fn dropped(&self, reader: Option<ReaderName>) -> Self {
        const START_BYTES: usize = 1000;
        let Entry::User(message) = &self.entry else { return self.with_results(|result| result.dropped(reader)) };
        let mut words = UserMessage::new(message.text());
        if matches!(self.kind, Kind::Unread) && message.len() > START_BYTES {
            let start = shortened(message, START_BYTES / 2);
            words = format!("[This message was too long for you to read, and is left out. It began:] {start}").into();
        }
        let note = described(message.attachments()).map(|list| format!("[Left out to save room: {list}]"));
        Self { entry: Entry::User(words.with_text(note.unwrap_or_default())), ..self.clone() }
    }

    /// Whether it holds what `withheld` adds to those before it. It `is_new` if no turn of the model follows it.
    pub(super) fn holds(&self, withheld: Withheld, is_new: bool) -> bool {
        let has_attachments = || match &self.entry {
            Entry::User(message) => message.attachments().len() > 0,
            Entry::Result(result) => !result.attachments().is_empty(),
            entry => entry.late_attachments().is_some(),
        };
        match withheld {
            Withheld::NewAttachments => is_new && has_attachments(),
            Withheld::RefusedMessages => is_new && matches!(self.kind, Kind::Refused),
            Withheld::AllAttachments => !is_new && has_attachments(),
        }
    }

    /// The same with a note in place of what is `withheld`.
    pub(super) fn without(&self, withheld: Withheld, is_new: bool) -> Self {
        let message = match &self.entry {
            _ if !is_new && withheld < Withheld::AllAttachments => return self.clone(),
            _ if withheld >= Withheld::RefusedMessages && self.holds(Withheld::RefusedMessages, is_new) => {
                "[A message of the user is left out here, as your provider refused it.]".into()
            }
            Entry::User(message) => {
                let notes = message.attachments().map(Attachment::left_out);
                notes.fold(UserMessage::new(message.text()), |message, note| message.with_text(note))
            }
            _ => return self.with_results(ToolResult::without_attachments),
        };
        Self { entry: Entry::User(message), ..self.clone() }
    }

    /// The same with no result longer than `bytes`.
    pub(crate) fn cut_to(&self, bytes: usize, reader: Option<ReaderName>) -> Self {
        self.with_results(|result| result.cut_further(bytes, reader))
    }

    /// The same with each result replaced by what `change` makes of it.
    pub(crate) fn with_results(&self, change: impl Fn(&ToolResult) -> ToolResult) -> Self {
        let mut shown = self.clone();
        match (&mut shown.entry, &mut shown.kind) {
            (Entry::Result(result) | Entry::CallEnded(CallEnded { result, .. }), _) => *result = change(result),
            (Entry::Settled(Settled { result, .. }), _) => *result = change(result),
            (Entry::Feedback(report), Kind::Report(results)) => {
                let (mut changed, mut rest) = (String::new(), report.as_str());
                for result in results {
                    let Some((before, after)) = rest.split_once(&result.text()) else { continue };
                    *result = change(result);
                    changed.extend([before, &result.text()]);
                    rest = after;
                }
                *report = changed + rest;
            }
            _ => {}
        }
        shown
    }
}
