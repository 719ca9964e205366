//! Finds out what became of a write that gave no outcome, from its function's idempotency layer and reconcile hook.

use std::time::Duration;

use super::{Exit, Session};
use crate::{
    Arguments, Call, Envelope, Error, ErrorKind, Tool,
    agent::Stop,
    conversation::{Entry, Progress, WriteStarted},
    plan::{CallRecord, StoredStep, ToolResult},
    util::Timestamp,
    write::WriteState,
};

/// How often the record of a write that may still be running is looked at.
const RECORD_INTERVAL: Duration = Duration::from_secs(10);

/// What a function's layers know of a write.
enum Finding {
    Ended(Envelope, WriteState),
    /// They have a record of it, which has no outcome yet.
    Open,
    Nothing,
}

impl Session {
    /// Ends a write that has started, and whose process will not say what became of it.
    pub(super) async fn recover(&mut self, progress: &Progress, write: &WriteStarted) -> Result<(), Exit> {
        let finding = match self.unless_halted(self.wait_for_finding(write)).await {
            Err(_) if self.cancel.is_cancelled() => Finding::Nothing,
            finding => finding?,
        };
        let unknown = || Err(ErrorKind::OutcomeUnknown.into()).into();
        let result = match finding {
            Finding::Ended(envelope, state) => self.result_of_write(write, envelope, state, None),
            _ if write.is_idempotent => self.result_of_write(write, unknown(), WriteState::Repeatable, None),
            _ => {
                // Its process may only have been paused, and may have started it just before its lease ended.
                let may_run_until = Timestamp::now().after(Duration::from_millis(write.timeout_ms));
                self.result_of_write(write, unknown(), WriteState::Unknown, Some(may_run_until))
            }
        };
        self.append(progress.ending(&write.origin, result)).await
    }

    /// Asks about each write in doubt that `steps` may repeat. If one is settled by that, the step is chosen anew.
    pub(super) async fn reconcile(&self, steps: &[StoredStep]) -> Result<(), Exit> {
        let in_doubt: Vec<_> = self.journal.read(|state| {
            let doubts = state.history().doubts().iter();
            let ended = doubts.filter(|doubt| doubt.job.is_none() && doubt.may_run_until <= Timestamp::now());
            ended.filter_map(|doubt| Some((state.start_of(&doubt.id)?.clone(), doubt.asked_as.clone()))).collect()
        });
        for (write, asked_as) in &in_doubt {
            if !steps.iter().any(|step| self.may_repeat(step, write, asked_as.as_ref())) {
                continue;
            }
            let Finding::Ended(envelope, state) = self.unless_halted(self.find(write)).await? else { continue };
            // A repeat that a person approved may have been refused because this write had taken effect.
            if state == WriteState::Refused {
                continue;
            }
            let result = self.result_of_write(write, envelope, state, None);
            let settling = self
                .journal
                .append(|state| state.late_outcome(&write.id, &result).map_or_else(Vec::new, Entry::with_notice));
            settling.await.map_err(Stop::NotSaved)?;
            if let Some(parent) = &self.parent {
                parent.end_write(&write.id, &result).await;
            }
            return Err(Exit::Again);
        }
        Ok(())
    }

    /// A reference may stand for anything. `asked_as` has the model's own arguments, if a person edited them.
    fn may_repeat(&self, step: &StoredStep, write: &WriteStarted, asked_as: Option<&Arguments>) -> bool {
        self.keeper_of(write).is_some_and(|tool| {
            let is_called = |called: &Tool| called.definition().name() == tool.definition().name();
            let is_same = |earlier: &Arguments| {
                tool.key_of(Arguments::from_text(&step.arguments)) == tool.key_of(earlier.clone())
            };
            self.offer.visible().resolve(&step.function).is_ok_and(is_called)
                && (step.arguments.contains("$from") || asked_as.into_iter().chain([&write.arguments]).any(is_same))
        })
    }

    async fn wait_for_finding(&self, write: &WriteStarted) -> Finding {
        // The layer takes the write for running, and asks no hook, until its own lease and the timeout have passed.
        let ends_by = write.may_run_until.after(Duration::from_millis(write.timeout_ms));
        loop {
            let is_last = ends_by <= Timestamp::now();
            let finding = self.find(write).await;
            // Its own process may have answered meanwhile.
            let is_overtaken = self.journal.progress().revision != self.revision;
            let may_wait = !(is_last || is_overtaken || self.base.is_past_deadline()) && self.journal.store().is_some();
            if !(matches!(finding, Finding::Open) && may_wait) {
                return finding;
            }
            tokio::time::sleep(ends_by.since(Timestamp::now()).min(RECORD_INTERVAL)).await;
        }
    }

    /// Sends the call again, in a way that cannot start it.
    async fn find(&self, write: &WriteStarted) -> Finding {
        let Some(tool) = self.keeper_of(write) else { return Finding::Nothing };
        let call =
            write.idempotency_key.iter().fold(self.base.child(write.arguments.clone()), Call::with_idempotency_key);
        let call = write.approved_by.iter().fold(call, Call::with_approval).only_to_replay();
        if !tool.has_record(call.clone()).await {
            return Finding::Nothing;
        }
        let context = call.context().clone();
        match (tool.send(call).await, context.write_state()) {
            (Ok(reply), _) => Finding::Ended(Ok(reply).into(), WriteState::Written),
            (Err(error), _) if error.is_open_ended() => Finding::Open,
            (Err(error), state @ (WriteState::Written | WriteState::Refused)) => {
                Finding::Ended(Err(context.carry_mark_of(error)).into(), state)
            }
            _ if context.is_earlier_write_ruled_out() => {
                let error = Error::new(ErrorKind::NotRun, "A check found that this call did not take effect.");
                Finding::Ended(Err(error).into(), WriteState::Unwritten)
            }
            _ => Finding::Nothing,
        }
    }

    /// The function of `write`, if that keeps records.
    fn keeper_of(&self, write: &WriteStarted) -> Option<&Tool> {
        self.offer.visible().get(write.key.function()).filter(|tool| !tool.records().is_empty())
    }

    fn result_of_write(
        &self,
        write: &WriteStarted,
        envelope: Envelope,
        state: WriteState,
        not_before: Option<Timestamp>,
    ) -> ToolResult {
        let record = CallRecord::new(write.key.clone(), write.arguments.clone(), &envelope, state);
        let record = CallRecord {
            write: Some(write.id.clone()),
            not_before,
            untrusted_from: write.untrusted_from.clone(),
            ..record
        };
        let result = ToolResult::of(&write.call, write.key.function(), envelope);
        result.with_record(record).cut_to(self.result_limits())
    }
}
