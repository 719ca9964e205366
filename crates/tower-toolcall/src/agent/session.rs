//! The state of one run, and the one place where its model is asked.

use super::{Agent, Stop};
use crate::{
    CallContext, Effect, Error, ErrorKind, Reply, Source,
    model::{Conversation, Entry, Finish, Prompt, Turn, Usage},
    plan::{History, ToolResult, make_ids_distinct},
    util::{Limit, Timed},
};

/// What a run has to show for itself, however it ends.
#[derive(Clone, Debug)]
pub(super) struct Record {
    pub(super) conversation: Conversation,
    pub(super) history: History,
    pub(super) usage: Usage,
    /// The most degraded of the model's replies.
    model_source: Source,
}

impl Record {
    /// The most degraded of all that the run was given, by its model or its functions.
    pub(super) fn source(&self) -> Source {
        let replies = self.history.steps().iter().filter_map(|step| step.envelope().result().ok());
        replies.map(Reply::source).fold(self.model_source, worse)
    }
}

fn worse(one: Source, other: Source) -> Source {
    std::cmp::max_by_key(one, other, |source| match *source {
        Source::Live => (false, None),
        Source::Stale { age } => (false, Some(age)),
        Source::Fallback => (true, None),
    })
}

/// How a run ended well.
#[derive(Default)]
pub(super) struct End {
    pub(super) text: String,
    pub(super) result: Option<Reply>,
    /// The typed answer, once it has passed.
    pub(super) value: serde_json::Value,
}

pub(super) struct Session {
    pub(super) agent: Agent,
    pub(super) context: CallContext,
    pub(super) record: Record,
    turns: usize,
}

impl Session {
    pub(super) fn new(agent: Agent, conversation: Conversation, context: CallContext) -> Self {
        let history = History::new().with_goal(conversation.last_message().unwrap_or_default());
        let record = Record { conversation, history, usage: Usage::default(), model_source: Source::Live };
        Self { agent, context, record, turns: 0 }
    }

    /// Gives the model's next turn, if it is complete. The caller records it.
    pub(super) async fn ask(&mut self, setting: &Prompt) -> Result<Turn, Stop> {
        if self.turns >= self.agent.max_turns {
            return Err(Stop::TurnLimit);
        }
        if self.context.is_past_deadline() {
            return Err(Stop::Failed(Error::too_late()));
        }
        self.turns += 1;
        let prompt = Prompt { conversation: self.record.conversation.clone(), ..setting.clone() };
        let asking = self.agent.model.send(self.context.child(prompt).with_effect(Effect::ReadOnly));
        let reply = Timed::new(asking, Limit::until(self.context.deadline())).await;
        let reply = reply.unwrap_or(Err(ErrorKind::Timeout.into())).map_err(Stop::Failed)?;
        self.record.model_source = worse(self.record.model_source, reply.source());
        let mut turn = reply.into_data();
        self.record.usage += turn.usage;
        let taken = self.record.conversation.calls().map(|call| call.id.clone()).collect();
        make_ids_distinct(turn.calls.iter_mut().map(|call| &mut call.id), taken);
        let stop = match turn.finish {
            Finish::Complete if turn.calls.is_empty() && turn.text.trim().is_empty() => return Err(Stop::Empty),
            Finish::Complete => return Ok(turn),
            Finish::CutOff => Stop::CutOff,
            Finish::Refused => Stop::Refused,
            Finish::Filtered => Stop::Filtered,
        };
        self.add_unrun(turn, "This call did not run, as the reply that held it was not complete.").await?;
        Err(stop)
    }

    pub(super) async fn add(&mut self, entry: Entry) -> Result<(), Stop> {
        self.record.conversation.push(entry);
        Ok(())
    }

    /// Records a turn, and tells the model `why` none of its calls ran.
    pub(super) async fn add_unrun(&mut self, turn: Turn, why: &'static str) -> Result<(), Stop> {
        let results: Vec<_> =
            turn.calls.iter().map(|call| ToolResult::failed(call, Error::new(ErrorKind::NotRun, why))).collect();
        self.add(Entry::Model(turn)).await?;
        for result in results {
            self.add(Entry::Result(result)).await?;
        }
        Ok(())
    }

    /// The agent's instructions, then `more`.
    pub(super) fn instructions_with(&self, more: &[Option<&str>]) -> Option<std::sync::Arc<str>> {
        let parts: Vec<_> =
            self.agent.instructions.as_deref().into_iter().chain(more.iter().copied().flatten()).collect();
        (!parts.is_empty()).then(|| parts.join("\n\n").into())
    }
}
