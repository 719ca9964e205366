//! The part of a conversation that its model is sent.

use super::Batch;
use crate::{
    conversation::{Conversation, Entry},
    util::Timestamp,
};

/// A turn's results follow it in the order of its calls, and whatever was said meanwhile follows those.
#[derive(Default)]
pub(super) struct View {
    pub(super) shown: Conversation,
    held: Vec<(Option<Timestamp>, Entry)>,
    is_in_turn: bool,
}

impl View {
    pub(super) fn add(&mut self, time: Option<Timestamp>, entry: &Entry) {
        match entry {
            Entry::Model(turn) => {
                self.shown.push_at(time, entry.clone());
                self.is_in_turn = !turn.calls.is_empty();
            }
            Entry::User(_) | Entry::Feedback(_) | Entry::Summary(_) if self.is_in_turn => {
                self.held.push((time, entry.clone()));
            }
            Entry::User(_) | Entry::Feedback(_) => self.shown.push_at(time, entry.clone()),
            Entry::CallEnded(_) | Entry::Settled(_) if entry.late_attachments().is_some() => match self.is_in_turn {
                true => self.held.push((time, entry.clone())),
                false => self.shown.push_at(time, entry.clone()),
            },
            Entry::Summary(summary) => {
                self.shown = Conversation::from_timed([(time, Entry::Feedback(summary.clone()))])
            }
            _ => {}
        }
    }

    pub(super) fn end_turn(&mut self, time: Option<Timestamp>, turn: &Batch) {
        turn.results().for_each(|(_, result)| self.shown.push_at(time, Entry::Result(result.clone())));
        self.is_in_turn = false;
        std::mem::take(&mut self.held).into_iter().for_each(|(time, entry)| self.add(time, &entry));
    }
}
