mod rule;

use serde::de::DeserializeOwned;

pub(crate) use self::rule::BoxRule;
pub use self::rule::{Rule, Verdict};
use super::{CheckedStep, Proposal};
use crate::{CallContext, Error, Problem, Tools};

/// The rules that a plan, or the calls of a turn, must pass before any of it runs.
///
/// A closure may be sync or async.
///
/// ```
/// use tower_toolcall::{Error, plan::Rules};
///
/// #[derive(serde::Deserialize)]
/// struct Refund {
///     cents: u64,
/// }
///
/// let rules = Rules::new().max_steps(8).arguments("refund", |refund: Refund, context| {
///     if refund.cents > 5000 && context.caller().is_none() {
///         return Err(Error::rejected("a guest may be refunded at most 5000 cents"));
///     }
///     Ok(())
/// });
/// ```
#[derive(Clone, Debug, Default)]
pub struct Rules {
    of_plan: Vec<BoxRule<Proposal>>,
    of_step: Vec<BoxRule<CheckedStep>>,
    /// The functions that the rules name, so that a misspelt one cannot silently never apply.
    named: Vec<String>,
}

impl Rules {
    /// No rules.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a rule on the whole plan.
    pub fn rule(mut self, rule: impl Rule<Proposal>) -> Self {
        self.of_plan.push(BoxRule::new(rule));
        self
    }

    /// Adds a closure as a rule on the whole plan.
    pub fn plan<V: Verdict<M>, M>(mut self, rule: impl Fn(Proposal, CallContext) -> V + Send + Sync + 'static) -> Self {
        self.of_plan.push(BoxRule::from_fn(rule));
        self
    }

    /// Adds a closure as a rule on each step.
    pub fn step<V: Verdict<M>, M>(
        mut self,
        rule: impl Fn(CheckedStep, CallContext) -> V + Send + Sync + 'static,
    ) -> Self {
        self.of_step.push(BoxRule::from_fn(rule));
        self
    }

    /// Adds a closure as a rule on the arguments of each step that calls `function`.
    pub fn arguments<A: DeserializeOwned, V: Verdict<M>, M>(
        mut self,
        function: &str,
        rule: impl Fn(A, CallContext) -> V + Send + Sync + 'static,
    ) -> Self {
        let function = self.name(function);
        self.step(move |step, context| {
            let verdict =
                (step.function().name() == function).then(|| step.arguments().map(|given| rule(given, context)));
            async move {
                match verdict {
                    Some(verdict) => Verdict::into_future(verdict?).await,
                    None => Ok(()),
                }
            }
        })
    }

    /// Allows at most `max` steps.
    pub fn max_steps(self, max: usize) -> Self {
        self.plan(move |plan, _| match plan.steps().len() {
            count if count > max => Err(Error::rejected(format!("{count} calls are more than the {max} allowed"))),
            _ => Ok(()),
        })
    }

    fn name(&mut self, function: &str) -> String {
        self.named.push(function.to_owned());
        function.to_owned()
    }

    #[track_caller]
    pub(super) fn assert_names_exist(&self, tools: &Tools) {
        if let Some(name) = self.named.iter().find(|name| tools.get(name).is_none()) {
            panic!("a rule names the function {name:?}, which is not registered: use its full name, one of {tools:?}");
        }
    }

    pub(super) async fn problems(&self, proposal: &Proposal, context: &CallContext) -> Vec<Problem> {
        let mut problems = Vec::new();
        for rule in &self.of_plan {
            problems.extend(rule.problems(proposal, context).await);
        }
        for step in proposal.steps() {
            for rule in &self.of_step {
                problems
                    .extend(rule.problems(step, context).await.into_iter().map(|problem| problem.in_step(step.id())));
            }
        }
        problems
    }
}
