//! Sees a write that has started through to its end.

use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::{CallContext, ledger::Attempt};
use crate::{
    Error, ErrorKind,
    util::{Limit, Timed, after},
};

impl CallContext {
    /// Gives a write's children its own timeout, as the caller's deadline would stop it half-way.
    pub(crate) fn for_at_most(mut self, timeout: Duration) -> Self {
        self.replace_deadline(after(Instant::now(), timeout));
        self
    }

    /// Runs `write` in a task of its own, which goes on when the caller leaves or the deadline passes.
    pub(crate) async fn finish_write<R: Send + 'static>(
        &self,
        attempt: Attempt,
        write: impl Future<Output = Result<R, Error>> + Send + 'static,
    ) -> Result<R, Error> {
        let trackers = self.bindings().map(|binding| &binding.running_writes);
        let trackers = trackers.chain(self.holds().map(|hold| &hold.running));
        let running: Vec<_> = trackers.map(TaskTracker::token).collect();
        let context = self.clone();
        let task = async move {
            let result = write.await.map_err(|error| attempt.fail(error));
            let function = context.function().map(|function| function.name());
            let error = result.as_ref().err().map(|error| error.kind().code());
            tracing::info!(function, id = ?context.id(), error, "write ended");
            drop(running);
            result
        };
        let deadline = self.deadline().filter(|_| self.hold().is_none_or(|hold| hold.deadline != self.deadline()));
        match Timed::new(tokio::spawn(task.in_current_span()), Limit::until(deadline)).await {
            Some(Ok(result)) => result,
            Some(Err(cancelled)) => Err(self.settle(Error::internal(cancelled))),
            None => Err(self.settle(ErrorKind::Timeout.into())),
        }
    }
}
