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
mod output;
mod planner;
mod reviewer;
mod run;
mod session;
mod turns;

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

pub use self::{
    answer::{Answer, RunError, Stop},
    correction::{Attempt, Flaw},
    planner::Planner,
    reviewer::Reviewer,
    run::Run,
};
use crate::{
    Call, Error, Reply, ResponseFuture,
    model::{Conversation, Model, Prompt, Turn},
    plan::{Dispatcher, Rules},
    util::Route,
};

/// Sends a model the manifest, runs the calls that it asks for, and goes on until it answers.
///
/// Clones are cheap. As a [`Service`] it takes a [`Conversation`], and its error's source is the
/// [`RunError`].
#[derive(Clone, Debug)]
pub struct Agent {
    model: Route<Prompt, Turn>,
    dispatcher: Dispatcher,
    instructions: Option<Arc<str>>,
    max_turns: usize,
}

impl Agent {
    /// An agent for this model and these functions: [`Tools`](crate::Tools), or a [`Dispatcher`] with settings of its own.
    pub fn new(model: impl Model, tools: impl Into<Dispatcher>) -> Self {
        Self { model: Route::new(model), dispatcher: tools.into(), instructions: None, max_turns: 16 }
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
        self.dispatcher = self.dispatcher.rules(rules);
        self
    }

    /// Sets how many times one run may ask the model. The default is 16.
    pub fn max_turns(mut self, turns: usize) -> Self {
        self.max_turns = turns;
        self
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
