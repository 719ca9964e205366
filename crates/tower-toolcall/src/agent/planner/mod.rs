mod intent;
mod parts;
mod rounds;
mod words;

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::Service;

use super::{Agent, Answer, ClaimOnce, Paused, Run};
use crate::{
    Call, CallContext, Error, Reply, ResponseFuture,
    model::Conversation,
    plan::{BoxRule, Outcome, Verdict},
};

/// Asks a model for whole plans: it plans, checks, executes, then answers or plans again.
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
/// It has its agent's model, functions, rules and limits. That agent takes over, call by call, when
/// the model answers without a plan or cannot write a valid one, but never after a write.
#[derive(Clone, Debug)]
pub struct Planner {
    agent: Agent,
    planning: Arc<Planning>,
}

#[derive(Clone)]
pub(super) struct Planning {
    tries: usize,
    max_plans: usize,
    needs_plan: bool,
    is_simple: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    result_rules: Vec<BoxRule<Arc<Outcome>>>,
}

impl Planning {
    /// The agent cannot check results, so handing over would be a way around the rules on them.
    fn may_hand_over(&self) -> bool {
        !self.needs_plan && self.result_rules.is_empty()
    }
}

opaque_debug!(Planning);

impl Planner {
    /// A planner with 3 tries at each valid plan, and 3 plans in a run.
    pub fn new(agent: Agent) -> Self {
        let planning = Planning {
            tries: 3,
            max_plans: 3,
            needs_plan: false,
            is_simple: Arc::new(|_| false),
            result_rules: Vec::new(),
        };
        Self { agent, planning: Arc::new(planning) }
    }

    /// Sets how many tries the model has at a valid plan.
    pub fn tries(mut self, tries: usize) -> Self {
        Arc::make_mut(&mut self.planning).tries = tries;
        self
    }

    /// Sets how many plans one run may execute.
    pub fn max_plans(mut self, plans: usize) -> Self {
        Arc::make_mut(&mut self.planning).max_plans = plans;
        self
    }

    /// Hands a request straight to the agent if `is_simple` says so.
    ///
    /// It has no effect with [`plans_only`](Self::plans_only) or [`check_results`](Self::check_results).
    pub fn simple_when(mut self, is_simple: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.planning).is_simple = Arc::new(is_simple);
        self
    }

    /// Fails with [`Stop::Invalid`](super::Stop::Invalid) when the model gives no valid plan,
    /// instead of letting the agent take over.
    pub fn plans_only(mut self) -> Self {
        Arc::make_mut(&mut self.planning).needs_plan = true;
        self
    }

    /// Adds a closure, sync or async, as a rule on what each plan came to.
    ///
    /// The model is told what it finds, and plans again. The run does not end well while a problem stands.
    /// With such a rule, the agent never takes over.
    pub fn check_results<V: Verdict<M>, M>(
        mut self,
        rule: impl Fn(Arc<Outcome>, CallContext) -> V + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.planning).result_rules.push(BoxRule::from_fn(rule));
        self
    }

    /// Like [`Agent::proceed`], for a run of this planner.
    pub fn proceed(&self, paused: Paused, store: impl ClaimOnce) -> Run {
        Run::new(self.agent.clone(), Some(self.planning.clone()), None).taking_up(paused, store)
    }

    /// Prepares a run towards `goal`. Await it, or first set what is particular to it.
    pub fn run(&self, goal: impl Into<String>) -> Run {
        Run::new(self.agent.clone(), Some(self.planning.clone()), Some(goal.into()))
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
        Run::new(self.agent.clone(), Some(self.planning.clone()), None).serve(call)
    }
}
