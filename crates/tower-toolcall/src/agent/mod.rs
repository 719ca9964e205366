//! The loop between a model and its functions.
//!
//! ```
//! use tower_toolcall::{Agent, Effect, Error, Tools, model::Model};
//!
//! async fn chat(model: impl Model, tools: Tools) -> Result<(), Error> {
//!     let agent = Agent::new(model, tools).instructions("Answer in one sentence.");
//!     let first = agent.run("Will it rain in Oslo?").caller("acme/ada").await?;
//!     let second = agent
//!         .run("And in Bergen?")
//!         .continuing(first.into_conversation())
//!         .tools(|function| function.effect() == Effect::ReadOnly)
//!         .await?;
//!     println!("{}", second.text());
//!     Ok(())
//! }
//! ```

mod answer;
mod as_tool;
mod correction;
mod limits;
mod opening;
mod output;
mod pause;
mod planner;
mod reviewer;
mod run;
mod running;
mod saving;
mod session;
mod span;
mod turns;
mod unsettled;

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tower::Service;

use self::limits::Limits;
pub use self::{
    answer::{Answer, RunError, Stop},
    correction::{Attempt, Flaw},
    pause::{ClaimOnce, Paused},
    planner::Planner,
    reviewer::Reviewer,
    run::Run,
    running::{RunFuture, RunStream},
};
use crate::{
    Call, Error, Reply, ResponseFuture,
    kit::Route,
    model::{Conversation, Model, Prompt, Turn},
    plan::{Dispatcher, Rules},
};

/// Sends a model the manifest, runs the calls that it asks for, and goes on until it answers.
///
/// Clones are cheap. As a [`Service`] it takes a [`Conversation`], and its error's source is the
/// [`RunError`].
#[derive(Clone, Debug)]
pub struct Agent {
    model: Route<Prompt, Turn>,
    /// Shared, so that a layer around the agent does not take its functions' records for the agent's own.
    dispatcher: Arc<Dispatcher>,
    instructions: Option<Arc<str>>,
    name: Option<Arc<str>>,
    limits: Limits,
    approval_expiry: Duration,
    shorten: Option<Shorten>,
}

#[derive(Clone)]
struct Shorten(Arc<dyn Fn(&Conversation) -> Conversation + Send + Sync>);

opaque_debug!(Shorten);

impl Agent {
    /// An agent for this model and these functions: [`Tools`](crate::Tools), or a [`Dispatcher`] with settings of its own.
    pub fn new(model: impl Model, tools: impl Into<Dispatcher>) -> Self {
        Self {
            model: Route::new(model),
            dispatcher: Arc::new(tools.into()),
            instructions: None,
            name: None,
            limits: Limits::default(),
            approval_expiry: Duration::from_secs(24 * 3600),
            shorten: None,
        }
    }

    /// Names the agent in spans and metrics.
    pub fn named(mut self, name: impl Into<Arc<str>>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets the system instructions for every run.
    pub fn instructions(mut self, instructions: impl Into<Arc<str>>) -> Self {
        self.instructions = Some(instructions.into());
        self
    }

    /// Sets the rules that the calls must pass.
    ///
    /// # Panics
    ///
    /// If a rule names a function that is not registered.
    #[track_caller]
    pub fn rules(mut self, rules: Rules) -> Self {
        self.dispatcher = Arc::unwrap_or_clone(self.dispatcher).rules(rules).into();
        self
    }

    /// Sets how many times one run may ask the model. The default is 16.
    pub fn max_turns(mut self, turns: usize) -> Self {
        self.limits.turns = turns;
        self
    }

    /// Sets how many calls one run may ask for. The default is 256.
    pub fn max_calls(mut self, calls: usize) -> Self {
        self.limits.calls = calls;
        self
    }

    /// Stops a run from asking the model again once it has used this many tokens. There is no default.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.limits.tokens = tokens;
        self
    }

    /// Sets after how many turns in a row that only repeat earlier calls, with the same results, a
    /// run is stopped. The model is told one turn before. The default is 3.
    pub fn max_repeats(mut self, turns: usize) -> Self {
        self.limits.repeats = turns;
        self
    }

    /// Sets how much of a result the model is shown. The default is 32 KiB. The transcript has all of it.
    pub fn max_result_bytes(mut self, bytes: usize) -> Self {
        self.dispatcher = Arc::unwrap_or_clone(self.dispatcher).max_result_bytes(bytes).into();
        self
    }

    /// Sends the model what `shorten` makes of the conversation, such as its
    /// [`last_turns`](Conversation::last_turns). The transcript stays whole.
    pub fn shorten(mut self, shorten: impl Fn(&Conversation) -> Conversation + Send + Sync + 'static) -> Self {
        self.shorten = Some(Shorten(Arc::new(shorten)));
        self
    }

    /// Sets how long a [paused](Paused) run, and any approval of it, is valid. The default is 24 hours.
    pub fn approvals_expire_after(mut self, expiry: Duration) -> Self {
        self.approval_expiry = expiry;
        self
    }

    /// Prepares a run that goes on with `paused`, whose calls are checked again before they run.
    ///
    /// Give it the same [caller](Run::caller), fresh extensions, and whatever else was particular to
    /// the run. It claims the pause in `store`, so every process that may proceed has to share one:
    /// a second try is `KEY_CONFLICT`, and runs nothing. A run that is not taken up has an empty transcript.
    pub fn proceed(&self, paused: Paused, store: impl ClaimOnce) -> Run {
        Run::new(self.clone(), None, None).taking_up(paused, store)
    }

    /// Prepares a run that takes up a stopped `conversation` with no new message.
    ///
    /// The results that it has are kept. A call that has none is not run: a read gets `NOT_RUN`,
    /// and a write `OUTCOME_UNKNOWN`. If it ends in the model's answer, that is the answer.
    pub fn resume(&self, conversation: Conversation) -> Run {
        Run::new(self.clone(), None, None).continuing(conversation)
    }

    /// Prepares a run that starts with `message`. Await it, or first set what is particular to it.
    pub fn run(&self, message: impl Into<String>) -> Run {
        Run::new(self.clone(), None, Some(message.into()))
    }
}

impl Service<Call<Conversation>> for Agent {
    type Response = Reply<Answer>;
    type Error = Error;
    type Future = ResponseFuture<Answer>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<Conversation>) -> Self::Future {
        Run::new(self.clone(), None, None).serve(call)
    }
}
