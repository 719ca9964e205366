//! Gives a true result to each call that will not run.

use super::{Exit, Session};
use crate::{
    Arguments, CallKey, Effect, Envelope, Error, ErrorKind,
    agent::{Stop, planner::words},
    conversation::{Batch, Closing, Entry, Origin, Pending, PlanEnded, Progress, Standing, still_waits},
    plan::{Approval, CallRecord, Status, StoredStep, ToolResult, cancelled, not_run},
    util::Timestamp,
    write::WriteState,
};

impl Session {
    /// Ends the open turn or plan without running any more of it.
    pub(super) async fn wind_up(&mut self, why: Closing) -> Result<(), Exit> {
        loop {
            let progress = self.look();
            match (progress.unended_writes().next(), progress.open_batch()) {
                (Some(write), _) => self.recover(&progress, write).await?,
                (None, Some(batch)) => self.append(self.closing(&progress, batch, why, |_| false)).await?,
                (None, None) => return Ok(()),
            }
        }
    }

    /// Ends a run that its own caller has cancelled. An approval goes back to the approver, or a later run would use it.
    pub(super) async fn stop_for_cancellation(&mut self) -> Result<(), Exit> {
        let (progress, now) = (self.look(), Timestamp::now());
        if self.is_overtaken(&progress) {
            return Err(Stop::Cancelled.into());
        }
        let is_approved =
            |pending: &&Pending| pending.write.is_none() && matches!(pending.standing(now), Standing::Approved);
        let ask_again =
            |pending: &Pending| Entry::ApprovalAsked(Approval { decision: None, ..pending.approval.clone() });
        self.append(progress.approvals.iter().filter(is_approved).map(ask_again).collect()).await?;
        self.wind_up(Closing::Cancelled).await?;
        Err(Stop::Cancelled.into())
    }

    /// Tells the model why a call that had waited does not run.
    pub(super) async fn refuse(&mut self, progress: &Progress, pending: &Pending, error: Error) -> Result<(), Exit> {
        let result = ToolResult::of(&pending.approval.id, &pending.approval.function, Err(error).into())
            .cut_to(self.result_limits());
        self.append(progress.ending(&Origin::Approval(pending.request.id.clone()), result)).await
    }

    pub(super) async fn close(&mut self, progress: &Progress, batch: &Batch, why: Closing) -> Result<(), Exit> {
        if !(batch.is_plan
            && matches!(why, Closing::Interrupted | Closing::Failed)
            && self.planning(progress).is_some())
        {
            return self.append(self.closing(progress, batch, why, |_| false)).await;
        }
        // The plan has run as far as it will, so the rules on results have their say.
        let results = self.unrun_steps(progress, batch, why, |_| false);
        self.append(results.into_iter().flat_map(|result| progress.ending(&Origin::Batch, result)).collect()).await?;
        self.conclude_now(batch, Vec::new()).await
    }

    /// The entries that end `batch`. A step that `waits` is told so, beside those that wait already.
    pub(super) fn closing(
        &self,
        progress: &Progress,
        batch: &Batch,
        why: Closing,
        waits: impl Fn(&str) -> bool,
    ) -> Vec<Entry> {
        let results = self.unrun_steps(progress, batch, why, waits);
        let all: Vec<_> = batch.results().map(|(_, result)| result).chain(&results).collect();
        let told = batch.is_plan.then(|| words::stopped(&all, why));
        let ended = told.map(|told| {
            let counts = matches!(why, Closing::Denied | Closing::Joined);
            [Entry::Feedback(told), Entry::PlanEnded(PlanEnded { unmet: None, counts })]
        });
        results
            .into_iter()
            .flat_map(|result| progress.ending(&Origin::Batch, result))
            .chain(ended.into_iter().flatten())
            .collect()
    }

    fn unrun_steps(
        &self,
        progress: &Progress,
        batch: &Batch,
        why: Closing,
        waits: impl Fn(&str) -> bool,
    ) -> Vec<ToolResult> {
        let is_denied = batch.is_plan && progress.is_batch_denied(Timestamp::now());
        let may_go_on_waiting = !is_denied && matches!(why, Closing::Superseded | Closing::Cancelled | Closing::Joined);
        let unrun = |step: &StoredStep| {
            let pending = progress.pending(&Origin::Batch, &step.id);
            let error = match pending.map(|pending| pending.standing(Timestamp::now())) {
                _ if waits(&step.id) => return self.result(step, still_waits()),
                Some(Standing::Refused(error)) => error,
                Some(_) if may_go_on_waiting && pending.is_some_and(|pending| pending.request.stands_alone) => {
                    return self.result(step, still_waits());
                }
                _ if !batch.is_tracked && !self.is_read(step) => {
                    return self.result(step, ErrorKind::OutcomeUnknown.into());
                }
                _ => reason(batch, why),
            };
            if batch.is_plan { self.skipped(step, error) } else { self.result(step, error) }
        };
        self.steps_to_run(batch).into_iter().map(unrun).collect()
    }

    /// The steps that have no result, without those that a plan lists again though they are done.
    pub(super) fn steps_to_run<'b>(&self, batch: &'b Batch) -> Vec<&'b StoredStep> {
        self.journal.read(|state| {
            let history = state.history_for(&Origin::Batch);
            batch.open_steps().filter(|step| !batch.is_plan || history.done(&step.id).is_none()).collect()
        })
    }

    pub(super) fn is_read(&self, step: &StoredStep) -> bool {
        self.agent
            .dispatcher
            .registry()
            .resolve(&step.function)
            .is_ok_and(|tool| tool.definition().effect() == Effect::ReadOnly)
    }

    pub(super) fn result(&self, step: &StoredStep, error: Error) -> ToolResult {
        ToolResult::of(&step.id, &step.function, Err(error).into()).cut_to(self.result_limits())
    }

    /// A step of a plan is on record even if it never ran, so that a rule on results sees it.
    pub(super) fn skipped(&self, step: &StoredStep, error: Error) -> ToolResult {
        let registry = self.agent.dispatcher.registry();
        let Ok(tool) = registry.resolve(&step.function) else {
            return self.result(step, error);
        };
        let (name, envelope) = (tool.definition().name(), Envelope::from(Err(error)));
        let arguments = Arguments::from(serde_json::from_str::<serde_json::Value>(&step.arguments).unwrap_or_default());
        let record = CallRecord::new(CallKey::new(name, &arguments), arguments, &envelope, WriteState::Unwritten);
        ToolResult::of(&step.id, name, envelope)
            .with_record(CallRecord { status: Status::NotRun, was_called: false, ..record })
            .cut_to(self.result_limits())
    }
}

fn reason(batch: &Batch, why: Closing) -> Error {
    let message = match why {
        Closing::Cancelled => return cancelled(),
        Closing::Failed => return not_run(batch.first_failure().unwrap_or_default()),
        Closing::Superseded => {
            "This call did not run, as the user has written since. Send it again only if it is still wanted."
        }
        Closing::Interrupted => "This call was interrupted, and did not run. Send it again if it is still needed.",
        Closing::Denied => "This call did not run, as a person did not approve another that was sent with it.",
        Closing::Joined => "This call did not run, as another that was sent with it waits for approval.",
        Closing::CallLimit => "This call did not run, as the run has reached its limit on calls.",
    };
    Error::new(ErrorKind::NotRun, message)
}

/// Why `step` of a turn that is taken up again does not run, if it does not.
pub(super) fn held_back(
    progress: &Progress,
    batch: &Batch,
    step: &StoredStep,
    is_read: impl Fn() -> bool,
) -> Option<Error> {
    let now = Timestamp::now();
    let is_any_denied = batch.results().any(|(_, result)| result.record.is_none()) || progress.is_batch_denied(now);
    match progress.pending(&Origin::Batch, &step.id).map(|pending| pending.standing(now)) {
        Some(Standing::Refused(error)) => Some(error),
        _ if batch.first_failure().is_some() && !is_read() => Some(reason(batch, Closing::Failed)),
        // It may have been meant to follow the one that was refused.
        None if is_any_denied && !is_read() => Some(reason(batch, Closing::Denied)),
        _ => None,
    }
}
