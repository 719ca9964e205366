//! The planner's loop.

use std::sync::Arc;

use super::{Planning, words};
use crate::{
    ErrorKind, Problem, ProblemKind,
    agent::{
        Attempt, Flaw, Stop,
        correction::{Correction, json_in},
        output::Output,
        session::{End, Session},
    },
    check::names::folded,
    model::{Entry, Prompt},
    plan::{BoxRule, Outcome, Plan},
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
    ) -> Result<End, Stop> {
        if (planning.is_simple)(self.record.conversation.last_message().unwrap_or_default()) {
            return self.call_by_call(output).await;
        }
        let how_to_plan = words::instructions(&self.agent.dispatcher.tools().manifest());
        let instructions = self.instructions_with(&[Some(&how_to_plan), output.map(Output::instructions)]);
        let setting = Prompt { instructions, ..Prompt::default() };
        let mut answering = Correction::new(output.map_or(0, Output::tries));
        let (mut plans, mut unmet) = (0, Vec::new());
        loop {
            match self.round(planning, &setting, plans).await {
                Ok(Round::Simple) => return self.call_by_call(output).await,
                Ok(Round::Answered(_)) if !unmet.is_empty() => return Err(Stop::Unmet(unmet)),
                Ok(Round::Answered(text)) => match self.answer(text, output).await {
                    Ok(end) => return Ok(end),
                    Err(attempt) => answering.correct(self, attempt).await?,
                },
                Ok(Round::Ran(outcome)) => {
                    plans += 1;
                    let (outcome, wait) = (Arc::new(outcome), self.agent.dispatcher.rule_timeout());
                    unmet = BoxRule::problems(&planning.result_rules, &outcome, &self.context, wait).await;
                    let may_plan = plans < planning.max_plans;
                    self.add(Entry::Feedback(words::results(&outcome, &unmet, may_plan))).await?;
                    if !unmet.is_empty() && !may_plan {
                        return Err(Stop::Unmet(unmet));
                    }
                    let ending = outcome
                        .steps()
                        .iter()
                        .filter(|step| unmet.is_empty() && self.is_ended_by(step.function().name()));
                    if let Some(reply) = ending.into_iter().find_map(|step| step.envelope().result().ok()) {
                        return self.answer_with(reply.clone(), output).await;
                    }
                }
                // The agent has no rules on results, so it must not inherit a problem with them.
                Err(Stop::Invalid(_))
                    if planning.degrades && unmet.is_empty() && !self.record.history.has_written() =>
                {
                    self.add(Entry::Feedback(words::TAKING_OVER.into())).await?;
                    return self.call_by_call(output).await;
                }
                Err(stop) => return Err(stop),
            }
        }
    }

    /// Asks until there is a plan that passes, and runs it, or until there is an answer.
    async fn round(&mut self, planning: &Planning, setting: &Prompt, plans: usize) -> Result<Round, Stop> {
        let mut correction = Correction::new(planning.tries);
        loop {
            let turn = self.ask(setting).await?;
            let text = turn.text.clone();
            let plan = read(&text);
            let is_empty = plan.as_ref().is_ok_and(|plan| plan.steps().is_empty());
            let is_words = plan.is_err() && !is_meant_as_a_plan(&text);
            if plans == 0 && correction.is_first_try() && planning.degrades && (is_words || is_empty) {
                return Ok(Round::Simple);
            }
            let has_calls = !turn.calls.is_empty();
            self.add_unrun(turn, "This call did not run. Put it in a plan.").await?;
            // Once a plan has run, words are the answer: the model may have found that no plan will do.
            if plans > 0 && is_words && !has_calls {
                return Ok(Round::Answered(text));
            }
            let refuse = |flaw, message: &str| Attempt::new(&text, flaw, vec![Problem::new(message)]);
            let attempt = match plan {
                Err(attempt) => attempt,
                Ok(_) if is_empty && plans > 0 => {
                    self.add(Entry::Feedback("Then give your final answer.".into())).await?;
                    continue;
                }
                Ok(_) if is_empty => refuse(Flaw::Schema, "the plan has no steps"),
                Ok(_) if plans >= planning.max_plans => return Err(Stop::PlanLimit),
                Ok(plan) => match self.agent.dispatcher.run(&mut self.record.history, self.context.child(plan)).await {
                    Ok(outcome) => return Ok(Round::Ran(outcome)),
                    Err(error) if error.kind() == ErrorKind::InvalidPlan => {
                        let by_rule = error.problems().iter().all(|problem| problem.kind() == Some(ProblemKind::Rule));
                        Attempt::new(&text, if by_rule { Flaw::Rule } else { Flaw::Schema }, error.problems().to_vec())
                    }
                    Err(error) => return Err(Stop::Failed(error)),
                },
            };
            correction.correct(self, attempt).await?;
        }
    }
}

fn read(reply: &str) -> Result<Plan, Attempt> {
    let json = Plan::read_json(json_in(reply)).map_err(|problem| Attempt::new(reply, Flaw::Format, vec![problem]))?;
    Plan::from_written(json).map_err(|problems| Attempt::new(reply, Flaw::Schema, problems))
}

/// A broken plan still has a plan's keys, which an answer in words or in JSON does not.
fn is_meant_as_a_plan(reply: &str) -> bool {
    let keys = reply.split(':').rev().skip(1).map(|before| {
        let before = before.trim_end().trim_end_matches(['"', '\'', '\\']);
        folded(before.rsplit(['"', '\'', '{', ',', '\n']).next().unwrap_or_default())
    });
    let keys: Vec<_> = keys.collect();
    let has = |key: &str| keys.iter().any(|found| found == key);
    let is_cut_off = || {
        has("steps") && json_in(reply).trim_start().starts_with(['{', '`']) && Plan::read_json(json_in(reply)).is_err()
    };
    reply.contains('{') && (has("function") || (has("steps") && has("arguments")) || is_cut_off())
}
