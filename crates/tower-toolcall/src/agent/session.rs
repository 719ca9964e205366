//! The state of one run, and the one place where its model is asked.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Agent, Stop, saving::Saver};
use crate::{
    Call, CallContext, Effect, Error, ErrorKind, Reply, Source,
    event::Sink,
    model::{Conversation, Entry, Finish, Prompt, Turn, Usage},
    plan::{History, ToolResult, make_ids_distinct},
    util::{Limit, Timed, digest},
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
        replies.map(Reply::source).fold(self.model_source, Source::or_worse)
    }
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
    pub(super) saver: Saver,
    pub(super) cancel: CancellationToken,
    /// The call for the latest turn, which knows what the reader has been shown of it.
    last_turn: CallContext,
    pub(super) turns: usize,
    pub(super) calls: usize,
    /// When the approvals that the run was taken up with expire, in seconds since 1970.
    pub(super) approved_until: u64,
}

impl Session {
    pub(super) fn new(mut agent: Agent, call: Call<Conversation>, saver: Saver) -> Self {
        let (conversation, mut context) = call.into_parts();
        context.set_sink(context.sink().and_then(Sink::for_run));
        agent.dispatcher = Arc::new(Arc::unwrap_or_clone(agent.dispatcher).visible_to(&context));
        let record =
            Record { conversation, history: History::new(), usage: Usage::default(), model_source: Source::Live };
        let mut last_turn = context.clone();
        last_turn.set_sink(context.sink().map(Sink::for_turn));
        Self {
            agent,
            context,
            record,
            saver,
            cancel: CancellationToken::new(),
            last_turn,
            turns: 0,
            calls: 0,
            approved_until: 0,
        }
    }

    /// The call that dispatches the latest turn's work. If the run has an id, it has a key for its place.
    pub(super) fn dispatching<T>(&self, work: T) -> Call<T> {
        let turns = self.record.conversation.entries().iter().filter(|entry| matches!(entry, Entry::Model(_))).count();
        let of_turn = |run: &str| digest([run, &turns.to_string()]);
        let call = self
            .context
            .idempotency_key()
            .map(of_turn)
            .into_iter()
            .fold(self.context.child(work), Call::with_idempotency_key);
        self.context.former_idempotency_key().map(of_turn).into_iter().fold(call, Call::with_former_idempotency_key)
    }

    /// The turn that the conversation ends in, if that asks for no call.
    pub(super) fn last_words(&self) -> Option<&Turn> {
        match self.record.conversation.entries().last()? {
            Entry::Model(turn) if turn.calls.is_empty() && !turn.text.trim().is_empty() => Some(turn),
            _ => None,
        }
    }

    /// Gives each call of the last turn that has no result the error for its function's effect.
    pub(super) async fn close_calls(&mut self, error: impl Fn(Option<Effect>) -> Error) -> Result<(), Stop> {
        let mut saved = Ok(());
        for call in self.record.conversation.open_calls() {
            let effect = self.agent.dispatcher.tools().resolve(&call.name).ok().map(|tool| tool.definition().effect());
            saved = saved.and(self.add(Entry::Result(ToolResult::failed(&call, error(effect)))).await);
        }
        saved
    }

    /// Gives the model's next turn, if it is complete. The caller records it.
    ///
    /// Its text goes to the run's reader as it comes, if it `is_shown`.
    pub(super) async fn ask(&mut self, setting: &Prompt, is_shown: bool) -> Result<Turn, Stop> {
        self.may_ask()?;
        self.turns += 1;
        let whole = &self.record.conversation;
        let conversation = self.agent.shorten.as_ref().map_or_else(|| whole.clone(), |shorten| shorten.0(whole));
        let (prompt, mut context) =
            self.context.child(Prompt { conversation, ..setting.clone() }).with_effect(Effect::ReadOnly).into_parts();
        let mut shown = context.clone();
        shown.set_sink(context.sink().map(Sink::for_turn));
        if is_shown {
            context = shown.clone();
        }
        let asking =
            Timed::new(self.agent.model.send(Call::from_parts(prompt, context)), Limit::until(self.context.deadline()));
        let reply = match self.cancel.run_until_cancelled(asking).await {
            Some(reply) => reply.unwrap_or(Err(ErrorKind::Timeout.into())).map_err(Stop::Failed),
            None => Err(Stop::Cancelled),
        };
        shown.settle_text(reply.as_ref().ok().filter(|_| is_shown).map_or("", |reply| &reply.data().text));
        self.last_turn = shown;
        let reply = reply?;
        self.record.model_source = self.record.model_source.or_worse(reply.source());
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

    fn may_ask(&self) -> Result<(), Stop> {
        let limits = self.agent.limits;
        match () {
            () if self.cancel.is_cancelled() => Err(Stop::Cancelled),
            () if self.turns >= limits.turns => Err(Stop::TurnLimit),
            () if self.record.usage.total() >= limits.tokens => Err(Stop::TokenLimit),
            () if self.context.is_past_deadline() => Err(Stop::Failed(Error::too_late())),
            () => Ok(()),
        }
    }

    pub(super) fn count_calls(&mut self, calls: usize) -> Result<(), Stop> {
        self.has_room_for(calls)?;
        self.calls += calls;
        Ok(())
    }

    pub(super) fn has_room_for(&self, calls: usize) -> Result<(), Stop> {
        if self.calls + calls > self.agent.limits.calls { Err(Stop::CallLimit) } else { Ok(()) }
    }

    /// Makes what the reader has been shown of the latest turn add up to `text`.
    pub(super) fn show(&self, text: &str) {
        self.last_turn.settle_text(text);
    }

    pub(super) async fn add(&mut self, entry: Entry) -> Result<(), Stop> {
        self.saver.add(&mut self.record.conversation, entry).await
    }

    /// Records a turn, and tells the model `why` none of its calls ran.
    pub(super) async fn add_unrun(&mut self, turn: Turn, why: &'static str) -> Result<(), Stop> {
        self.add(Entry::Model(turn)).await?;
        self.close_calls(|_| Error::new(ErrorKind::NotRun, why)).await
    }

    /// The agent's instructions, then `more`.
    pub(super) fn instructions_with(&self, more: &[Option<&str>]) -> Option<Arc<str>> {
        let parts: Vec<_> =
            self.agent.instructions.as_deref().into_iter().chain(more.iter().copied().flatten()).collect();
        (!parts.is_empty()).then(|| parts.join("\n\n").into())
    }
}
