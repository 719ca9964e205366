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
//!
//! To wait for a person, or to go on after a crash, keep the conversation in a store: see [`Agent::conversation`].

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
    answer::{Answer, RunError, Stop},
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

/// Sends a model the manifest, runs the calls that it asks for, and goes on until it answers.
///
/// Clones are cheap. As a [`Service`](tower::Service) it takes a [`Conversation`], and [`RunError::find`] gives the
/// stop behind its error.
#[derive(Clone, Debug)]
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
    /// An agent for this model and these functions: [`Tools`](crate::Tools), a [`Catalogue`](crate::Catalogue), or a
    /// [`Dispatcher`] with settings of its own.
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

    /// Adds rules that the calls must pass, to those that it and its dispatcher have.
    ///
    /// # Panics
    ///
    /// If a rule names a function that is not registered.
    #[track_caller]
    pub fn rules(mut self, rules: Rules) -> Self {
        self.dispatcher = Arc::unwrap_or_clone(self.dispatcher).rules(rules).into();
        self
    }

    /// Like [`rules`](Self::rules), for rules that come from outside the program.
    pub fn try_rules(mut self, rules: Rules) -> Result<Self, RuleError> {
        self.dispatcher = Arc::unwrap_or_clone(self.dispatcher).try_rules(rules)?.into();
        Ok(self)
    }

    /// Keeps [untrusted text](crate::Tool::untrusted) from choosing a write, or what is sent out.
    ///
    /// A [sink](crate::Tool::is_sink) then runs only if such text could have chosen neither the call nor a guarded
    /// argument, or if a person approves those exact values. Once this agent's model has read any, every sink waits. A
    /// [`Planner`] made from the agent is never shown an untrusted result, so it asks far less often. Sub-agents inherit
    /// the guard.
    ///
    /// ```
    /// use tower_toolcall::{Agent, Planner, Tool, Tools, model::Model};
    ///
    /// fn assistant(model: impl Model, read_mail: Tool, pay: Tool) -> Planner {
    ///     Planner::new(Agent::new(model, Tools::new().tool(read_mail.untrusted()).tool(pay)).guard_untrusted())
    /// }
    /// ```
    #[must_use]
    pub fn guard_untrusted(mut self) -> Self {
        self.dispatcher = Arc::unwrap_or_clone(self.dispatcher).guard_untrusted().into();
        self
    }

    fn is_guarded_planner(&self) -> bool {
        self.planning.is_some() && self.dispatcher.is_guarded()
    }

    /// Gives the model a way to [find functions](crate::search) and call them, in place of all their definitions.
    #[must_use]
    pub fn search(mut self, search: Search) -> Self {
        self.search = Some(search);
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

    /// Stops a run from asking any model again once `budget` is used up. There is none by default.
    ///
    /// It replaces an earlier budget of the same unit and scope, and holds beside the others.
    #[must_use]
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
    /// fn tireless(model: impl Model, cheaper_model: impl Model, tools: Tools) -> Agent {
    ///     Agent::new(model, tools).context_limit(100_000).summarise_with(cheaper_model)
    /// }
    /// ```
    #[must_use]
    pub fn context_limit(mut self, tokens: u64) -> Self {
        self.compaction.limit = Some(tokens);
        // As JSON, that is about a quarter of the tokens.
        let bytes = usize::try_from(tokens / 2).unwrap_or(usize::MAX);
        Arc::make_mut(&mut self.dispatcher).result_limits.share_of_context = bytes;
        self
    }

    /// Has `model` write the summaries of a [long conversation](Self::context_limit), in place of the agent's own.
    #[must_use]
    pub fn summarise_with(mut self, model: impl Model) -> Self {
        self.compaction.summariser = Some(Route::new(model));
        self
    }

    /// Sets after how many turns in a row that only repeat earlier calls, with the same results, a
    /// run is stopped. The model is told one turn before. The default is 3.
    pub fn max_repeats(mut self, turns: usize) -> Self {
        self.limits.repeats = turns;
        self
    }

    /// Sets how much of a result the model is shown at once. The default is 32 KiB. It can read the rest from the
    /// transcript, which has all of it.
    pub fn max_result_bytes(mut self, bytes: usize) -> Self {
        self.dispatcher = Arc::unwrap_or_clone(self.dispatcher).max_result_bytes(bytes).into();
        self
    }

    /// Sets how many attachments one message or one result may have, and their bytes in all. The default is 20 and 20 MiB.
    ///
    /// A message with more is refused, and is not stored. Of a result, the model is told what was left out.
    #[must_use]
    pub fn max_attachments(mut self, count: usize, bytes: usize) -> Self {
        self.dispatcher = Arc::unwrap_or_clone(self.dispatcher).max_attachments(count, bytes).into();
        self
    }

    /// Sends the model what `shorten` makes of the conversation, such as its
    /// [`last_turns`](Conversation::last_turns). The transcript stays whole.
    ///
    /// Unlike a [`context_limit`](Self::context_limit), it asks no model, and leaves no summary and no list of writes.
    /// It is given the conversation as that has been compacted.
    pub fn shorten(mut self, shorten: impl Fn(&Conversation) -> Conversation + Send + Sync + 'static) -> Self {
        self.shorten = Some(Shorten(Arc::new(shorten)));
        self
    }

    /// Sets how long a request for approval, and any approval of it, is valid. The default is 24 hours.
    pub fn approvals_expire_after(mut self, expiry: Duration) -> Self {
        self.approval_expiry = expiry;
        self
    }

    /// Sets how long after a process has died another may take up its stored conversations.
    ///
    /// A run renews its lease three times in that span. The default is 15 seconds, and it is from 100 ms to a day.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = lease.clamp(Duration::from_millis(100), Duration::from_secs(24 * 3600));
        self
    }

    /// Prepares a run that starts with `message`. Await it, or first set what is particular to it.
    pub fn run(&self, message: impl Into<UserMessage>) -> Run {
        Run::new(self.clone(), Some(message.into()))
    }

    /// Prepares a run that takes up a stopped `conversation` with no new message.
    ///
    /// The results that it has are kept, and if it has its answer, that is the answer. A call that has no result is not
    /// run: it gets `OUTCOME_UNKNOWN` if it is a write that had started, and `NOT_RUN` otherwise. To have those run,
    /// keep the conversation [in a store](Self::conversation).
    pub fn resume(&self, conversation: Conversation) -> Run {
        Run::new(self.clone(), None).continuing(conversation)
    }

    /// The conversation of `caller` that is called `name` in `store`. It exists once it has a message.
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

    /// Stops the stored runs of this agent and its clones where another process can go on, and waits for that.
    ///
    /// A write that has started is finished and recorded. Reads and model requests are dropped, to be made again. Each
    /// run ends in [`Stop::Interrupted`], as does any later one, whose message is still stored.
    pub async fn shutdown(&self) {
        self.shutdown.signal.cancel();
        self.shutdown.stored_runs.close();
        self.shutdown.stored_runs.wait().await;
    }
}
