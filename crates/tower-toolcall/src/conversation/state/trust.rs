//! Whether a conversation's model has read untrusted text. Once it has, all that it writes is untrusted, for good.

use std::sync::Arc;

use crate::{
    conversation::{CallEnded, Conversation, Entry, Origin},
    plan::ToolResult,
};

#[derive(Clone, Default)]
pub(crate) struct Trust {
    /// Where the model has first been shown untrusted text, for an approver.
    pub(crate) exposure: Option<Arc<str>>,
    /// The same when it wrote its latest reply, whose calls were chosen before any of their results came.
    pub(super) exposure_of_reply: Option<Arc<str>>,
    /// There is untrusted text in the conversation, whether or not the model has been shown it.
    pub(crate) has_untrusted: bool,
    /// Some of it is hidden from the model.
    pub(crate) has_hidden: bool,
    is_in_run: bool,
    /// Whether the model's latest reply was made in a run that has entries, if there is a reply.
    is_reply_recorded: Option<bool>,
}

impl Trust {
    pub(in crate::conversation) fn of(conversation: &Conversation) -> Self {
        let mut trust = Self::default();
        conversation.iter().for_each(|entry| trust.apply(entry));
        trust
    }

    /// Whether there is untrusted text that the model has to be kept from, as it has read none.
    pub(crate) fn is_at_stake(&self) -> bool {
        self.has_untrusted && self.exposure.is_none()
    }

    pub(super) fn apply(&mut self, entry: &Entry) {
        match entry {
            Entry::User(message) => {
                self.is_in_run = false;
                self.expose_if(message.is_untrusted(), "in a message");
            }
            Entry::RunStarted(_) => self.is_in_run = true,
            Entry::RunEnded(ended) => self.is_in_run = ended.stop.is_some(),
            Entry::Model(turn) => {
                self.has_hidden |= turn.is_hidden;
                self.has_untrusted |= turn.is_hidden;
                self.expose_if(turn.is_untrusted && !turn.is_hidden, "in what it was given");
                (self.exposure_of_reply, self.is_reply_recorded) = (self.exposure.clone(), Some(self.is_in_run));
            }
            Entry::Spent(spent) => self.expose_if(spent.is_untrusted, "in what it was given"),
            // Format version 1 has the results of a plan only in the report of it.
            Entry::Feedback(_) => {
                self.expose_if(!self.is_in_run && self.is_reply_recorded == Some(false), "in a report")
            }
            Entry::ReplyRefused(refused) => self.expose_if(refused.is_untrusted, "in a rule's refusal"),
            Entry::Compacted(compacted) => self.expose_if(compacted.is_untrusted, "in a summary"),
            // The host may have made it from what was hidden, or from entries that are not here.
            Entry::Summary(_) => self.expose_if(self.has_untrusted || self.is_reply_recorded.is_none(), "in a summary"),
            Entry::CallEnded(CallEnded { result, origin: Origin::SubAgent }) => {
                self.has_untrusted |= result.envelope.is_untrusted();
            }
            entry => entry.own_result().into_iter().for_each(|result| self.add_result(result)),
        }
    }

    fn add_result(&mut self, result: &ToolResult) {
        self.has_untrusted |= result.envelope.is_untrusted();
        self.has_hidden |= result.is_hidden();
        if result.envelope.is_untrusted() && !result.is_hidden() {
            self.exposure.get_or_insert_with(|| result.exposure());
        }
    }

    fn expose_if(&mut self, is_untrusted: bool, place: &str) {
        if is_untrusted {
            self.has_untrusted = true;
            self.exposure.get_or_insert_with(|| place.into());
        }
    }
}
