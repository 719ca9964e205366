pub(super) mod intent;
pub(super) mod model_step;
pub(super) mod words;

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::{BoxError, Layer, Service};

use super::{Agent, Answer, Chat, Loop, Recovery, Run};
use crate::{
    Call, CallContext, Caller, Error, Reply, ResponseFuture,
    conversation::ConversationStore,
    message::UserMessage,
    model::Conversation,
    plan::{BoxRule, Outcome, Verdict},
};

/// Asks a model for a whole plan of calls, checks and runs it, and then lets the model answer or plan again.
///
/// ```
/// use tower_toolcall::{Agent, Error, Planner, Tools, model::Model, plan::Rules};
///
/// async fn trip(model: impl Model, tools: Tools) -> Result<(), Error> {
///     let agent = Agent::new(model, tools).rules(Rules::new().max_steps(12));
///     let answer = Planner::new(agent).run("Book Oslo for May, and tell me the forecast.").await?;
///     println!("{answer}");
///     Ok(())
/// }
/// ```
///
/// It has its agent's model, functions, rules, limits and layers. That agent takes over, call by call, when
/// the model answers without a plan or cannot write a valid one, but never after a write.
///
/// If the agent is [guarded](Agent::guard_untrusted), it never takes over, and the model that plans is not shown
/// untrusted results. It passes them on by reference, or has them read by the built-in step `ask_model`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Planner(Agent);

#[derive(Clone)]
pub(super) struct Planning {
    pub(super) attempts: usize,
    pub(super) max_plans: usize,
    pub(super) needs_plan: bool,
    pub(super) is_simple: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    pub(super) result_rules: Vec<BoxRule<Arc<Outcome>>>,
}

impl Planning {
    /// The agent cannot check results, so handing over would be a way around the rules on them.
    pub(super) fn may_hand_over(&self) -> bool {
        !self.needs_plan && self.result_rules.is_empty()
    }
}

impl Default for Planning {
    fn default() -> Self {
        Self { attempts: 3, max_plans: 3, needs_plan: false, is_simple: Arc::new(|_| false), result_rules: Vec::new() }
    }
}

opaque_debug!(Planning);

impl Planner {
    /// Creates a planner with the model, functions, rules, limits and layers of `agent`.
    pub fn new(agent: Agent) -> Self {
        Self(Agent { planning: Some(Arc::default()), ..agent })
    }

    /// Sets how many attempts the model has at each valid plan. The default is 3, and it is at least 1.
    pub fn attempts(mut self, attempts: usize) -> Self {
        self.planning().attempts = attempts;
        self
    }

    /// Sets how many plans one run may execute before it ends in [`Stop::PlanLimit`](super::Stop::PlanLimit).
    ///
    /// The default is 3.
    pub fn max_plans(mut self, plans: usize) -> Self {
        self.planning().max_plans = plans;
        self
    }

    /// Hands a request straight to the agent if `is_simple` says so.
    ///
    /// It has no effect with [`plans_only`](Self::plans_only), [`check_results`](Self::check_results) or a guard.
    pub fn simple_when(mut self, is_simple: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.planning().is_simple = Arc::new(is_simple);
        self
    }

    /// Fails with [`Stop::Invalid`](super::Stop::Invalid) when the model gives no valid plan,
    /// instead of letting the agent take over.
    pub fn plans_only(mut self) -> Self {
        self.planning().needs_plan = true;
        self
    }

    /// Adds a closure, sync or async, as a rule on the outcome of each plan.
    ///
    /// If the rule refuses, the model is told why and plans again. If the model answers while the problem stands, or
    /// the plans run out, the run ends in [`Stop::Unmet`](super::Stop::Unmet). With such a rule, the agent never takes
    /// over.
    pub fn check_results<V: Verdict<M>, M>(
        mut self,
        rule: impl Fn(Arc<Outcome>, CallContext) -> V + Send + Sync + 'static,
    ) -> Self {
        self.planning().result_rules.push(BoxRule::from_fn(rule));
        self
    }

    /// Wraps each run in a layer, as [`Agent::layer`] does.
    pub fn layer<L>(self, layer: L) -> Self
    where
        L: Layer<Loop>,
        L::Service: Service<Call<Conversation>, Response = Reply<Answer>> + Clone + Send + Sync + 'static,
        <L::Service as Service<Call<Conversation>>>::Error: Into<BoxError>,
        <L::Service as Service<Call<Conversation>>>::Future: Send,
    {
        Self(self.0.layer(layer))
    }

    /// Prepares a run towards `goal`. Await it, or first give it settings of its own.
    pub fn run(&self, goal: impl Into<UserMessage>) -> Run {
        self.0.run(goal)
    }

    /// Prepares a run that continues a stopped `conversation`, as [`Agent::resume`] does.
    ///
    /// If a plan was interrupted, the model is told what became of each step.
    pub fn resume(&self, conversation: Conversation) -> Run {
        self.0.resume(conversation)
    }

    /// Returns a handle on a stored conversation, as [`Agent::conversation`] does.
    ///
    /// A run that a planner began is resumed only by a planner.
    pub fn conversation(
        &self,
        store: &impl ConversationStore,
        caller: impl Into<Caller>,
        name: impl Into<Arc<str>>,
    ) -> Chat {
        self.0.conversation(store, caller, name)
    }

    /// Prepares to resume this planner's interrupted conversations, as [`Agent::recover`] does.
    pub fn recover<S: ConversationStore>(&self, store: &S) -> Recovery<S> {
        self.0.recover(store)
    }

    /// Stops its stored runs, and those of its agent, as [`Agent::shutdown`] does.
    pub async fn shutdown(&self) {
        self.0.shutdown().await;
    }

    fn planning(&mut self) -> &mut Planning {
        Arc::make_mut(self.0.planning.get_or_insert_default())
    }
}

impl Service<Call<Conversation>> for Planner {
    type Response = Reply<Answer>;
    type Error = Error;
    type Future = ResponseFuture<Answer>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<Conversation>) -> Self::Future {
        self.0.call(call)
    }
}
