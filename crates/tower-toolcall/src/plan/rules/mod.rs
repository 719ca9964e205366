mod rule;
mod stock;

use std::{error::Error as _, time::Duration};

use serde::de::DeserializeOwned;

pub(crate) use self::rule::BoxRule;
use self::rule::as_problems;
pub use self::rule::{Rule, Verdict};
use super::{CheckedStep, Proposal, approval::is_mark, known::StillAReference};
use crate::{CallContext, Effect, Error, ErrorKind, Problem, Tools};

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
    reviews: Vec<BoxRule<Proposal>>,
    /// The functions that the rules name, so that a misspelt one cannot silently never apply.
    named: Vec<String>,
    /// The functions that the rules call.
    called: Vec<String>,
    is_lenient: bool,
    asks_before_repeating: bool,
    timeout: Option<Duration>,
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

    /// Turns what these rules find into notes, and lets the plan run. A plan that is not sound,
    /// with an unknown function or a cycle, is still refused, and an approval is still needed.
    pub fn lenient(mut self) -> Self {
        self.is_lenient = true;
        self
    }

    /// Sets how long one rule may take before it refuses. The default is 30 seconds, and 10 minutes for a review.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.of_plan.is_empty() && self.of_step.is_empty() && self.reviews.is_empty()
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
        let writes =
            |name: &&String| tools.get(name).is_some_and(|tool| tool.definition().effect() != Effect::ReadOnly);
        if let Some(name) = self.called.iter().find(writes) {
            panic!("a rule calls {name:?}, which is not read-only: nothing may be written before a plan has passed");
        }
    }

    /// Checks a plan against every rule.
    pub(super) async fn judge(&self, proposal: &Proposal, context: &CallContext) -> Result<Passed, Refusal> {
        let mut found = Findings::default();
        for rule in &self.of_plan {
            found.add(rule.check(proposal, context, self.wait()).await, None);
        }
        for step in proposal.new_steps() {
            self.judge_step(proposal, step, context, &mut found).await;
        }
        if found.problems.iter().all(is_mark) {
            for rule in &self.reviews {
                found.add(rule.check(proposal, context, self.timeout.unwrap_or(Duration::from_secs(600))).await, None);
            }
        }
        self.weigh(found)
    }

    /// The same for a step whose references have just been resolved.
    pub(super) async fn judge_known_step(
        &self,
        proposal: &Proposal,
        step: &CheckedStep,
        context: &CallContext,
    ) -> Result<Passed, Refusal> {
        let mut found = Findings::default();
        self.judge_step(proposal, step, context, &mut found).await;
        self.weigh(found)
    }

    pub(crate) fn wait(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(30))
    }

    async fn judge_step(&self, proposal: &Proposal, step: &CheckedStep, context: &CallContext, found: &mut Findings) {
        if self.asks_before_repeating && proposal.0.history.is_unsettled(step) {
            found.add(Err(Error::needs_approval("the call is a repeat")), Some(step));
        }
        for rule in &self.of_step {
            let verdict = rule.check(step, context, self.wait()).await;
            // An approval is of exact arguments, so a step that has none yet is marked when it has.
            let waits = verdict.as_ref().is_err_and(|error| {
                (step.template.is_some() && error.source().is_some_and(|source| source.is::<StillAReference>()))
                    || (!step.is_known() && error.kind() == ErrorKind::ApprovalRequired)
            });
            if !waits {
                found.add(verdict, Some(step));
            }
        }
    }

    fn weigh(&self, Findings { problems, hold_for_repeats }: Findings) -> Result<Passed, Refusal> {
        let (marks, problems): (Vec<_>, Vec<_>) = problems.into_iter().partition(is_mark);
        if !problems.is_empty() && !self.is_lenient {
            let error = Error::from(ErrorKind::InvalidPlan).with_problems(problems);
            return Err(Refusal { error, holds_for_repeats: hold_for_repeats });
        }
        // The results of a turn have no place for notes.
        if !problems.is_empty() {
            tracing::info!(notes = problems.len(), "a lenient rule let this pass");
            tracing::trace!(target: crate::telemetry::DETAILS, notes = ?problems, "what the lenient rules found");
        }
        Ok(Passed { notes: problems, marks })
    }
}

#[derive(Default)]
struct Findings {
    problems: Vec<Problem>,
    hold_for_repeats: bool,
}

impl Findings {
    fn add(&mut self, verdict: Result<(), Error>, step: Option<&CheckedStep>) {
        let Err(error) = verdict else { return };
        // A rule that failed may be the one on access.
        self.hold_for_repeats |= !matches!(error.kind(), ErrorKind::Rejected | ErrorKind::ApprovalRequired);
        self.problems.extend(
            as_problems(error).map(|problem| step.iter().fold(problem, |problem, step| problem.in_step(step.id()))),
        );
    }
}

/// Why something may not run.
pub(super) struct Refusal {
    pub(super) error: Error,
    /// The caller may not have even the first outcome of a write that is repeated.
    pub(super) holds_for_repeats: bool,
}

/// What the rules had to say of something that they did not refuse.
#[derive(Default)]
pub(super) struct Passed {
    pub(super) notes: Vec<Problem>,
    /// What needs a person, however lenient the rules.
    pub(super) marks: Vec<Problem>,
}
