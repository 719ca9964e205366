use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};

use crate::{
    CallContext, Error, ErrorKind, Problem, ProblemKind,
    util::{Limit, Timed},
};

/// A check of something that a model proposed: a plan or a typed answer.
///
/// To refuse, return [`Error::rejected`] with what would be right; add
/// [problems](Error::with_problems) to name several. To ask a person, return
/// [`Error::needs_approval`]. A rule that fails in any other way, or
/// panics, refuses too.
///
/// ```
/// use tower_toolcall::plan::{Proposal, Rule, Rules};
/// use tower_toolcall::{CallContext, Effect, Error};
///
/// struct OneWrite;
///
/// impl Rule<Proposal> for OneWrite {
///     async fn check(&self, plan: &Proposal, _: &CallContext) -> Result<(), Error> {
///         match plan.steps().iter().filter(|step| step.function().effect() != Effect::ReadOnly).count() {
///             0 | 1 => Ok(()),
///             _ => Err(Error::rejected("make at most one change")),
///         }
///     }
/// }
///
/// let rules = Rules::new().rule(OneWrite);
/// ```
pub trait Rule<T>: Send + Sync + 'static {
    /// Checks `subject` on behalf of the call that `context` belongs to.
    ///
    /// # Errors
    ///
    /// Any error refuses `subject`, except that [`Error::needs_approval`] holds a plan for a person.
    fn check(&self, subject: &T, context: &CallContext) -> impl Future<Output = Result<(), Error>> + Send;
}

/// What a closure that is a rule returns: `Result<(), Error>`, or a future of that.
pub trait Verdict<Marker>: Send + 'static {
    #[doc(hidden)]
    fn into_future(self) -> impl Future<Output = Result<(), Error>> + Send;
}

impl Verdict<()> for Result<(), Error> {
    async fn into_future(self) -> Result<(), Error> {
        self
    }
}

impl<F: Future<Output = Result<(), Error>> + Send + 'static> Verdict<((),)> for F {
    fn into_future(self) -> impl Future<Output = Result<(), Error>> + Send {
        self
    }
}

type Check<T> = dyn Fn(T, CallContext) -> BoxFuture<'static, Result<(), Error>> + Send + Sync;

/// A rule whose type is erased.
pub(crate) struct BoxRule<T>(Arc<Check<T>>);

impl<T: Clone + Send + Sync + 'static> BoxRule<T> {
    pub(crate) fn new(rule: impl Rule<T>) -> Self {
        let rule = Arc::new(rule);
        Self(Arc::new(move |subject, context| {
            let rule = rule.clone();
            Box::pin(async move { rule.check(&subject, &context).await })
        }))
    }

    pub(crate) fn from_fn<V: Verdict<M>, M>(rule: impl Fn(T, CallContext) -> V + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |subject, context| {
            let verdict = rule(subject, context);
            Box::pin(async move { Verdict::into_future(verdict).await })
        }))
    }

    /// Checks `subject`, for at most `wait`. A panic is an error like any other.
    pub(crate) async fn check(&self, subject: &T, context: &CallContext, wait: Duration) -> Result<(), Error> {
        let verdict = AssertUnwindSafe(async { self.0(subject.clone(), context.clone()).await }).catch_unwind();
        match Timed::new(verdict, Limit { wait, deadline: context.deadline() }).await {
            // Only the error's words are passed on, so its mark goes to the call.
            Some(Ok(verdict)) => verdict.map_err(|error| context.carry_mark_of(error)),
            Some(Err(panic)) => Err(Error::from_panic(panic)),
            None => Err(ErrorKind::Timeout.into()),
        }
    }

    /// What `rules` hold against `subject`. None means that it passed.
    pub(crate) async fn problems(rules: &[Self], subject: &T, context: &CallContext, wait: Duration) -> Vec<Problem> {
        let mut problems = Vec::new();
        for rule in rules {
            problems.extend(rule.check(subject, context, wait).await.err().into_iter().flat_map(as_problems));
        }
        problems
    }
}

pub(super) fn as_problems(error: Error) -> impl Iterator<Item = Problem> {
    let problems = match (error.kind(), error.problems()) {
        (ErrorKind::Rejected | ErrorKind::Denied | ErrorKind::ApprovalRequired, []) => {
            vec![Problem::new(error.message())]
        }
        (_, []) => {
            tracing::warn!(code = error.kind().code(), "a rule failed, which refuses what it was checking");
            tracing::trace!(target: crate::telemetry::DETAILS, ?error, "why the rule failed");
            vec![Problem::new(format!("a rule could not be checked, so this is not approved: {}", error.message()))]
        }
        (_, problems) => problems.to_vec(),
    };
    let kind = if error.kind() == ErrorKind::ApprovalRequired { ProblemKind::NeedsApproval } else { ProblemKind::Rule };
    problems.into_iter().map(move |problem| problem.of_kind(kind))
}

impl<T> Clone for BoxRule<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

opaque_debug!(BoxRule<T>);
