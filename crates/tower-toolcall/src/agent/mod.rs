//! Runs the loop between a model and its functions.
//!
//! An [`Agent`] asks a model, checks and runs the calls in its reply, sends back the results, and repeats until the
//! model answers. A [`Planner`] asks for a whole plan of calls at once. Either gives a [`Run`], which you can configure
//! and then await. It ends in an [`Answer`], or in a [`RunError`] whose [`Stop`] says why there is none.
//!
//! ```
//! use serde_json::json;
//! use tower_toolcall::model::{Prompt, Turn};
//! use tower_toolcall::{Agent, Call, Definition, Effect, Error, Reply, Tool, Tools, plan::ToolCall};
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! let forecast = Definition::new("forecast", "Gives the forecast.", json!({"type": "object"}));
//! let forecast = Tool::from_fn(forecast.with_effect(Effect::ReadOnly), |_, _| async { Ok("rain") });
//!
//! // This stands in for a real model: it asks for one call, and answers once it has the result.
//! let model = tower::service_fn(|prompt: Call<Prompt>| async move {
//!     let turn = match prompt.input().conversation.results().count() {
//!         0 => Turn::calls([ToolCall::new("call_1", "forecast", "{}")]),
//!         _ => Turn::text("Take an umbrella."),
//!     };
//!     Ok::<_, Error>(Reply::new(turn))
//! });
//!
//! let agent = Agent::new(model, Tools::new().tool(forecast)).instructions("Answer in one sentence.");
//! let answer = agent.run("Will it rain?").caller("acme/ada").await?;
//! assert_eq!(answer.text(), "Take an umbrella.");
//! assert_eq!(answer.steps()[0].function().name(), "forecast");
//! # Ok(()) }
//! ```
//!
//! To wait for a person's approval, or to go on after a crash, keep the conversation in a store with
//! [`Agent::conversation`].

mod answer;
mod as_tool;
mod budget;
mod chat;
mod compaction;
mod correction;
mod output;
mod parent;
mod planner;
mod reader;
mod recovery;
mod reviewer;
mod run;
mod running;
mod service;
mod session;
mod span;

use std::{sync::Arc, time::Duration};

use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::{
    answer::{Answer, RunError, Stop, Untyped},
    budget::{Budget, Price, Prices},
    chat::{Chat, ClaimOnce},
    correction::Attempt,
    planner::Planner,
    recovery::Recovery,
    reviewer::Reviewer,
    run::Run,
    running::{RunFuture, RunStream},
    service::Loop,
};
use self::{budget::Budgets, compaction::Compaction, planner::Planning};
pub use crate::conversation::{Flaw, Paused};
use crate::{
    Caller, Search,
    conversation::{ConversationId, ConversationStore, Stored},
    kit::Route,
    message::UserMessage,
    model::{Conversation, Model, Prompt, Turn},
    plan::{Dispatcher, ReaderName, RuleError, Rules},
};

/// Offers a model its functions, runs the calls that it asks for, and repeats until it answers.
///
/// An agent holds settings and no conversation, so build it once and share it. Clones are cheap.
///
/// ```
/// use tower_toolcall::{Agent, Error, Tools, model::Model};
///
/// async fn chat(model: impl Model, tools: Tools) -> Result<String, Error> {
///     let agent = Agent::new(model, tools).instructions("Answer in one sentence.").max_turns(8);
///     let first = agent.run("Will it rain in Oslo?").await?;
///     let second = agent.run("And in Bergen?").continuing(first.into_conversation()).await?;
///     Ok(second.to_string())
/// }
/// ```
///
/// An agent is also a [`Service`](tower::Service) that takes a [`Conversation`]. When it is called that way,
/// [`RunError::find`] gives the stop and the transcript behind its error.
#[derive(Clone, Debug)]
#[must_use]
pub struct Agent {
    model: Route<Prompt, Turn>,
    /// Shared, so that a layer around the agent does not take its functions' records for the agent's own.
    dispatcher: Arc<Dispatcher>,
    layers: Option<Route<Conversation, Answer>>,
    /// It is a [`Planner`]'s if it has this.
    planning: Option<Arc<Planning>>,
    search: Option<Search>,
    instructions: Option<Arc<str>>,
    name: Option<Arc<str>>,
    limits: Limits,
    budgets: Budgets,
    compaction: Compaction,
    approval_expiry: Duration,
    lease: Duration,
    shorten: Option<Shorten>,
    shutdown: Shutdown,
}

/// What ends a run that would not end by itself.
#[derive(Clone, Copy, Debug)]
struct Limits {
    turns: usize,
    calls: usize,
    repeats: usize,
}

#[derive(Clone)]
struct Shorten(Arc<dyn Fn(&Conversation) -> Conversation + Send + Sync>);

opaque_debug!(Shorten);

#[derive(Clone, Debug, Default)]
struct Shutdown {
    signal: CancellationToken,
    stored_runs: TaskTracker,
}

impl Agent {
    /// Creates an agent for a model and its functions.
    ///
    /// `tools` is a [`Tools`](crate::Tools), a [`Catalogue`](crate::Catalogue), or a [`Dispatcher`] with its own
    /// settings.
    pub fn new(model: impl Model, tools: impl Into<Dispatcher>) -> Self {
        let mut dispatcher: Dispatcher = tools.into();
        dispatcher.result_limits.reader = Some(ReaderName::beside(&dispatcher.registry()));
        Self {
            model: Route::new(model),
            dispatcher: Arc::new(dispatcher),
            layers: None,
            planning: None,
            search: None,
            instructions: None,
            name: None,
            limits: Limits { turns: 16, calls: 256, repeats: 3 },
            budgets: Budgets::default(),
            compaction: Compaction::default(),
            approval_expiry: Duration::from_secs(24 * 3600),
            lease: Duration::from_secs(15),
            shorten: None,
            shutdown: Shutdown::default(),
        }
    }

    /// Names the agent in spans and metrics. Agents that share a store need names, so that each
    /// [recovers](Self::recover) only its own conversations.
    pub fn named(mut self, name: impl Into<Arc<str>>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Sets the system instructions for every run.
    pub fn instructions(mut self, instructions: impl Into<Arc<str>>) -> Self {
        self.instructions = Some(instructions.into());
        self
    }

    /// Adds rules that the model's calls must pass. Rules that the agent or its dispatcher already has still apply.
    ///
    /// # Panics
    ///
    /// If a rule names a function that is not registered, or [asks](Rules::ask) one that is not read-only.
    #[track_caller]
    pub fn rules(mut self, rules: Rules) -> Self {
        self.dispatcher = Arc::unwrap_or_clone(self.dispatcher).rules(rules).into();
        self
    }

    /// Adds rules like [`rules`](Self::rules), but returns an error in place of the panic.
    ///
    /// # Errors
    ///
    /// If a rule names a function that is not registered, or [asks](Rules::ask) one that is not read-only.
    pub fn try_rules(mut self, rules: Rules) -> Result<Self, RuleError> {
        self.dispatcher = Arc::unwrap_or_clone(self.dispatcher).try_rules(rules)?.into();
        Ok(self)
    }

    /// Turns on the guard, which keeps [untrusted text](crate::Tool::untrusted) from choosing a write or what is sent
    /// out.
    ///
    /// A [sink](crate::Tool::is_sink) then runs only if such text could have chosen neither the call nor a guarded
    /// argument, or if a person approves those exact values. Once this agent's model has read any, every sink waits. A
    /// [`Planner`] made from the agent is never shown an untrusted result, so it can ask less often. Sub-agents
    /// inherit the guard.
    ///
    /// ```
    /// use tower_toolcall::{Agent, Planner, Tool, Tools, model::Model};
    ///
    /// fn assistant(model: impl Model, read_mail: Tool, pay: Tool) -> Planner {
    ///     Planner::new(Agent::new(model, Tools::new().tool(read_mail.untrusted()).tool(pay)).guard_untrusted())
    /// }
    /// ```
    pub fn guard_untrusted(mut self) -> Self {
        self.dispatcher = Arc::unwrap_or_clone(self.dispatcher).guard_untrusted().into();
        self
    }

    fn is_guarded_planner(&self) -> bool {
        self.planning.is_some() && self.dispatcher.is_guarded()
    }

    /// Lets the model [search for functions](crate::search) and call them, instead of sending it every definition.
    pub fn search(mut self, search: Search) -> Self {
        self.search = Some(search);
        self
    }

    /// Sets how many times one run may ask the model before it ends in [`Stop::TurnLimit`]. The default is 16.
    pub fn max_turns(mut self, turns: usize) -> Self {
        self.limits.turns = turns;
        self
    }

    /// Sets how many calls one run may ask for before it ends in [`Stop::CallLimit`]. The default is 256.
    pub fn max_calls(mut self, calls: usize) -> Self {
        self.limits.calls = calls;
        self
    }

    /// Stops a run from asking any model again once `budget` is used up. There is none by default.
    ///
    /// An agent has one budget for each unit (tokens or money) and scope (run or conversation). This replaces an
    /// earlier budget of the same unit and scope, and the others still apply.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.budgets.set(budget);
        self
    }

    /// Keeps each request within this many tokens, by dropping old results and then summarising old turns.
    ///
    /// The model's reply is not counted, so leave room for it. Without a limit, the same is done once the model has
    /// refused a request with `CONTEXT_OVERFLOW`. The transcript stays whole.
    ///
    /// ```
    /// use tower_toolcall::{Agent, Tools, model::Model};
    ///
    /// fn long_running(model: impl Model, cheaper_model: impl Model, tools: Tools) -> Agent {
    ///     Agent::new(model, tools).context_limit(100_000).summarise_with(cheaper_model)
    /// }
    /// ```
    pub fn context_limit(mut self, tokens: u64) -> Self {
        self.compaction.limit = Some(tokens);
        // As JSON, that is about a quarter of the tokens.
        let bytes = usize::try_from(tokens / 2).unwrap_or(usize::MAX);
        Arc::make_mut(&mut self.dispatcher).result_limits.share_of_context = bytes;
        self
    }

    /// Sets the model that summarises a [long conversation](Self::context_limit). The default is the agent's own.
    pub fn summarise_with(mut self, model: impl Model) -> Self {
        self.compaction.summariser = Some(Route::new(model));
        self
    }

    /// Sets how many turns in a row may only repeat earlier calls and get the same results. The default is 3.
    ///
    /// The run then ends in [`Stop::Repeating`]. The model is warned one turn before.
    pub fn max_repeats(mut self, turns: usize) -> Self {
        self.limits.repeats = turns;
        self
    }

    /// Sets how much of one result the model is shown at once. The default is 32 KiB.
    ///
    /// The transcript keeps the whole result, and the model can read the rest with the built-in function `read_result`.
    /// That function takes the result's `ref`, and optionally a JSON `pointer` and a byte `offset`. If the text files
    /// attached to a result are together over this limit, its first page lists them under `files`, each with a pointer
    /// such as `/$attachments/0` that reads it in pages.
    pub fn max_result_bytes(mut self, bytes: usize) -> Self {
        self.dispatcher = Arc::unwrap_or_clone(self.dispatcher).max_result_bytes(bytes).into();
        self
    }

    /// Sets how many attachments one message or one result may have, and their bytes in all. The default is 20 and 20
    /// MiB.
    ///
    /// A message with more is refused, and is not stored. If a result has more, the model is told what was left out.
    pub fn max_attachments(mut self, count: usize, bytes: usize) -> Self {
        self.dispatcher = Arc::unwrap_or_clone(self.dispatcher).max_attachments(count, bytes).into();
        self
    }

    /// Sends the model what `shorten` makes of the conversation, such as its
    /// [`last_turns`](Conversation::last_turns). The transcript stays whole.
    ///
    /// Unlike a [`context_limit`](Self::context_limit), it asks no model, and leaves no summary and no list of writes.
    /// The closure gets the conversation after any compaction, and the context limit applies to what it returns.
    pub fn shorten(mut self, shorten: impl Fn(&Conversation) -> Conversation + Send + Sync + 'static) -> Self {
        self.shorten = Some(Shorten(Arc::new(shorten)));
        self
    }

    /// Sets how long a request for approval, and any approval of it, is valid. The default is 24 hours.
    pub fn approvals_expire_after(mut self, expiry: Duration) -> Self {
        self.approval_expiry = expiry;
        self
    }

    /// Sets how long after a process has died another process may resume its stored conversations.
    ///
    /// A run renews its lease three times in that span. The default is 15 seconds, and the value is clamped to
    /// between 100 ms and a day.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = lease.clamp(Duration::from_millis(100), Duration::from_secs(24 * 3600));
        self
    }

    /// Prepares a run that answers `message`. Await it, or first give it settings of its own.
    pub fn run(&self, message: impl Into<UserMessage>) -> Run {
        Run::new(self.clone(), Some(message.into()))
    }

    /// Prepares a run that continues a stopped `conversation` without a new message.
    ///
    /// Results are kept, and a conversation that already has its answer gives that answer. A call without a result is
    /// not run, since another process may hold a copy: it gets `OUTCOME_UNKNOWN` if it is a write that had started, and
    /// `NOT_RUN` otherwise. To have such calls run, keep the conversation [in a store](Self::conversation).
    pub fn resume(&self, conversation: Conversation) -> Run {
        Run::new(self.clone(), None).continuing(conversation)
    }

    /// Returns a handle on the conversation that `caller` has in `store` under `name`.
    ///
    /// This does no I/O. The conversation is created by its first message.
    pub fn conversation(
        &self,
        store: &impl ConversationStore,
        caller: impl Into<Caller>,
        name: impl Into<Arc<str>>,
    ) -> Chat {
        Chat::new(self.clone(), Stored::new(store, ConversationId::new(caller, name)))
    }

    /// Prepares to resume this agent's [interrupted](ConversationStore::interrupted) conversations. Await it.
    pub fn recover<S: ConversationStore>(&self, store: &S) -> Recovery<S> {
        Recovery::new(self.clone(), store.clone())
    }

    /// Stops the stored runs of this agent and its clones so that another process can resume them, and waits for that.
    ///
    /// A write that has started is finished and recorded. Reads and model requests are dropped, to be made again. A
    /// sub-agent starts no more writes, and is asked to say what is left of its task. Each run ends in
    /// [`Stop::Interrupted`]. So does any later run, though its message is still stored.
    pub async fn shutdown(&self) {
        self.shutdown.signal.cancel();
        self.shutdown.stored_runs.close();
        self.shutdown.stored_runs.wait().await;
    }
}
