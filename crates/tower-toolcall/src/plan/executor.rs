use std::{
    collections::VecDeque,
    task::{Context, Poll},
};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use tower::Service;

use super::{CheckedPlan, Outcome, Status, StepOutcome};
use crate::{Call, CallContext, Error, ErrorKind, Reply, ResponseFuture};

/// Runs a [`CheckedPlan`], each step through its function's own layers. It is always ready.
///
/// Reads run together. Writes run one at a time, and none starts after a step has failed.
#[derive(Clone, Copy, Debug)]
pub struct Executor {
    concurrency: usize,
}

impl Executor {
    /// Runs up to 16 steps at a time.
    pub fn new() -> Self {
        Self { concurrency: 16 }
    }

    /// Sets how many steps of one plan may run at a time. It is at least 1.
    pub fn concurrency(mut self, steps: usize) -> Self {
        self.concurrency = steps.max(1);
        self
    }

    async fn run(self, plan: CheckedPlan, context: CallContext) -> Outcome {
        let steps = plan.steps();
        let (mut writes, mut ready): (VecDeque<_>, VecDeque<_>) =
            (0..steps.len()).partition(|at| steps[*at].is_write());
        ready.extend(writes.pop_front());
        let mut results: Vec<Option<Result<Reply, Error>>> = vec![None; steps.len()];
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < self.concurrency
                && let Some(at) = ready.pop_front()
            {
                let call = context.child(steps[at].arguments.clone()).with_id(steps[at].id());
                running.push(steps[at].tool.send(call).map(move |result| (at, result)));
            }
            let Some((at, result)) = running.next().await else { break };
            if result.is_err() {
                writes.clear();
                ready.retain(|at| !steps[*at].is_write());
            } else if steps[at].is_write() {
                ready.extend(writes.pop_front());
            }
            results[at] = Some(result);
        }
        let steps = steps.iter().zip(results).map(|(step, result)| {
            let status = result
                .as_ref()
                .map_or(Status::NotRun, |result| if result.is_ok() { Status::Done } else { Status::Failed });
            let result = result.unwrap_or_else(|| {
                Err(Error::new(ErrorKind::NotRun, "This did not run, as another call failed first."))
            });
            StepOutcome {
                id: step.id.clone(),
                function: step.function().name().into(),
                status,
                envelope: result.into(),
            }
        });
        Outcome { steps: steps.collect() }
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
        ResponseFuture::new(async move { Ok(Reply::new(executor.run(plan, context.begin_run()?).await)) })
    }
}
