//! Which steps wait for a person, and which have their approval.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CheckedStep, Proposal};
use crate::{Arguments, CallContext, Error, ErrorKind, Problem, ProblemKind};

/// A call that needs a person's approval, and what they decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// The id of the call, or of the step in a plan.
    pub id: String,
    /// The function's name.
    pub function: String,
    /// The arguments, repaired, exactly as they would run.
    ///
    /// If a rule marks a whole plan they may hold references, and the step waits again once it has their values.
    pub arguments: Value,
    /// Why it needs a person.
    pub reason: String,
    /// What was decided, once it has been.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
}

/// What a person decided about a call. `by` says who, in the host's own terms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// It may run as it is.
    Approved {
        /// Who approved.
        by: String,
    },
    /// It may run with other arguments.
    Edited {
        /// Who approved.
        by: String,
        /// The arguments to run it with.
        arguments: Value,
    },
    /// It may not run.
    Denied {
        /// Who refused.
        by: String,
        /// Why, for the model.
        reason: String,
    },
}

impl Approval {
    fn is_about(&self, step: &CheckedStep) -> bool {
        self.id == step.id() && step.calls(&self.function)
    }

    fn approver_of(&self, step: &CheckedStep) -> Option<&str> {
        match self.decision.as_ref().filter(|_| self.is_about(step))? {
            Decision::Approved { by } => (step.arguments.as_value() == Some(&self.arguments)).then_some(by.as_str()),
            Decision::Edited { by, arguments } => {
                let repaired = step.tool.recheck(Arguments::from_text(arguments.to_string()))?;
                (repaired == step.arguments).then_some(by.as_str())
            }
            Decision::Denied { .. } => None,
        }
    }

    /// The arguments that a person put in place of the model's, as text.
    pub(crate) fn edit(&self) -> Option<String> {
        if let Some(Decision::Edited { arguments, .. }) = &self.decision { Some(arguments.to_string()) } else { None }
    }

    /// Why a person refused it.
    pub(crate) fn denial(&self) -> Option<&str> {
        if let Some(Decision::Denied { reason, .. }) = &self.decision { Some(reason) } else { None }
    }
}

/// The source of an `APPROVAL_REQUIRED` error for a plan.
#[derive(Debug, thiserror::Error)]
#[error("{} calls wait for approval", .0.len())]
struct Waiting(Vec<Approval>);

/// The calls that `refusal` says are waiting for a person.
pub(crate) fn waiting_in(refusal: &Error) -> &[Approval] {
    std::error::Error::source(refusal).and_then(|source| source.downcast_ref()).map_or(&[], |Waiting(calls)| calls)
}

pub(super) fn is_mark(problem: &Problem) -> bool {
    problem.kind() == Some(ProblemKind::NeedsApproval)
}

impl Proposal {
    pub(super) fn approver_of<'a>(&'a self, step: &CheckedStep, context: &'a CallContext) -> Option<&'a str> {
        context
            .approved_by()
            .or_else(|| self.0.history.approvals().iter().find_map(|approval| approval.approver_of(step)))
    }

    /// Why `step` may not run without a person, given the `marks` of the rules on it.
    pub(super) fn reason_to_ask<'m>(
        &self,
        step: &CheckedStep,
        marks: impl IntoIterator<Item = &'m Problem>,
        context: &CallContext,
    ) -> Option<String> {
        let history = &self.0.history;
        if self.reuses(step) || self.approver_of(step, context).is_some() {
            return None;
        }
        let by_tool = step.is_known() && step.tool.asks_approval(&step.arguments, context);
        let mut reasons: Vec<_> =
            marks.into_iter().map(Problem::message).chain(by_tool.then_some("the function needs approval")).collect();
        if !reasons.is_empty() && history.is_unsettled(step) {
            reasons.push("an earlier, identical call may already have taken effect");
        }
        if reasons.is_empty() {
            // A person was asked about this step, and what they approved is not what would run.
            let asked = history.approvals().iter().find(|approval| approval.is_about(step));
            return asked.map(|approval| approval.reason.clone());
        }
        Some(reasons.join("; "))
    }

    /// Fails with `APPROVAL_REQUIRED` if a step waits for a person.
    ///
    /// A mark on the plan as a whole is on each of its writes or, if it has none, on each step.
    pub(super) fn ensure_approved(&self, marks: &[Problem], context: &CallContext) -> Result<(), Error> {
        let steps = self.new_steps();
        let has_writes = steps.iter().any(CheckedStep::is_write);
        let is_on_one = |mark: &&Problem| mark.step().is_some_and(|id| steps.iter().any(|step| step.id() == id));
        let (on_one, on_all): (Vec<_>, Vec<_>) = marks.iter().partition(is_on_one);
        let waiting = steps.iter().filter_map(|step| {
            let own = on_one.iter().filter(|mark| mark.step() == Some(step.id()));
            let shared = on_all.iter().filter(|_| step.is_write() || !has_writes);
            let reason = self.reason_to_ask(step, own.chain(shared).copied(), context)?;
            let arguments = step.arguments.as_value().cloned().unwrap_or_default();
            Some(Approval {
                id: step.id().into(),
                function: step.function().name().into(),
                arguments,
                reason,
                decision: None,
            })
        });
        let waiting: Vec<_> = waiting.collect();
        if waiting.is_empty() {
            return Ok(());
        }
        let problems =
            waiting.iter().map(|call| Problem::new(&call.reason).of_kind(ProblemKind::NeedsApproval).in_step(&call.id));
        Err(Error::from(ErrorKind::ApprovalRequired).with_problems(problems).with_source(Waiting(waiting)))
    }
}
