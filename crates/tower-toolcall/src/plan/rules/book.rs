//! Every set of rules that has been given, and how a plan is judged by them.

use std::{error::Error as _, sync::Arc, time::Duration};

use super::{Rules, rule::as_problems};
use crate::{
    CallContext, Error, ErrorKind, Problem,
    plan::{CheckedStep, Proposal, approval::is_mark, known::StillAReference},
};

const RULE_TIMEOUT: Duration = Duration::from_secs(30);
const REVIEW_TIMEOUT: Duration = Duration::from_secs(600);

/// Each set keeps its own scope, leniency and timeout.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rulebook(Arc<Vec<Rules>>);

impl Rulebook {
    pub(in crate::plan) fn add(&mut self, rules: Rules) {
        Arc::make_mut(&mut self.0).push(rules);
    }

    pub(in crate::plan) fn is_empty(&self) -> bool {
        self.0.iter().all(|rules| rules.of_plan.is_empty() && rules.of_step.is_empty() && rules.reviews.is_empty())
    }

    /// How long a rule on an answer or on results may take.
    pub(crate) fn wait(&self) -> Duration {
        self.0.iter().filter_map(|rules| rules.timeout).max().unwrap_or(RULE_TIMEOUT)
    }

    /// Checks a plan against every rule.
    pub(in crate::plan) async fn judge(&self, plan: &Proposal, context: &CallContext) -> Result<Passed, Refusal> {
        let mut found = Findings::default();
        for rules in self.0.iter() {
            let plan = Proposal { scope: rules.scope, ..plan.clone() };
            for rule in &rules.of_plan {
                found.add(rules, rule.check(&plan, context, rules.timeout.unwrap_or(RULE_TIMEOUT)).await, None);
            }
        }
        for step in plan.new_steps() {
            self.judge_step(plan, step, context, &mut found).await;
        }
        // A lenient rule's note lets the plan run, so it must not spare it a review that could refuse it.
        let (is_refused, has_notes) = (!found.problems.is_empty(), !found.passed.notes.is_empty());
        for rules in self.0.iter().filter(|rules| !(is_refused || has_notes && rules.is_lenient)) {
            let plan = Proposal { scope: rules.scope, ..plan.clone() };
            for rule in &rules.reviews {
                found.add(rules, rule.check(&plan, context, rules.timeout.unwrap_or(REVIEW_TIMEOUT)).await, None);
            }
        }
        found.weigh()
    }

    /// The same for a step whose references have just been resolved.
    pub(in crate::plan) async fn judge_known_step(
        &self,
        plan: &Proposal,
        step: &CheckedStep,
        context: &CallContext,
    ) -> Result<Passed, Refusal> {
        let mut found = Findings::default();
        self.judge_step(plan, step, context, &mut found).await;
        found.weigh()
    }

    async fn judge_step(&self, plan: &Proposal, step: &CheckedStep, context: &CallContext, found: &mut Findings) {
        if let Some(rules) = self.0.iter().find(|rules| rules.asks_before_repeating)
            && plan.history().repeat_by(step).is_some()
        {
            found.add(rules, Err(Error::needs_approval("the call is a repeat")), Some(step));
        }
        for rules in self.0.iter() {
            for rule in &rules.of_step {
                let verdict = rule.check(step, context, rules.timeout.unwrap_or(RULE_TIMEOUT)).await;
                // An approval is of exact arguments, so a step that has none yet is marked when it has.
                let waits = verdict.as_ref().is_err_and(|error| {
                    (step.template.is_some() && error.source().is_some_and(|source| source.is::<StillAReference>()))
                        || (!step.is_known() && error.kind() == ErrorKind::ApprovalRequired)
                });
                if !waits {
                    found.add(rules, verdict, Some(step));
                }
            }
        }
    }
}

#[derive(Default)]
struct Findings {
    problems: Vec<Problem>,
    hold_for_repeats: bool,
    passed: Passed,
}

impl Findings {
    fn add(&mut self, rules: &Rules, verdict: Result<(), Error>, step: Option<&CheckedStep>) {
        let Err(error) = verdict else { return };
        // A rule that failed may be the one on access.
        let is_about_access = !matches!(error.kind(), ErrorKind::Rejected | ErrorKind::ApprovalRequired);
        self.hold_for_repeats |= is_about_access && !rules.is_lenient;
        for problem in as_problems(error) {
            let list = match (is_mark(&problem), rules.is_lenient) {
                (true, _) => &mut self.passed.marks,
                (false, true) => &mut self.passed.notes,
                (false, false) => &mut self.problems,
            };
            list.push(step.iter().fold(problem, |problem, step| problem.in_step(step.id())));
        }
    }

    fn weigh(self) -> Result<Passed, Refusal> {
        if !self.problems.is_empty() {
            let error = Error::from(ErrorKind::InvalidPlan).with_problems(self.problems);
            return Err(Refusal { error, holds_for_repeats: self.hold_for_repeats });
        }
        // The results of a turn have no place for notes.
        if let notes @ [_, ..] = &self.passed.notes[..] {
            tracing::info!(notes = notes.len(), "a lenient rule let this pass");
            tracing::trace!(target: crate::telemetry::DETAILS, ?notes, "what the lenient rules found");
        }
        Ok(self.passed)
    }
}

/// Why something may not run.
pub(in crate::plan) struct Refusal {
    pub(in crate::plan) error: Error,
    /// The caller may not have even the first outcome of a write that is repeated.
    pub(in crate::plan) holds_for_repeats: bool,
}

/// What the rules had to say of something that they did not refuse.
#[derive(Default)]
pub(in crate::plan) struct Passed {
    pub(in crate::plan) notes: Vec<Problem>,
    /// What needs a person, however lenient the rules.
    pub(in crate::plan) marks: Vec<Problem>,
}
