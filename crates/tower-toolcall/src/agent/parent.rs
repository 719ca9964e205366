//! How a run inside another, such as a sub-agent's or a reviewer's, is accounted for in the outer one.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Stop, budget::Budgets, session::Calls};
use crate::{
    Error, ErrorKind,
    conversation::{Entry, Journal, Origin, Spent, WriteStarted},
    plan::{CheckedStep, History, ToolResult},
};

/// A run, as the calls beneath it find it among their extensions.
#[derive(Clone)]
pub(super) struct Parent {
    pub(super) journal: Arc<Journal>,
    pub(super) budgets: Budgets,
    pub(super) outer: Option<Arc<Parent>>,
    /// The turn or plan that the inner run was started from, if it was from one.
    pub(super) calls: Option<Arc<Calls>>,
}

impl Parent {
    pub(super) fn history(&self) -> History {
        self.journal.read(|state| state.history_for(&Origin::SubAgent))
    }

    pub(super) fn ensure_budgets_left(&self) -> Result<(), Stop> {
        self.lineage().into_iter().try_for_each(|run| run.budgets.ensure_left(&run.journal.progress()))
    }

    pub(super) async fn spend(&self, spent: &Spent) {
        if spent.usage.total() == 0 {
            return;
        }
        for run in self.lineage() {
            // If this cannot be stored, neither can that run's next entry, which stops it.
            let _ = run.journal.append(|_| vec![Entry::Spent(spent.clone())]).await;
        }
    }

    /// Records a write before it starts, unless this run or one further out holds it back.
    pub(super) fn start_write<'a>(
        &'a self,
        write: &'a WriteStarted,
        step: &'a CheckedStep,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let mut refusal = None;
            let stored = self.journal.append(|state| {
                refusal = self.calls.as_ref().and_then(|calls| calls.refusal_beneath(state)).or_else(|| {
                    state
                        .history()
                        .repeat_by(step)
                        .filter(|_| write.approved_by.is_none())
                        .map(|repeat| repeat.refusal())
                });
                let nested = WriteStarted { origin: Origin::SubAgent, ..write.without_reads() };
                Vec::from_iter(refusal.is_none().then(|| Entry::WriteStarted(nested.into())))
            });
            stored.await.map_err(|error| {
                Error::new(ErrorKind::NotRun, "This call did not run, as it could not be recorded.").with_source(error)
            })?;
            match (refusal, &self.outer) {
                (Some(refusal), _) => Err(refusal),
                (None, Some(outer)) => outer.start_write(write, step).await,
                (None, None) => Ok(()),
            }
        })
    }

    /// Records the outcome of a write in each run that has its start.
    pub(super) async fn end_write(&self, write: &str, result: &ToolResult) {
        for run in self.lineage() {
            // Without this entry the write stays in doubt there, which is safe.
            let _ = run.journal.append(|state| Vec::from_iter(state.late_outcome(write, result))).await;
        }
    }

    /// Each run's conversation, with the interruptions that it had had when it made its call.
    pub(super) fn as_seen(&self) -> Vec<(Arc<Journal>, u64)> {
        self.lineage()
            .into_iter()
            .filter_map(|run| Some((run.journal.clone(), run.calls.as_ref()?.interruptions)))
            .collect()
    }

    fn lineage(&self) -> Vec<&Self> {
        std::iter::successors(Some(self), |run| run.outer.as_deref()).collect()
    }
}
