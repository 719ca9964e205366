//! The start of a run: what an earlier one left unfinished is closed, and none of it is run.

use super::{Stop, correction::json_in, session::Session, unsettled::unsettled_writes};
use crate::{
    Effect, Error, ErrorKind,
    model::{Entry, Finish},
    plan::{History, Plan, ToolCall},
};

const UNFINISHED_REPLY: &str = "Your last reply was not complete. Reply again.";
const UNFINISHED_PLAN: &str = "That plan was interrupted, and its results are not known. Any of its writes may have \
    taken effect: check whether it did, or tell the user, before you send one again.";

impl Session {
    /// Makes good a conversation that was stopped in the middle of a turn, and adds the user's message.
    pub(super) async fn open(&mut self, message: Option<String>, is_planner: bool) -> Result<(), Stop> {
        self.close_calls(|effect| match effect {
            Some(Effect::ReadOnly) => {
                Error::new(ErrorKind::NotRun, "This call was interrupted. Send it again if it is still needed.")
            }
            _ => ErrorKind::OutcomeUnknown.into(),
        })
        .await?;
        let is_cut_short = self.last_words().is_some_and(|turn| turn.finish != Finish::Complete);
        // An agent's answer may look like a plan, but then nothing was recorded about its steps.
        let may_be_plan = is_planner || message.is_none() || self.last_words().is_none();
        if let Some(steps) = self.unfinished_plan().filter(|_| may_be_plan) {
            for step in steps {
                self.add(Entry::Unsettled(step)).await?;
            }
            self.add(Entry::Feedback(UNFINISHED_PLAN.into())).await?;
        } else if is_cut_short && message.is_none() {
            // A provider takes a conversation that ends in the model's words for a reply to go on with, or refuses it.
            self.add(Entry::Feedback(UNFINISHED_REPLY.into())).await?;
        }
        if let Some(message) = message {
            self.add(Entry::User(message)).await?;
        }
        self.start_history();
        Ok(())
    }

    pub(super) fn start_history(&mut self) {
        let conversation = &self.record.conversation;
        let history = History::new().with_goal(conversation.last_message().unwrap_or_default());
        self.record.history = history.after_unsettled(unsettled_writes(conversation, self.agent.dispatcher.registry()));
    }

    /// The steps of the plan that the model last sent, as people edited them, if it has been told nothing since.
    pub(super) fn unfinished_plan(&self) -> Option<Vec<ToolCall>> {
        let entries = self.record.conversation.entries();
        let at = entries.iter().rposition(|entry| !matches!(entry, Entry::Approval(_) | Entry::Unsettled(_)))?;
        let Entry::Model(turn) = &entries[at] else { return None };
        if !turn.calls.is_empty() || turn.finish != Finish::Complete {
            return None;
        }
        let plan = Plan::from_written(Plan::read_json(json_in(&turn.text)).ok()?).ok()?;
        let edit_of = |id: &str| {
            entries[at..].iter().rev().find_map(|entry| match entry {
                Entry::Approval(approval) if approval.id == id => approval.edit(),
                _ => None,
            })
        };
        let steps = plan.steps().iter().map(|step| {
            let arguments = edit_of(step.id()).unwrap_or_else(|| step.arguments().to_string());
            ToolCall::new(step.id(), step.function(), arguments)
        });
        let registry = self.agent.dispatcher.registry();
        plan.steps().iter().any(|step| registry.resolve(step.function()).is_ok()).then(|| steps.collect())
    }
}
