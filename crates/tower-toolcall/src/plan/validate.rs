use std::task::{Context, Poll};

use tower::{BoxError, Layer, Service};

use super::{
    CheckedPlan, Plan, Proposal, RuleError, Rules,
    check::check,
    functions::Functions,
    rules::{Refusal, Rulebook},
};
use crate::{
    Call, CallContext, Catalogue, Error, ErrorKind, Problem, Reply, ResponseFuture, Tools, kit::WhenReady,
    util::or_panic,
};

/// A layer that checks a whole [`Plan`], and passes it on as a [`CheckedPlan`] only if it has no problem.
///
/// Put it around an [`Executor`](super::Executor), or use [`check`](Self::check) to check a plan without running it.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::plan::{Plan, Step, ValidatePlanLayer};
/// use tower_toolcall::{Call, ProblemKind, Tools};
///
/// # #[tokio::main] async fn main() {
/// let plan = Plan::new([Step::new("pay", "no_such_function", json!({}))]);
/// let refusal = ValidatePlanLayer::new(Tools::new()).check(Call::new(plan)).await.unwrap_err();
/// assert_eq!(refusal.problems()[0].kind(), Some(ProblemKind::UnknownFunction));
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ValidatePlanLayer {
    pub(super) functions: Functions,
    pub(super) rules: Rulebook,
    step_limit: usize,
    pub(super) is_guarded: bool,
}

impl ValidatePlanLayer {
    /// Checks plans against the functions in `tools`. For a [`Catalogue`], use `from`.
    pub fn new(tools: Tools) -> Self {
        Self::of(Functions::Fixed { registry: tools.clone(), offered: tools })
    }

    fn of(functions: Functions) -> Self {
        Self { functions, rules: Rulebook::default(), step_limit: 128, is_guarded: false }
    }

    pub(super) fn over(&self, functions: Functions) -> Self {
        Self { functions, rules: self.rules.clone(), ..*self }
    }

    /// Adds rules that each plan must pass. Rules that were added before still apply.
    ///
    /// # Panics
    ///
    /// If a rule names a function that is not registered, or [asks](Rules::ask) one that is not read-only.
    #[track_caller]
    pub fn rules(self, rules: Rules) -> Self {
        or_panic(self.try_rules(rules))
    }

    /// Adds rules like [`rules`](Self::rules), but returns an error in place of the panic.
    ///
    /// # Errors
    ///
    /// If a rule names a function that is not registered, or [asks](Rules::ask) one that is not read-only.
    pub fn try_rules(mut self, rules: Rules) -> Result<Self, RuleError> {
        rules.check_names(&self.functions.registry())?;
        self.rules.add(rules);
        Ok(self)
    }

    /// Sets how many steps a plan may have. A longer one is refused before any other check. The default is 128.
    pub fn step_limit(mut self, steps: usize) -> Self {
        self.step_limit = steps;
        self
    }

    /// Lets a [sink](crate::Tool::is_sink) run only with a person's approval if a reference gives it untrusted text,
    /// apart from the arguments that [take such text](crate::Tool::takes_untrusted).
    ///
    /// This is for plans whose author has read none. [`Agent::guard_untrusted`](crate::Agent::guard_untrusted) also
    /// keeps track of what the model has read, and so does [`dispatch_in`](super::Dispatcher::dispatch_in).
    pub fn guard_untrusted(mut self) -> Self {
        self.is_guarded = true;
        self
    }

    /// Checks a plan's functions, arguments and references, but not its rules or approvals.
    ///
    /// The result tells which steps are untrusted, and which the guard will hold for a person.
    ///
    /// ```
    /// use tower_toolcall::plan::{Plan, ValidatePlanLayer};
    /// use tower_toolcall::{Call, Error, Tools};
    ///
    /// fn needs_a_person(tools: Tools, plan: Plan) -> Result<bool, Error> {
    ///     let proposal = ValidatePlanLayer::new(tools).guard_untrusted().preview(&Call::new(plan))?;
    ///     Ok(proposal.new_steps().iter().any(|step| step.why_held().is_some()))
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// `INVALID_PLAN`, with the [problems](Error::problems) that were found.
    pub fn preview(&self, call: &Call<Plan>) -> Result<Proposal, Error> {
        let (count, limit) = (call.input().steps.len(), self.step_limit);
        if count > limit {
            return Err(invalid(vec![Problem::new(format!("{count} steps are more than the limit of {limit}"))]));
        }
        let (registry, offered) = self.functions.both();
        // A step that was edited, or has waited by itself, has values for its references, and a problem may quote them.
        let has_untrusted_values = call.input().setting.history.decided.iter().any(|asked| !asked.untrusted.is_empty());
        check(call.input(), call, &offered, &registry, self.is_guarded)
            .map_err(|problems| if has_untrusted_values { invalid(problems).untrusted() } else { invalid(problems) })
    }

    /// Checks a plan against its functions, the rules and the approvals that it needs, and runs none of it.
    ///
    /// # Errors
    ///
    /// `INVALID_PLAN` with the [problems](Error::problems) that were found, or `APPROVAL_REQUIRED` if the plan lacks
    /// only a person's approval.
    pub async fn check(&self, call: Call<Plan>) -> Result<CheckedPlan, Error> {
        self.pass(&call).await.map_err(|error| call.pass_on(error.not_started()))
    }

    async fn pass(&self, call: &Call<Plan>) -> Result<CheckedPlan, Error> {
        let mut proposal = self.preview(call)?;
        let mut verdict = self.judge(&proposal, call).await;
        if verdict.as_ref().is_err_and(|refusal| !refusal.holds_for_repeats)
            && let Some(marked) = proposal.with_repeats_marked(call).await
        {
            let rest = marked.without_repeats();
            verdict = if rest.new_steps().is_empty() { Ok(Vec::new()) } else { self.judge(&rest, call).await };
            proposal = marked;
        }
        Ok(CheckedPlan { proposal, rules: self.rules.clone(), notes: verdict.map_err(|refusal| refusal.error)? })
    }

    /// Gives the notes of lenient rules, if the plan passes the rules and has its approvals.
    async fn judge(&self, proposal: &Proposal, context: &CallContext) -> Result<Vec<Problem>, Refusal> {
        let passed = self.rules.judge(proposal, context).await.map_err(|refusal| {
            if proposal.shows_untrusted_values() {
                Refusal { error: refusal.error.untrusted(), ..refusal }
            } else {
                refusal
            }
        })?;
        proposal
            .ensure_approved(&passed.marks, context)
            .await
            .map_err(|error| Refusal { error, holds_for_repeats: false })?;
        Ok(passed.notes)
    }
}

impl From<Catalogue> for ValidatePlanLayer {
    /// Checks each plan against the snapshot of that moment, whose functions then run it.
    fn from(catalogue: Catalogue) -> Self {
        Self::of(Functions::Live { registry: catalogue, offered: None })
    }
}

fn invalid(problems: Vec<Problem>) -> Error {
    Error::from(ErrorKind::InvalidPlan).with_problems(problems)
}

impl<S> Layer<S> for ValidatePlanLayer {
    type Service = ValidatePlan<S>;

    fn layer(&self, inner: S) -> ValidatePlan<S> {
        ValidatePlan { inner, checks: self.clone() }
    }
}

/// The service that [`ValidatePlanLayer`] makes. It passes on only a plan that has no problem, and is always ready.
#[derive(Clone, Debug)]
pub struct ValidatePlan<S> {
    inner: S,
    checks: ValidatePlanLayer,
}

inner_accessors!(ValidatePlan<S>);

impl<S, U> Service<Call<Plan>> for ValidatePlan<S>
where
    S: Service<Call<CheckedPlan>, Response = Reply<U>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
{
    type Response = Reply<U>;
    type Error = Error;
    type Future = ResponseFuture<U>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<Plan>) -> Self::Future {
        let Self { inner, checks } = self.clone();
        ResponseFuture::new(async move {
            let context = call.context().clone();
            context.ensure_may_start()?;
            let checked = checks.check(call).await?;
            WhenReady::new(inner, Call::from_parts(checked, context.clone()))
                .await
                .map_err(|error| context.pass_on(error))
        })
    }
}
