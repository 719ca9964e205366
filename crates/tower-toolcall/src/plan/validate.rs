use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::{BoxError, Layer, Service};

use super::{CheckedPlan, Plan, Rules, check::check};
use crate::{Call, Error, ErrorKind, Problem, Reply, ResponseFuture, Tools, util::WhenReady};

/// Applies [`ValidatePlan`], which turns a [`Plan`] into the [`CheckedPlan`] that an
/// [`Executor`](super::Executor) takes.
#[derive(Clone, Debug)]
pub struct ValidatePlanLayer {
    pub(super) registry: Tools,
    /// The part of the registry that a plan may use.
    pub(super) tools: Tools,
    pub(super) rules: Arc<Rules>,
    step_limit: usize,
}

impl ValidatePlanLayer {
    /// Checks plans against the functions in `tools`.
    pub fn new(tools: Tools) -> Self {
        Self { registry: tools.clone(), tools, rules: Arc::default(), step_limit: 128 }
    }

    /// Sets the rules.
    ///
    /// # Panics
    ///
    /// If a rule names a function that is not registered.
    #[track_caller]
    pub fn rules(mut self, rules: Rules) -> Self {
        rules.assert_names_exist(&self.registry);
        self.rules = Arc::new(rules);
        self
    }

    /// Sets the size above which a plan is refused unread. The default is 128 steps.
    pub fn step_limit(mut self, steps: usize) -> Self {
        self.step_limit = steps;
        self
    }

    /// Checks a plan and runs none of it. The error is `INVALID_PLAN` with every problem or, if all
    /// that it lacks is a person's approval, `APPROVAL_REQUIRED`.
    pub async fn check(&self, call: Call<Plan>) -> Result<CheckedPlan, Error> {
        let invalid = |problems: Vec<Problem>| Error::from(ErrorKind::InvalidPlan).indefinite().with_problems(problems);
        let (count, limit) = (call.input().steps.len(), self.step_limit);
        if count > limit {
            return Err(invalid(vec![Problem::new(format!("{count} steps are more than the limit of {limit}"))]));
        }
        let proposal = check(call.input(), &self.tools.visible_to(&call), &self.registry).map_err(invalid)?;
        let passed = self.rules.judge(&proposal, &call).await.map_err(invalid)?;
        proposal.ensure_approved(&passed.marks, &call)?;
        Ok(CheckedPlan { proposal, rules: self.rules.clone(), notes: passed.notes })
    }
}

impl<S> Layer<S> for ValidatePlanLayer {
    type Service = ValidatePlan<S>;

    fn layer(&self, inner: S) -> ValidatePlan<S> {
        ValidatePlan { inner, checks: self.clone() }
    }
}

/// Calls the inner service only with a plan that has passed. It is always ready.
#[derive(Clone, Debug)]
pub struct ValidatePlan<S> {
    inner: S,
    checks: ValidatePlanLayer,
}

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
            context.ensure_unwritten()?;
            let checked = checks.check(call).await?;
            WhenReady::new(inner, Call::from_parts(checked, context)).await
        })
    }
}
