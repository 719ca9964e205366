//! Runs one plan. That takes several parts if a step needs approval of arguments that other steps give.

use super::words;
use crate::{
    Error,
    agent::{
        Stop,
        pause::{PausedPlan, Progress},
        session::Session,
    },
    model::Entry,
    plan::{Keys, Outcome, Plan, Status, StepOutcome, ToolCall, Watch, waiting_in},
};

impl Session {
    /// Gives the outcome of a plan, or its refusal. In the history, its steps begin at `start`.
    pub(super) async fn run_plan(
        &mut self,
        plan: Plan,
        start: usize,
        progress: &Progress,
    ) -> Result<Result<Outcome, Error>, Stop> {
        let is_done =
            |id: &str| self.record.history.steps().iter().any(|step| step.id() == id && step.status() == Status::Done);
        self.has_room_for(plan.steps().iter().filter(|step| !is_done(step.id())).count())?;
        self.record.history.set_plan_start(Some(start));
        let ran = self.run_parts(&plan, start).await;
        self.record.history.set_plan_start(None);
        match &ran {
            Ok(outcome) => {
                for step in outcome.steps().iter().filter(|step| is_newly_unsettled(step)) {
                    let call = ToolCall::new(step.id(), step.function().name(), step.arguments().to_string());
                    self.add(Entry::Unsettled(call)).await?;
                }
            }
            Err(_) if self.cancel.is_cancelled() => return Err(Stop::Cancelled),
            Err(refusal) if !waiting_in(refusal).is_empty() => {
                let steps = plan.steps().iter().map(Into::into).collect();
                let paused = PausedPlan { steps, start, progress: progress.clone() };
                return Err(self.pause(waiting_in(refusal), Some(paused)));
            }
            Err(_) => {
                let done = self.steps_done_since(start);
                if !done.is_empty() {
                    self.add(Entry::Feedback(done)).await?;
                }
            }
        }
        Ok(ran)
    }

    async fn run_parts(&mut self, plan: &Plan, start: usize) -> Result<Outcome, Error> {
        let mut keyed = plan.clone();
        keyed.keys = Keys::ByPlace(plan.steps().iter().map(|step| step.id().to_owned()).collect());
        let watch = Watch { cancel: self.cancel.clone(), ended: None };
        loop {
            let is_first_part = self.record.history.steps().len() == start;
            let call = self.dispatching(keyed.clone());
            let outcome = self.agent.dispatcher.run(&mut self.record.history, call, &watch).await?;
            let started = outcome.steps().iter().filter(|step| step.status() != Status::NotRun).count();
            self.calls += started;
            // Checked again, a step that waits has its arguments, and a person can be asked.
            if !outcome.awaits_approval() || started == 0 {
                return Ok(if is_first_part { outcome } else { self.record.history.outcome_of(plan, outcome) });
            }
        }
    }

    /// Tells the model what ran of a plan whose rest will not. It is empty if nothing did.
    pub(in crate::agent) fn steps_done_since(&self, start: usize) -> String {
        let done = self.record.history.steps().iter().skip(start).filter(|step| step.status() == Status::Done);
        let lines: String = done.map(|step| words::result(step, self.agent.dispatcher.max_result_bytes)).collect();
        if lines.is_empty() { lines } else { format!("These steps of the plan had run already, and stand:\n{lines}") }
    }
}

fn is_newly_unsettled(step: &StepOutcome) -> bool {
    !step.is_reused() && step.envelope().result().is_err_and(|error| error.is_open_ended())
}
