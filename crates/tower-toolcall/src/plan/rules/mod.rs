mod book;
mod names;
mod rule;
mod stock;

use std::time::Duration;

use serde::de::DeserializeOwned;

pub(super) use self::book::Refusal;
pub(crate) use self::{book::Rulebook, rule::BoxRule};
pub use self::{
    names::RuleError,
    rule::{Rule, Verdict},
};
use super::{CheckedStep, Proposal};
use crate::CallContext;

/// The rules that a plan, or the calls of a turn, must pass before any of it runs.
///
/// A closure may be sync or async. Sets of rules add up, and each keeps its own settings.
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
#[must_use]
pub struct Rules {
    of_plan: Vec<BoxRule<Proposal>>,
    of_step: Vec<BoxRule<CheckedStep>>,
    reviews: Vec<BoxRule<Proposal>>,
    /// The functions that the rules name, so that a misspelt one cannot silently never apply.
    named: Vec<String>,
    /// The functions that the rules call.
    called: Vec<String>,
    /// The functions that may be named before they are registered.
    expected: Vec<String>,
    scope: Scope,
    is_lenient: bool,
    asks_before_repeating: bool,
    timeout: Option<Duration>,
}

impl Rules {
    /// Creates an empty set of rules.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a type that implements [`Rule`] as a rule on the whole plan.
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
    ///
    /// A step that takes values from other steps is checked again once it has them.
    pub fn step<V: Verdict<M>, M>(
        mut self,
        rule: impl Fn(CheckedStep, CallContext) -> V + Send + Sync + 'static,
    ) -> Self {
        self.of_step.push(BoxRule::from_fn(rule));
        self
    }

    /// Adds a closure as a rule on the arguments of each step that calls `function`.
    ///
    /// If `A` needs a value that is still a reference, the rule is asked once that value is known. So give `A` only the
    /// fields that the rule uses: `serde_json::Value` needs them all.
    pub fn arguments<A: DeserializeOwned, V: Verdict<M>, M>(
        mut self,
        function: &str,
        rule: impl Fn(A, CallContext) -> V + Send + Sync + 'static,
    ) -> Self {
        let function = self.name(function);
        self.step(move |step, context| {
            let verdict = (step.calls(&function)).then(|| step.arguments().map(|given| rule(given, context)));
            async move {
                match verdict {
                    Some(verdict) => Verdict::into_future(verdict?).await,
                    None => Ok(()),
                }
            }
        })
    }

    /// Adds a costly rule, such as a [`Reviewer`](crate::agent::Reviewer), that is asked only when
    /// all others have passed.
    pub fn review(mut self, rule: impl Rule<Proposal>) -> Self {
        self.reviews.push(BoxRule::new(rule));
        self
    }

    /// Makes these rules count over the whole conversation, and not over one run.
    ///
    /// ```
    /// use tower_toolcall::{Agent, plan::Rules};
    ///
    /// fn limited(agent: Agent) -> Agent {
    ///     agent.rules(Rules::new().max_steps(8)).rules(Rules::new().max_calls("refund", 2).per_conversation())
    /// }
    /// ```
    pub fn per_conversation(mut self) -> Self {
        self.scope = Scope::Conversation;
        self
    }

    /// Lets the plan run even if these rules refuse it, and reports what they found as [notes](super::Outcome::notes).
    ///
    /// It relaxes no other check. A plan with an unknown function or a cycle is still refused, and an approval is still
    /// needed.
    pub fn lenient(mut self) -> Self {
        self.is_lenient = true;
        self
    }

    /// Sets how long one rule may take before it refuses. The default is 30 seconds, and 10 minutes for a review.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    fn name(&mut self, function: &str) -> String {
        self.named.push(function.to_owned());
        function.to_owned()
    }
}

/// How far back a rule counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Scope {
    #[default]
    Run,
    Conversation,
}
