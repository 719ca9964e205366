//! What a planner does differently: it reads replies as plans, and checks what each plan came to.

use std::sync::Arc;

use super::{Exit, Session};
use crate::{
    Arguments, Error, ErrorKind, Invocation, Problem, ProblemKind, Search,
    agent::{
        Attempt, Flaw, Stop,
        correction::stock_problems,
        planner::{
            Planning,
            intent::{is_meant_as_a_plan, names_a_function, read},
            words,
        },
    },
    conversation::{AcceptedPlan, Batch, Closing, Entry, Next, PlanEnded, Progress, Subject, Turn},
    plan::{BoxRule, Outcome, PastCall, StepOutcome, StoredStep, ToolResult},
    util::Timestamp,
};

/// What a complete reply is.
pub(super) enum Reading {
    /// It is no plan, so it is taken as it is.
    Answer,
    /// The first reply was no plan, so it is dropped and the agent takes over.
    Simple,
    /// It is meant as a plan. The entries accept it or send it back, and then the run may have to stop.
    Plan(Vec<Entry>, Option<Stop>),
}

impl Session {
    /// The planner's settings, unless this run goes call by call.
    pub(super) fn planning(&self, progress: &Progress) -> Option<&Planning> {
        self.agent.planning.as_deref().filter(|_| progress.run.is_planning())
    }

    pub(super) fn read_as_planner(&self, progress: &Progress, turn: &Turn) -> Reading {
        // Untrusted text may have made a final answer look like a plan.
        let Some(planning) = self.planning(progress).filter(|_| !turn.is_hidden) else { return Reading::Answer };
        let (text, has_calls, run) = (&turn.text, !turn.calls.is_empty(), &progress.run);
        let plan = read(text);
        let is_plan = is_meant_as_a_plan(text, plan.as_ref().ok(), self.offer.tools(), self.output.as_ref());
        let is_empty = plan.as_ref().is_ok_and(|plan| plan.steps().is_empty());
        let is_opening = !run.has_results && run.used.refused(Subject::Plan).is_empty();
        if is_opening && self.may_hand_over(planning) && (!is_plan || is_empty) {
            return Reading::Simple;
        }
        // Once any of a plan has run, words are the answer: the model may have found that no plan will do.
        let has_run_a_plan = run.has_results && !(planning.needs_plan && self.has_only_searched());
        if !is_plan && !has_calls && (has_run_a_plan || (is_opening && !planning.needs_plan)) {
            return Reading::Answer;
        }
        let attempt = match plan {
            Ok(_) if is_empty => {
                let hint = if run.has_results { "; if nothing is left to do, give your final answer" } else { "" };
                Attempt::new(text, Flaw::Schema, vec![Problem::new(format!("the plan has no steps{hint}"))])
            }
            _ if run.used.plans >= planning.max_plans => {
                return Reading::Plan(vec![Entry::Feedback(words::NOT_RUN.into())], Some(Stop::PlanLimit));
            }
            Err(_) if has_calls && !is_plan => {
                Attempt::new(text, Flaw::Format, vec![Problem::new("functions are called only through a plan")])
            }
            Err(attempt) => attempt,
            Ok(plan) => {
                let steps = plan.steps().iter().map(|step| self.unwrapped(step.into())).collect();
                return Reading::Plan(vec![Entry::PlanAccepted(AcceptedPlan { steps })], None);
            }
        };
        Reading::Plan(attempt.into_entries(Subject::Plan), None)
    }

    /// An agent would read untrusted results, after which no plan of the conversation could be trusted.
    fn may_hand_over(&self, planning: &Planning) -> bool {
        planning.may_hand_over() && !self.hides_untrusted
    }

    /// Whether the run has done nothing but look for functions.
    fn has_only_searched(&self) -> bool {
        let reader = self.offer.reader_name().map(|name| name.to_string());
        let searches = |call: &PastCall| Search::is_finder(call.function());
        let reads_back = |call: &PastCall| reader.as_deref() == Some(call.function());
        self.agent.search.is_some()
            && self.journal.read(|state| {
                let calls = || state.history().of_run();
                calls().any(searches) && calls().all(|call| searches(call) || reads_back(call))
            })
    }

    /// A model may wrap a step as it would a call. The plan is checked with the real function in its place.
    fn unwrapped(&self, mut step: StoredStep) -> StoredStep {
        let Some(search) = &self.agent.search else { return step };
        let written = Invocation::new(&step.function, Arguments::from_text(&step.arguments));
        if let Ok(Some(real)) = search.unwrap_call(self.offer.tools(), &written, &self.base) {
            (step.function, step.arguments) = (real.name().into(), real.arguments().to_string());
        }
        step
    }

    /// The entries with which the agent takes over, if it is to before the model is asked again.
    pub(super) fn handing_over(&self, progress: &Progress) -> Result<Option<Vec<Entry>>, Stop> {
        let (Some(planning), run) = (self.planning(progress), &progress.run) else { return Ok(None) };
        let Some(attempts) = Attempt::all_used(progress, Subject::Plan, planning.attempts) else {
            let is_fresh = run.used.turns == 0 && !run.has_results && self.may_hand_over(planning);
            let is_simple = is_fresh && (planning.is_simple)(progress.request.as_deref().unwrap_or_default());
            return Ok(is_simple.then(|| vec![Entry::HandedOver]));
        };
        let has_written =
            self.journal.read(|state| state.history().of_run().any(|call| call.record.write_state.may_have_written()));
        if has_written || !self.may_hand_over(planning) {
            return Err(Stop::Invalid(attempts));
        }
        Ok(Some(vec![Entry::Feedback(words::TAKING_OVER.into()), Entry::HandedOver]))
    }

    /// Lets an agent go on with a planner's run. In a store it may not, as the planner's rules would be lost.
    pub(super) async fn take_from_planner(&mut self, progress: &Progress) -> Result<(), Exit> {
        if self.journal.store().is_some() {
            let message = "A planner began this run, so only a planner can go on with it.";
            return Err(Stop::Failed(Error::new(ErrorKind::Misconfigured, message)).into());
        }
        if let Some(batch) = progress.open_batch().filter(|batch| batch.is_plan) {
            return self.close(progress, batch, Closing::Interrupted).await;
        }
        let is_plan = |turn: &Turn| read(&turn.text).is_ok_and(|plan| names_a_function(&plan, self.offer.tools()));
        let is_unread = matches!(progress.next(Timestamp::now()), Next::Consider(turn) if is_plan(turn));
        let told = is_unread.then(|| Entry::Feedback(words::NOT_RUN.into()));
        self.append(told.into_iter().chain([Entry::HandedOver]).collect()).await
    }

    /// The entries that send a plan back to the model.
    pub(super) fn plan_refused(&self, batch: &Batch, refusal: &Error) -> Vec<Entry> {
        let done = words::lines(batch.results().map(|(_, result)| result));
        let done = (!done.is_empty())
            .then(|| Entry::Feedback(format!("These steps of the plan had run already, and stand:\n{done}")));
        let by_rule = refusal.problems().iter().any(|problem| problem.kind() == Some(ProblemKind::Rule));
        let attempt = Attempt::new("", if by_rule { Flaw::Rule } else { Flaw::Schema }, refusal.problems().to_vec());
        let told = match (refusal.is_untrusted(), self.hides_untrusted) {
            (true, true) => Attempt::into_stock_entries,
            (true, false) => Attempt::into_untrusted_entries,
            (false, _) => Attempt::into_entries,
        };
        done.into_iter().chain(told(attempt, Subject::Plan)).collect()
    }

    /// Holds what a plan came to to the rules on results, and tells the model. `notes` are those of lenient rules.
    pub(super) async fn conclude(
        &mut self,
        progress: &Progress,
        batch: &Batch,
        notes: Vec<Problem>,
    ) -> Result<(), Exit> {
        let results: Vec<_> = batch.results().map(|(_, result)| result).collect();
        let (planning, mut unmet) = (self.agent.planning.clone().unwrap_or_default(), progress.run.unmet.clone());
        // A plan that gave nothing new, such as the last one sent again, has put nothing right.
        let is_new = unmet.is_empty() || results.iter().any(|result| result.envelope.is_success());
        // A plan that only looks for functions has not tried to meet the request yet.
        let only_searches = self.agent.search.is_some()
            && !results.is_empty()
            && results.iter().all(|result| Search::is_finder(&result.name));
        if is_new && !only_searches && !planning.result_rules.is_empty() {
            let outcome = Arc::new(Outcome { steps: self.outcomes_of(&results), notes });
            let wait = self.agent.dispatcher.rule_timeout();
            unmet =
                self.unless_halted(BoxRule::problems(&planning.result_rules, &outcome, &self.context, wait)).await?;
        }
        let counts = !batch.is_late && !only_searches;
        let told = if only_searches && planning.needs_plan && self.has_only_searched() {
            words::searched(&results)
        } else {
            let may_plan = progress.run.used.plans + usize::from(counts) < planning.max_plans;
            let stock = (!unmet.is_empty() && self.must_hide_findings()).then(stock_problems);
            words::results(&results, stock.as_ref().unwrap_or(&unmet), may_plan, self.output.is_some())
        };
        // The model has been told the outcome of a step that had waited.
        let told = (!batch.is_late || !unmet.is_empty()).then_some(Entry::Feedback(told));
        self.append(told.into_iter().chain([Entry::PlanEnded(PlanEnded { unmet: Some(unmet), counts })]).collect())
            .await
    }

    fn outcomes_of(&self, results: &[&ToolResult]) -> Vec<StepOutcome> {
        let functions = self.offer.with_model_step(self.agent.dispatcher.registry());
        results.iter().filter_map(|result| Some(PastCall::of(result)?.outcome(functions.get(&result.name)?))).collect()
    }
}
