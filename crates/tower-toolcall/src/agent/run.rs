use std::{future::IntoFuture, sync::Arc};

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::{Agent, Answer, RunError, turns};
use crate::{
    Call, Caller, Definition,
    model::{Conversation, Entry},
};

/// One run of an [`Agent`], before it starts. Await it.
#[derive(Debug)]
#[must_use = "a run does nothing unless it is awaited"]
pub struct Run {
    agent: Agent,
    call: Call<Conversation>,
    message: String,
}

impl Run {
    pub(super) fn new(agent: Agent, message: String) -> Self {
        Self { agent, call: Call::new(Conversation::new()), message }
    }

    /// Starts after what was said in `conversation`.
    pub fn continuing(self, conversation: Conversation) -> Self {
        Self { call: self.call.map(|_| conversation), ..self }
    }

    /// Replaces the agent's instructions.
    pub fn instructions(self, instructions: impl Into<Arc<str>>) -> Self {
        Self { agent: self.agent.instructions(instructions), ..self }
    }

    /// Offers only the functions that `keep` picks.
    pub fn tools(mut self, keep: impl FnMut(&Definition) -> bool) -> Self {
        self.agent.dispatcher = self.agent.dispatcher.filter(keep);
        self
    }

    /// Says on whose behalf the calls are made.
    pub fn caller(self, caller: impl Into<Caller>) -> Self {
        Self { call: self.call.with_caller(caller), ..self }
    }

    /// Attaches a value that functions and rules can read, and that the model never sees.
    pub fn extension<E: Clone + Send + Sync + 'static>(self, extension: E) -> Self {
        Self { call: self.call.with_extension(extension), ..self }
    }

    /// Sets the time by which the run must end.
    pub fn deadline(self, deadline: impl Into<Instant>) -> Self {
        Self { call: self.call.with_deadline(deadline), ..self }
    }

    /// Makes the run a child of `context`, as a function must that runs an agent of its own.
    ///
    /// It replaces the caller, the deadline and the extensions that were set before.
    pub fn child_of(self, context: &crate::CallContext) -> Self {
        Self { call: context.child(self.call.into_input()), ..self }
    }
}

impl IntoFuture for Run {
    type Output = Result<Answer, RunError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let call = self.call.map(|mut conversation| {
            conversation.push(Entry::User(self.message));
            conversation
        });
        Box::pin(async move { turns::run(&self.agent, call).await })
    }
}
