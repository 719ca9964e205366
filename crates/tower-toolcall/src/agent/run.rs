use std::{future::IntoFuture, marker::PhantomData, sync::Arc};

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use super::{Agent, Answer, RunError, Stop, output::Output, planner::Planning, session::Session};
use crate::{
    Call, CallContext, Caller, Definition, Error, ResponseFuture,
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
    answer: PhantomData<fn() -> T>,
}

impl Run {
    pub(super) fn new(agent: Agent, planning: Option<Arc<Planning>>, message: Option<String>) -> Self {
        Self { agent, planning, call: Call::new(Conversation::new()), message, output: None, answer: PhantomData }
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
        let Self { agent, planning, call, message, .. } = self;
        Run { agent, planning, call, message, output: Some(Output::of::<T>()), answer: PhantomData }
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

    /// The same run, which gives as JSON the answer that passes as `output`.
    pub(super) fn erased(self, output: Option<Output>) -> Run<Value> {
        let Self { agent, planning, call, message, .. } = self;
        Run { agent, planning, call, message, output, answer: PhantomData }
    }

    /// Makes the run a child of `context`, as a function must that runs an agent of its own.
    ///
    /// It replaces the caller, the deadline and the extensions that were set before.
    pub fn child_of(self, context: &CallContext) -> Self {
        Self { call: context.child(self.call.into_input()), ..self }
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

impl<T: DeserializeOwned + 'static> IntoFuture for Run<T> {
    type Output = Result<Answer<T>, RunError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { agent, planning, call, message, output, .. } = self;
        Box::pin(async move {
            let (conversation, context) = call.into_parts();
            let mut session = Session::new(agent, conversation, context);
            let end = async {
                if let Some(message) = message {
                    session.record.history = session.record.history.clone().with_goal(&*message);
                    session.add(Entry::User(message)).await?;
                }
                match &planning {
                    Some(planning) => session.by_plans(planning, output.as_ref()).await,
                    None => session.call_by_call(output.as_ref()).await,
                }
            };
            let typed = |end: super::session::End| match serde_json::from_value(end.value) {
                Ok(value) => Ok((end.text, end.result, value)),
                Err(error) => Err(Stop::Failed(Error::internal(error))),
            };
            match end.await.and_then(typed) {
                Ok((text, result, value)) => Ok(Answer { text, result, value, record: session.record }),
                Err(stop) => Err(RunError { stop, record: Box::new(session.record) }),
            }
        })
    }
}

opaque_debug!(Run<T>);
