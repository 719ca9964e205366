use std::sync::Arc;

use super::{Approval, CheckedPlan, CheckedStep, Outcome, Plan, Status, StepOutcome, UnsettledWrite};
use crate::{Error, ErrorKind, background::job_settled_by, write::WriteState};

/// What a run has done so far. Clones are cheap.
///
/// With it, rules count over the whole run, so what is refused as one plan cannot pass in parts.
#[derive(Clone, Debug, Default)]
pub struct History {
    goal: Option<Arc<str>>,
    steps: Arc<Vec<StepOutcome>>,
    /// Writes from before this run whose outcome is unknown.
    unsettled: Arc<[UnsettledWrite]>,
    /// Where the steps of the plan that is running in parts begin.
    plan_start: Option<usize>,
    /// What people decided about the plan or turn that is being taken up again.
    approvals: Arc<[Approval]>,
}

impl History {
    /// The history of a run that has done nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says what the run is for, which a reviewing rule needs.
    pub fn with_goal(mut self, goal: impl Into<Arc<str>>) -> Self {
        self.goal = Some(goal.into());
        self
    }

    /// Adds what became of a plan.
    pub fn record(&mut self, outcome: &Outcome) {
        Arc::make_mut(&mut self.steps).extend(outcome.steps().iter().cloned());
    }

    /// Adds what has to be assumed of a plan whose outcome never came.
    pub(super) fn record_abandoned(&mut self, plan: &CheckedPlan) {
        let unknown = |step: &CheckedStep| StepOutcome {
            write_state: WriteState::Unknown,
            ..StepOutcome::unstarted(step.clone(), Status::Failed, ErrorKind::OutcomeUnknown.into())
        };
        Arc::make_mut(&mut self.steps).extend(plan.steps().iter().filter(|step| step.is_write()).map(unknown));
    }

    /// Every step of every plan that was accepted, oldest first.
    pub fn steps(&self) -> &[StepOutcome] {
        &self.steps
    }

    pub(crate) fn after_unsettled(self, writes: Vec<UnsettledWrite>) -> Self {
        Self { unsettled: writes.into(), ..self }
    }

    pub(crate) fn restore(&mut self, steps: Vec<StepOutcome>, approvals: Vec<Approval>) {
        (self.steps, self.approvals) = (Arc::new(steps), approvals.into());
    }

    pub(crate) fn approvals(&self) -> &[Approval] {
        &self.approvals
    }

    pub(crate) fn forget_approvals(&mut self) {
        self.approvals = Arc::default();
    }

    /// Says that the steps from `start` on belong to the plan that is running, so none stands in for another.
    pub(crate) fn set_plan_start(&mut self, start: Option<usize>) {
        self.plan_start = start;
    }

    /// What became of each step of a plan that ran in parts, of which `last` is the last.
    pub(crate) fn outcome_of(&self, plan: &Plan, last: Outcome) -> Outcome {
        let latest = |id: &str| self.steps.iter().rfind(|step| step.id() == id).cloned();
        Outcome { steps: plan.steps().iter().filter_map(|step| latest(step.id())).collect(), ..last }
    }

    /// Whether `step` repeats a write that may or may not have happened, or is still a job.
    pub(super) fn is_unsettled(&self, step: &CheckedStep) -> bool {
        if !step.is_known() {
            return false;
        }
        let has_ended = |error: &Error| {
            error.job_id().is_some_and(|job| self.steps.iter().any(|poll| job_settled_by(&poll.envelope) == Some(job)))
        };
        match self.same_calls(step, usize::MAX).find(|earlier| earlier.write_state.may_have_written()) {
            Some(earlier) => earlier.envelope.result().is_err_and(|error| error.is_open_ended() && !has_ended(error)),
            None => self.unsettled.iter().any(|write| write.is_repeated_by(&step.tool, &step.arguments)),
        }
    }

    pub(super) fn goal(&self) -> Option<&str> {
        self.goal.as_deref()
    }

    pub(crate) fn has_written(&self) -> bool {
        self.steps.iter().any(|step| step.write_state.may_have_written())
    }

    pub(super) fn done(&self) -> impl Iterator<Item = &StepOutcome> {
        self.steps.iter().filter(|step| step.status() == Status::Done)
    }

    /// The steps that rules have to count: those that are done, or may have taken effect.
    pub(super) fn counted(&self) -> impl Iterator<Item = &StepOutcome> {
        self.steps
            .iter()
            .filter(|step| !step.is_reused && (step.status() == Status::Done || step.write_state.may_have_written()))
    }

    /// The other calls that a limit on calls has to count: a function's "no" is an answer too.
    pub(super) fn turned_down(&self) -> impl Iterator<Item = &CheckedStep> {
        let is_final = |step: &StepOutcome| step.envelope.result().is_err_and(|error| !error.is_retryable());
        let calls =
            self.steps.iter().filter(|step| step.called_until.is_some() && !step.write_state.may_have_written());
        calls.filter(move |step| is_final(step)).map(|ended| &ended.step)
    }

    /// The error that the same call last ended in, if the wait that it asked for is not over.
    pub(super) fn wait_asked_of(&self, step: &CheckedStep) -> Option<Error> {
        let last = self.same_calls(step, usize::MAX).find(|earlier| earlier.called_until.is_some())?;
        let error = last.envelope.result().err()?;
        let left = error.retry_after()?.checked_sub(last.called_until?.elapsed()).filter(|left| !left.is_zero())?;
        Some(
            error
                .clone()
                .with_retry_after(left)
                .with_message(format!("{} It was not sent again, as the wait is not over.", error.message())),
        )
    }

    /// An earlier write that `step` would repeat.
    pub(super) fn write_repeated_by(&self, step: &CheckedStep) -> Option<&StepOutcome> {
        // An idempotent write that failed is safe to send again.
        self.same_calls(step, self.plan_start.unwrap_or(usize::MAX))
            .find(|earlier| earlier.write_state.may_have_written())
            .filter(|earlier| !earlier.envelope().result().is_err_and(|error| error.is_retryable()))
    }

    /// How many writes of `function` have used up an idempotency key.
    pub(super) fn writes_of(&self, function: &str) -> usize {
        self.steps.iter().filter(|earlier| earlier.step.calls(function) && earlier.has_used_its_key()).count()
    }

    /// Those of the first `steps` that are the same call as `step`, latest first.
    fn same_calls<'h>(&'h self, step: &CheckedStep, steps: usize) -> impl Iterator<Item = &'h StepOutcome> + use<'h> {
        let key = (!self.steps.is_empty()).then(|| step.key());
        self.steps.iter().take(steps).rev().filter(move |earlier| {
            key.as_ref().is_some_and(|key| earlier.step.calls(key.function()) && earlier.step.key() == *key)
        })
    }
}
