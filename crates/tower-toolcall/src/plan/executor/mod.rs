mod late;
mod schedule;
mod step;

use std::task::{Context, Poll};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use tower::Service;
use tracing::Instrument;

pub(crate) use self::schedule::not_run;
use self::{schedule::Schedule, step::ReadyStep};
use super::{CheckedPlan, Outcome, Watch, budget::Budget};
use crate::{Call, CallContext, Error, Reply, ResponseFuture};

/// Runs a [`CheckedPlan`], each step through its function's own layers. It is always ready.
///
/// A step starts as soon as its inputs are ready. Writes run one at a time, in the order listed unless a
/// reference or an `after` says otherwise. A failure skips the steps that depend on it, and every write that has not
/// started. Under the [guard](super::ValidatePlanLayer::guard_untrusted), a write also waits for every read that does
/// not wait for it, wherever that is listed.
///
/// ```
/// use tower::ServiceBuilder;
/// use tower_toolcall::{Tools, plan::{Executor, ValidatePlan, ValidatePlanLayer}};
///
/// let executor = Executor::new().concurrency(4).max_data_bytes(8 << 20);
/// let checks = ValidatePlanLayer::new(Tools::new());
/// let plans: ValidatePlan<Executor> = ServiceBuilder::new().layer(checks).service(executor);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Executor {
    concurrency: usize,
    max_data_bytes: usize,
    allows_degraded_writes: bool,
}

impl Executor {
    /// Creates an executor that runs up to 16 steps at a time.
    pub fn new() -> Self {
        Self { concurrency: 16, max_data_bytes: Budget::DEFAULT_BYTES, allows_degraded_writes: false }
    }

    /// Sets how many steps of one plan may run at a time. It is at least 1.
    pub fn concurrency(mut self, steps: usize) -> Self {
        self.concurrency = steps.max(1);
        self
    }

    /// Sets how much memory the results of one plan may take, with the arguments that are made from them. The
    /// default is 64 MiB.
    ///
    /// Once that is reached, the steps that have not started are `NOT_RUN`. Those that have keep their results.
    pub fn max_data_bytes(mut self, bytes: usize) -> Self {
        self.max_data_bytes = bytes;
        self
    }

    /// Lets a write run on stale or fallback input. By default it is `NOT_RUN`.
    pub fn allow_degraded_writes(mut self) -> Self {
        self.allows_degraded_writes = true;
        self
    }

    async fn run(self, plan: CheckedPlan, context: CallContext, watch: &Watch) -> Outcome {
        let mut schedule = Schedule::new(&plan.proposal);
        let (mut running, mut notes) = (FuturesUnordered::new(), plan.notes.clone());
        let mut budget = Budget::new(self.max_data_bytes);
        loop {
            while running.len() < self.concurrency
                && let Some(at) = schedule.next_ready()
            {
                let ready =
                    ReadyStep::prepare(&plan.steps()[at], at, &schedule, &mut budget, self.allows_degraded_writes);
                let set_aside = ready.set_aside;
                running.push(
                    ready
                        .run(&plan, &context, watch, schedule.first_failure())
                        .map(move |ended| (at, set_aside, ended)),
                );
            }
            let Some((at, set_aside, (outcome, noted))) = running.next().await else { break };
            budget.add_result(&outcome.envelope, set_aside);
            // A rule that did not have to wait for the step's inputs has been heard already.
            notes.extend(noted.into_iter().filter(|note| !plan.notes.contains(note)));
            schedule.finish(at, outcome);
        }
        Outcome { steps: schedule.into_outcomes(), notes }
    }
}

impl Default for Executor {
    fn default() -> Self {
        Self::new()
    }
}

impl Service<Call<CheckedPlan>> for Executor {
    type Response = Reply<Outcome>;
    type Error = Error;
    type Future = ResponseFuture<Outcome>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<CheckedPlan>) -> Self::Future {
        let (executor, (plan, context)) = (*self, call.into_parts());
        ResponseFuture::new(async move {
            let attempt = context.begin_attempt()?;
            let Some(watch) = plan.proposal.sound.setting.watch.clone() else {
                return Ok(Reply::new(executor.run(plan, attempt, &Watch::default()).await));
            };
            if !watch.begin(plan.steps()) {
                return Err(context.pass_on(Error::internal("a layer ran one turn twice").not_started()));
            }
            if watch.recorder.is_none() {
                return Ok(Reply::new(executor.run(plan, attempt, &watch).await));
            }
            // A layer may drop this future, and a write that has started must still be recorded when it ends.
            let _cancel_on_drop = watch.cancel.clone().drop_guard();
            let task = tokio::spawn(async move { executor.run(plan, attempt, &watch).await }.in_current_span());
            task.await.map(Reply::new).map_err(|error| context.pass_on(Error::internal(error)))
        })
    }
}
