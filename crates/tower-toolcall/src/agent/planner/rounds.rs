//! The planner's loop.

use std::sync::Arc;

use super::{Planning, intent::is_meant_as_a_plan, words};
use crate::{
    Error, ErrorKind, Problem, ProblemKind, Reply,
    agent::{
        Attempt, Flaw, Stop,
        correction::{Correction, json_in},
        output::Output,
        pause::{PausedPlan, Progress, Resumed},
        session::{End, Session},
    },
    model::{Entry, Prompt},
    plan::{BoxRule, Outcome, Plan, Status},
};

/// How one exchange with the model ended.
enum Round {
    Ran(Outcome),
    Answered(String),
    /// The first reply was no plan, and was not recorded.
    Simple,
}

impl Session {
    pub(in crate::agent) async fn by_plans(
        &mut self,
        planning: &Planning,
        output: Option<&Output>,
        mut resumed: Option<Resumed>,
    ) -> Result<End, Stop> {
        let request = self.record.conversation.last_message().unwrap_or_default();
        if resumed.is_none() && planning.may_hand_over() && (planning.is_simple)(request) {
            return self.call_by_call(output).await;
        }
        let how_to_plan = words::instructions(&self.agent.dispatcher.tools().manifest(), planning.needs_plan);
        let instructions = self.instructions_with(&[Some(&how_to_plan), output.map(Output::instructions)]);
        let setting = Prompt { instructions, ..Prompt::default() };
        let mut answering = Correction::new(output.map_or(0, Output::tries));
        let mut progress = Progress::default();
        loop {
            let round = match resumed.take() {
                None => self.round(planning, &setting, output, &progress, None).await,
                Some(Resumed::Calls(calls)) => return self.go_on_with(calls, output).await,
                Some(Resumed::Plan(paused)) => {
                    progress = paused.progress.clone();
                    self.round(planning, &setting, output, &progress, Some(paused)).await
                }
                Some(Resumed::DeniedPlan(before)) => {
                    progress = Progress { plans: before.plans + 1, ..before };
                    continue;
                }
            };
            let Progress { plans, unmet } = &mut progress;
            match round {
                Ok(Round::Simple) => return self.call_by_call(output).await,
                Ok(Round::Answered(_)) if !unmet.is_empty() => return Err(Stop::Unmet(progress.unmet)),
                Ok(Round::Answered(text)) => match self.answer(text, output).await {
                    Ok(end) => {
                        self.show(&end.text);
                        return Ok(end);
                    }
                    Err(attempt) => answering.correct(self, attempt).await?,
                },
                Ok(Round::Ran(outcome)) => {
                    *plans += 1;
                    let outcome = Arc::new(outcome);
                    // A plan that gave nothing new, such as the last one sent again, has put nothing right.
                    if unmet.is_empty() || outcome.steps().iter().any(|step| step.status() == Status::Done) {
                        let wait = self.agent.dispatcher.rule_timeout();
                        *unmet = BoxRule::problems(&planning.result_rules, &outcome, &self.context, wait).await;
                    }
                    let may_plan = *plans < planning.max_plans;
                    self.add(Entry::Feedback(words::results(
                        &outcome,
                        unmet,
                        may_plan,
                        self.agent.dispatcher.max_result_bytes,
                    )))
                    .await?;
                    if !unmet.is_empty() && !may_plan {
                        return Err(Stop::Unmet(progress.unmet));
                    }
                    if let Some(reply) = self.ending(&outcome).filter(|_| unmet.is_empty()) {
                        return self.answer_with(reply.clone(), output).await;
                    }
                }
                Err(Stop::Invalid(_)) if planning.may_hand_over() && !self.record.history.has_written() => {
                    self.add(Entry::Feedback(words::TAKING_OVER.into())).await?;
                    return self.call_by_call(output).await;
                }
                // Whoever continues the conversation would take its last plan for one that was interrupted.
                Err(stop @ (Stop::PlanLimit | Stop::CallLimit)) if self.ends_in_a_plan() => {
                    self.add(Entry::Feedback("That plan was not run.".into())).await?;
                    return Err(stop);
                }
                Err(stop) => return Err(stop),
            }
        }
    }

    /// Asks until there is a plan that passes, and runs it, or until there is an answer.
    async fn round(
        &mut self,
        planning: &Planning,
        setting: &Prompt,
        output: Option<&Output>,
        progress: &Progress,
        approved: Option<PausedPlan>,
    ) -> Result<Round, Stop> {
        let mut correction = Correction::new(planning.tries);
        let plans = progress.plans;
        if let Some(PausedPlan { steps, start, .. }) = approved {
            let plan = Plan::new(steps.into_iter().map(Into::into));
            let text = plan.to_string();
            let ran = self.run_plan(plan, start, progress).await?;
            self.spend_approvals().await?;
            match ran {
                Ok(outcome) => return Ok(Round::Ran(outcome)),
                Err(refusal) => correction.correct(self, refused(&text, refusal)?).await?,
            }
        }
        loop {
            let turn = self.ask(setting, false).await?;
            let (text, has_calls) = (turn.text.clone(), !turn.calls.is_empty());
            let plan = read(&text);
            let is_plan = is_meant_as_a_plan(&text, plan.as_ref().ok(), self.agent.dispatcher.tools(), output);
            let is_empty = plan.as_ref().is_ok_and(|plan| plan.steps().is_empty());
            let is_opening = plans == 0 && correction.is_first_try();
            if is_opening && planning.may_hand_over() && (!is_plan || is_empty) {
                return Ok(Round::Simple);
            }
            self.add_unrun(turn, "This call did not run. Put it in a plan.").await?;
            // Once any of a plan has run, words are the answer: the model may have found that no plan will do.
            let has_run = plans > 0 || !self.record.history.steps().is_empty();
            if !is_plan && !has_calls && (has_run || (is_opening && !planning.needs_plan)) {
                return Ok(Round::Answered(text));
            }
            let attempt = match plan {
                Ok(_) if is_empty => {
                    let hint = if plans > 0 { "; if nothing is left to do, give your final answer" } else { "" };
                    Attempt::new(&text, Flaw::Schema, vec![Problem::new(format!("the plan has no steps{hint}"))])
                }
                _ if plans >= planning.max_plans => return Err(Stop::PlanLimit),
                Err(_) if has_calls && !is_plan => {
                    Attempt::new(&text, Flaw::Format, vec![Problem::new("functions are called only through a plan")])
                }
                Err(attempt) => attempt,
                Ok(plan) => match self.run_plan(plan, self.record.history.steps().len(), progress).await? {
                    Ok(outcome) => return Ok(Round::Ran(outcome)),
                    Err(refusal) => refused(&text, refusal)?,
                },
            };
            correction.correct(self, attempt).await?;
        }
    }

    fn ends_in_a_plan(&self) -> bool {
        self.last_words().is_some() && self.unfinished_plan().is_some()
    }

    /// The result that ends the run. There is none if a step failed, as the answer would hide that.
    fn ending<'o>(&self, outcome: &'o Outcome) -> Option<&'o Reply> {
        let step = outcome.steps().iter().find(|step| self.is_ended_by(step.function().name()))?;
        step.envelope().result().ok().filter(|_| outcome.is_success())
    }
}

fn read(reply: &str) -> Result<Plan, Attempt> {
    let json = Plan::read_json(json_in(reply)).map_err(|problem| Attempt::new(reply, Flaw::Format, vec![problem]))?;
    Plan::from_written(json).map_err(|problems| Attempt::new(reply, Flaw::Schema, problems))
}

fn refused(plan: &str, refusal: Error) -> Result<Attempt, Stop> {
    if refusal.kind() != ErrorKind::InvalidPlan {
        return Err(Stop::Failed(refusal));
    }
    let by_rule = refusal.problems().iter().any(|problem| problem.kind() == Some(ProblemKind::Rule));
    Ok(Attempt::new(plan, if by_rule { Flaw::Rule } else { Flaw::Schema }, refusal.problems().to_vec()))
}
