mod rules;
mod start;

use std::{marker::PhantomData, sync::Arc};

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use tower::BoxError;

use super::{Agent, Answer, ClaimOnce, Paused, output::Output, pause::Resuming, planner::Planning, saving::Saver};
use crate::{
    Call, CallContext, Caller, Definition, ResponseFuture,
    model::{Conversation, Entry},
};

/// One run of an [`Agent`] or a [`Planner`](super::Planner), before it starts. Await it.
///
/// `T` is the type of its answer, if it is [`typed`](Run::typed).
#[must_use = "a run does nothing unless it is awaited"]
pub struct Run<T = ()> {
    agent: Agent,
    planning: Option<Arc<Planning>>,
    call: Call<Conversation>,
    message: Option<String>,
    output: Option<Output>,
    saver: Saver,
    resuming: Option<Resuming>,
    cancel_on: Option<BoxFuture<'static, ()>>,
    answer: PhantomData<fn() -> T>,
}

impl Run {
    pub(super) fn new(agent: Agent, planning: Option<Arc<Planning>>, message: Option<String>) -> Self {
        let (call, saver) = (Call::new(Conversation::new()), Saver::default());
        Self {
            agent,
            planning,
            call,
            message,
            output: None,
            saver,
            resuming: None,
            cancel_on: None,
            answer: PhantomData,
        }
    }

    /// Makes the answer a `T`. A reply that is not JSON, does not fit `T` or breaks a rule is sent
    /// back to the model with the reason.
    ///
    /// ```
    /// use tower_toolcall::{Agent, Error};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Offer {
    ///     item: String,
    ///     cents: u32,
    /// }
    ///
    /// async fn gift(agent: &Agent) -> Result<Offer, Error> {
    ///     let run = agent.run("Suggest a gift for at most 50.00.").typed::<Offer>().check(|offer, _| match offer.cents {
    ///         ..=5000 => Ok(()),
    ///         cents => Err(Error::rejected(format!("{cents} cents are over the budget of 5000"))),
    ///     });
    ///     Ok(run.await?.into_value())
    /// }
    /// ```
    ///
    /// # Panics
    ///
    /// If the schema of `T` does not compile.
    #[track_caller]
    pub fn typed<T: JsonSchema + DeserializeOwned>(self) -> Run<T> {
        self.answering(Some(Output::of::<T>()))
    }

    pub(super) fn taking_up(self, paused: Paused, store: impl ClaimOnce) -> Self {
        Self { resuming: Some(Resuming::new(paused, store)), ..self }
    }

    /// Runs `call` as a service does.
    pub(super) fn serve(self, call: Call<Conversation>) -> ResponseFuture<Answer> {
        ResponseFuture::new(async move {
            let (conversation, context) = call.into_parts();
            let call = Call::from_parts(conversation, context.begin_attempt()?);
            Self { call, ..self }.await.map(Answer::into_reply).map_err(|error| context.pass_on(error))
        })
    }
}

impl<T> Run<T> {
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
        self.agent.dispatcher = self.agent.dispatcher.filter(keep).into();
        self
    }

    /// Gives each of the run's calls an idempotency key, from `id` and the call's place in the conversation.
    ///
    /// Under an idempotency layer, a run that is started again with the same id does not repeat its writes.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { call: self.call.with_idempotency_key(id), ..self }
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

    /// Calls `save` with each entry as it is added to the conversation, and waits for it.
    ///
    /// No call starts until the turn that asks for it is saved, and a failure stops the run. If
    /// the run is dropped, it is wound up in a task of its own, so that each call's result is saved.
    /// [`Tools::writes_finished`](crate::Tools::writes_finished) waits for that task.
    pub fn save_with<F, E>(self, save: impl Fn(Entry) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError>,
    {
        Self { saver: Saver::new(save), ..self }
    }

    /// Stops the run when `signal` ends, and gives the transcript. A write that has started is waited for.
    pub fn cancel_on(self, signal: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { cancel_on: Some(Box::pin(signal)), ..self }
    }

    /// Takes the idempotency key of `context`, if it has one, as the run's id.
    pub(super) fn keyed_as(self, context: &CallContext) -> Self {
        let call = context.idempotency_key().into_iter().fold(self.call, Call::with_idempotency_key);
        Self {
            call: context.former_idempotency_key().into_iter().fold(call, Call::with_former_idempotency_key),
            ..self
        }
    }

    /// The same run, whose answer is what passes as `output`.
    pub(super) fn answering<A>(self, output: Option<Output>) -> Run<A> {
        let Self { agent, planning, call, message, saver, resuming, cancel_on, .. } = self;
        Run { agent, planning, call, message, output, saver, resuming, cancel_on, answer: PhantomData }
    }

    /// Makes the run a child of `context`, as a function must that runs an agent of its own.
    ///
    /// It replaces the caller, the deadline and the extensions that were set before.
    pub fn child_of(self, context: &CallContext) -> Self {
        let id = self.call.idempotency_key().map(str::to_owned);
        let child = id.into_iter().fold(context.child(self.call.into_input()), Call::with_idempotency_key);
        let (conversation, mut context) = child.into_parts();
        // Whoever reads the outer run's events has not asked for this one's.
        context.set_sink(None);
        Self { call: Call::from_parts(conversation, context), ..self }
    }
}

opaque_debug!(Run<T>);
