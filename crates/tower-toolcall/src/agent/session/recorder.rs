//! Adds the start of each write and the end of each call to the conversation, as they happen.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::{Session, consent::Uninterrupted};
use crate::{
    Call, Effect, Error, ErrorKind,
    agent::{Shutdown, parent::Parent},
    conversation::{Entry, Journal, Origin, Progress, Standing, State, WriteStarted},
    plan::{
        CallRecord, CheckedStep, Recorded, Recorder, ResultLimits, Status, StepOutcome, Terms, ToolResult, cancelled,
    },
    util::{Timestamp, lock, random_id},
};

/// The recorder of one turn, one plan, or one call that had waited.
pub(in crate::agent) struct Calls {
    journal: Arc<Journal>,
    parent: Option<Arc<Parent>>,
    origin: Origin,
    /// What the conversation had got to when the calls were checked.
    batch: Option<u64>,
    interventions: u64,
    pub(in crate::agent) interruptions: u64,
    /// Ends the calls that have not started to write.
    pub(super) cancel: CancellationToken,
    run_cancel: CancellationToken,
    halt: CancellationToken,
    shutdown: Shutdown,
    lease: Duration,
    result_limits: ResultLimits,
    /// The id of each step's write.
    writes: Mutex<HashMap<String, String>>,
    /// Another process has recorded one of the steps first, so what this one got for it must decide nothing.
    is_outrun: AtomicBool,
    pub(super) failure: OnceLock<Error>,
}

impl Calls {
    pub(super) fn new(session: &Session, progress: &Progress, origin: Origin) -> Self {
        Self {
            journal: session.journal.clone(),
            parent: session.parent.clone(),
            origin,
            batch: progress.batch.as_ref().map(|batch| batch.serial),
            interventions: progress.interventions,
            interruptions: progress.interruptions,
            cancel: session.halt.child_token(),
            run_cancel: session.cancel.clone(),
            halt: session.halt.clone(),
            shutdown: session.agent.shutdown.clone(),
            lease: session.agent.lease,
            result_limits: session.result_limits(),
            writes: Mutex::default(),
            is_outrun: AtomicBool::new(false),
            failure: OnceLock::new(),
        }
    }

    /// Whether the steps that did not run were stopped by nothing but their own checks and failures.
    pub(super) fn is_undisturbed(&self, progress: &Progress) -> bool {
        !self.is_out_of_date(progress) && !self.is_left_to_others() && self.failure.get().is_none()
    }

    /// Why a sub-agent of one of the calls may not start a write, if it may not.
    pub(in crate::agent) fn refusal_beneath(&self, state: &State) -> Option<Error> {
        let why = if self.interruptions != state.progress().interruptions {
            "the user has written or cancelled since this task was given"
        } else if !self.are_wanted(state) {
            "nobody is waiting for this task any more"
        } else if self.journal.store().is_some() && self.shutdown.signal.is_cancelled() {
            "this process is shutting down. End the task now, and say what is left to do"
        } else {
            return None;
        };
        Some(Error::new(ErrorKind::NotRun, format!("This call did not run, as {why}.")))
    }

    /// A call that has its result is not, as the model may since have had the same thing done in another way. A job is
    /// the exception: the model knows that it goes on.
    fn are_wanted(&self, state: &State) -> bool {
        let (progress, writes) = (state.progress(), self.writes());
        let is_job = |write: &String| state.history().doubt(write).is_some_and(|doubt| doubt.job.is_some());
        let is_open = match &self.origin {
            Origin::Batch if writes.is_empty() => progress.open_batch().map(|batch| batch.serial) == self.batch,
            origin if writes.is_empty() => progress.pending(origin, "").is_some(),
            _ => progress.unended_writes().any(|running| writes.get(&running.call) == Some(&running.id)),
        };
        writes.values().any(is_job) || is_open
    }

    /// Records the steps that have ended for good. `is_final` says whether those that never started have, too.
    ///
    /// Says whether any of them was news to the conversation.
    pub(super) async fn record(&self, steps: &[StepOutcome], is_final: bool) -> Result<bool, Error> {
        let mut results = HashMap::new();
        let recorded = self.journal.append(|state| {
            let is_final = is_final && self.is_undisturbed(state.progress());
            let mut entries = Vec::new();
            for step in steps {
                let write = self.writes().get(step.id()).cloned();
                // A read that was dropped so that another process can go on is made again there.
                let is_dropped = self.is_left_to_others()
                    && step.envelope().result().is_err_and(|error| error.kind() == ErrorKind::NotRun);
                let has_ended = is_final || step.status() == Status::Done || (step.was_called && !is_dropped);
                let is_open = self.write_of(state, step.id()).is_some_and(|started| match started {
                    Some(started) => Some(&started) == write.as_ref(),
                    None => has_ended,
                });
                if is_open {
                    entries.extend(state.progress().ending(&self.origin, self.result_of(step, write.clone())));
                } else if let Some(write) = &write {
                    entries.extend(
                        state
                            .late_outcome(write, &self.result_of(step, Some(write.clone())))
                            .into_iter()
                            .flat_map(Entry::with_notice),
                    );
                }
                results.extend(write.filter(|_| self.parent.is_some()).map(|write| (write, step)));
            }
            entries
        });
        let recorded = recorded.await;
        if let Some(parent) = &self.parent {
            for (write, step) in results {
                parent.end_write(&write, &self.result_of(step, Some(write.clone()))).await;
            }
        }
        recorded
    }

    pub(super) fn is_unstarted(&self, step: &str) -> bool {
        self.journal.read(|state| self.write_of(state, step) == Some(None))
    }

    /// For a step that has no result, the id of its write if that has started.
    fn write_of(&self, state: &State, step: &str) -> Option<Option<String>> {
        let progress = state.progress();
        let write = match &self.origin {
            Origin::Batch => progress
                .batch
                .as_ref()
                .filter(|batch| Some(batch.serial) == self.batch && batch.lacks_result(step))?
                .write_of(step),
            origin => progress.pending(origin, step)?.write.as_ref(),
        };
        Some(write.map(|write| write.id.clone()))
    }

    fn result_of(&self, step: &StepOutcome, write: Option<String>) -> ToolResult {
        let result = ToolResult::of(step.id(), step.function().name(), step.envelope().clone());
        result.with_record(CallRecord { write, ..step.record() }).cut_to(self.result_limits)
    }

    async fn start_write(&self, step: &CheckedStep, call: &Call) -> Result<(), Error> {
        let timeout = step.tool.binding().timeout;
        let write = Arc::new(WriteStarted {
            id: random_id(),
            call: step.id().into(),
            key: step.key(),
            arguments: step.arguments.clone(),
            approved_by: call.approved_by().map(str::to_owned),
            idempotency_key: call.idempotency_key().map(str::to_owned),
            origin: self.origin.clone(),
            is_idempotent: step.function().effect() == Effect::Idempotent,
            terms: Some(Terms::of(step)),
            untrusted_from: step.untrusted_from(),
            timeout_ms: u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX),
            may_run_until: Timestamp::now().after(self.lease).after(timeout),
        });
        // Noted first, as an append that seems to fail may have been stored.
        self.writes().insert(write.call.clone(), write.id.clone());
        let mut refusal = None;
        let started = self.journal.append(|state| {
            refusal = self.refusal_of(state, step.id());
            Vec::from_iter(refusal.is_none().then(|| Entry::WriteStarted(write.clone())))
        });
        if let Err(error) = started.await {
            self.fail(error);
            return Err(Error::new(ErrorKind::NotRun, "This call did not run, as it could not be recorded."));
        }
        match (refusal, &self.parent) {
            (Some(refusal), _) => {
                self.writes().remove(step.id());
                Err(refusal)
            }
            (None, Some(parent)) => parent.start_write(&write, step).await,
            (None, None) => Ok(()),
        }
    }

    /// Why the write of `step` may not start in this state. Only one process can find that it may.
    fn refusal_of(&self, state: &State, step: &str) -> Option<Error> {
        let progress = state.progress();
        if self.cancel.is_cancelled() || self.is_out_of_date(progress) {
            return Some(cancelled());
        }
        match (
            self.write_of(state, step),
            progress.pending(&self.origin, step).map(|pending| pending.standing(Timestamp::now())),
        ) {
            (Some(None), Some(Standing::Refused(error))) => Some(error),
            (Some(None), _) => None,
            _ => Some(Error::new(
                ErrorKind::NotRun,
                "This call did not run here, as it is not an open call of the conversation.",
            )),
        }
    }

    fn is_out_of_date(&self, progress: &Progress) -> bool {
        progress.interventions != self.interventions || self.is_outrun.load(SeqCst)
    }

    fn is_left_to_others(&self) -> bool {
        self.halt.is_cancelled() && !self.run_cancel.is_cancelled()
    }

    fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
        self.cancel.cancel();
    }

    fn writes(&self) -> MutexGuard<'_, HashMap<String, String>> {
        lock(&self.writes)
    }
}

impl Recorder for Calls {
    fn start<'a>(&'a self, step: &'a CheckedStep, call: &'a Call) -> BoxFuture<'a, Result<Recorded, Error>> {
        Box::pin(async {
            let running = self.journal.store().map(|_| self.shutdown.stored_runs.token());
            self.start_write(step, call).await?;
            let outer = self.parent.iter().flat_map(|parent| parent.as_seen());
            Ok(Recorded {
                consent: Uninterrupted::in_stores(outer.chain([(self.journal.clone(), self.interruptions)])),
                running,
            })
        })
    }

    fn end<'a>(&'a self, outcome: &'a StepOutcome) -> BoxFuture<'a, ()> {
        Box::pin(async {
            match self.record(std::slice::from_ref(outcome), false).await {
                Ok(true) => {}
                Ok(false) => self.is_outrun.store(true, SeqCst),
                Err(error) => self.fail(error),
            }
        })
    }

    fn is_handing_over(&self) -> bool {
        self.shutdown.signal.is_cancelled() && self.is_left_to_others()
    }
}
