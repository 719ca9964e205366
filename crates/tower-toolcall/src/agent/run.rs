use std::{future::IntoFuture, marker::PhantomData, pin::pin, sync::Arc};

use futures_util::future::{BoxFuture, Either, select};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;
use tower::BoxError;
use tracing::Instrument;

use super::{
    Agent, Answer, ClaimOnce, Paused, RunError, RunFuture, RunStream, Stop,
    output::Output,
    pause::{Resumed, Resuming},
    planner::Planning,
    running::WindUp,
    saving::Saver,
    session::Session,
    span,
};
use crate::{
    Call, CallContext, Caller, Definition, Error, ErrorKind, ResponseFuture,
    model::{Conversation, Entry},
    plan::{BoxRule, Rule, Verdict},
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
            let call = Call::from_parts(conversation, context.begin_run()?);
            Self { call, ..self }.await.map(Answer::into_reply).map_err(|error| context.settle(error.into()))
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
        self.agent.dispatcher = self.agent.dispatcher.filter(keep);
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

impl<T: DeserializeOwned + Send + Sync + 'static> Run<T> {
    /// Adds a closure, sync or async, as a rule on a [`typed`](Run::typed) answer.
    ///
    /// # Panics
    ///
    /// If the run is not typed.
    #[track_caller]
    pub fn check<V: Verdict<M>, M>(mut self, rule: impl Fn(T, CallContext) -> V + Send + Sync + 'static) -> Self {
        self.output_mut().rules.push(BoxRule::from_fn(move |value: Arc<Value>, context| {
            let verdict = T::deserialize(&*value).map(|answer| rule(answer, context));
            async move { Verdict::into_future(verdict.map_err(Error::internal)?).await }
        }));
        self
    }

    /// Adds a rule on a [`typed`](Run::typed) answer.
    ///
    /// # Panics
    ///
    /// If the run is not typed.
    #[track_caller]
    pub fn rule(self, rule: impl Rule<T>) -> Self {
        let rule = Arc::new(rule);
        self.check(move |answer, context| {
            let rule = rule.clone();
            async move { rule.check(&answer, &context).await }
        })
    }

    /// Sets how many tries the model has at a [`typed`](Run::typed) answer. The default is 3.
    ///
    /// # Panics
    ///
    /// If the run is not typed.
    #[track_caller]
    pub fn tries(mut self, tries: usize) -> Self {
        self.output_mut().tries = tries;
        self
    }

    #[track_caller]
    fn output_mut(&mut self) -> &mut Output {
        self.output.as_mut().expect("only a typed answer is checked: call `typed::<T>()` first")
    }
}

impl<T: DeserializeOwned> Run<T> {
    /// Starts the run as a stream of events.
    ///
    /// ```
    /// use tower_toolcall::{Agent, Error, Event};
    ///
    /// async fn chat(agent: &Agent) -> Result<(), Error> {
    ///     let mut run = agent.run("Will it rain in Oslo?").stream();
    ///     while let Some(event) = run.next().await {
    ///         if let Event::Text(text) = event {
    ///             print!("{text}");
    ///         }
    ///     }
    ///     println!("({} tokens)", run.finish().await?.usage().total());
    ///     Ok(())
    /// }
    /// ```
    pub fn stream(self) -> RunStream<T> {
        let (call, events) = self.call.with_events();
        RunStream::new(events, Self { call, ..self }.into_future())
    }
}

impl<T: DeserializeOwned> IntoFuture for Run<T> {
    type Output = Result<Answer<T>, RunError>;
    type IntoFuture = RunFuture<T>;

    fn into_future(self) -> RunFuture<T> {
        let Self { agent, planning, call, message, output, saver, resuming, cancel_on, .. } = self;
        let mut session = Session::new(agent, call, saver);
        let cancel = session.cancel.clone();
        let wind_up = session
            .saver
            .is_set()
            .then(|| WindUp { cancel: cancel.clone(), tools: session.agent.dispatcher.tools().clone() });
        let run = async move {
            let operation = span::start(session.agent.name.as_deref());
            let end = async {
                let resumed = match resuming {
                    Some(resuming) => Some(session.take_up(resuming, planning.is_some()).await?),
                    None => session.open(message, planning.is_some()).await.map(|()| None)?,
                };
                match (&planning, resumed) {
                    (Some(planning), resumed) => session.by_plans(planning, output.as_ref(), resumed).await,
                    (None, Some(Resumed::Calls(calls))) => session.go_on_with(calls, output.as_ref()).await,
                    (None, _) => session.call_by_call(output.as_ref()).await,
                }
            };
            let end = end.instrument(operation.span.clone()).await.map_err(|stop| match stop {
                // What follows from calls that were cancelled, such as a repeat or a broken rule, is not the cause.
                Stop::NotSaved(_) => stop,
                _ if session.cancel.is_cancelled() => Stop::Cancelled,
                _ => stop,
            });
            span::end(operation, session.turns, session.calls, end.as_ref().err());
            // Calls are open only if the run is paused or could not be saved, and then nothing more is saved.
            let _ = session.close_calls(|_| ErrorKind::NotRun.into()).await;
            (end, session.record)
        };
        let run = async move {
            let Some(signal) = cancel_on else { return run.await };
            match select(signal, pin!(run)).await {
                Either::Left(((), run)) => {
                    cancel.cancel();
                    run.await
                }
                Either::Right((ended, _)) => ended,
            }
        };
        RunFuture::new(Box::pin(run), wind_up)
    }
}

opaque_debug!(Run<T>);
