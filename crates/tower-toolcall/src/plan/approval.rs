//! Which steps wait for a person, and which have their approval.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CheckedStep, Proposal, history::Likeness};
use crate::{Arguments, CallContext, CallKey, Error, ErrorKind, Problem, ProblemKind, util::Timestamp};

const REDEFINED: &str = "the function has changed since the call was approved";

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
    #[serde(deserialize_with = "crate::json::deep_value")]
    pub arguments: Value,
    /// Why it needs a person.
    pub reason: String,
    /// What was decided, once it has been.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    /// Whether the same call was made before and may have taken effect, as it was or as a person edited it, or waits
    /// too in other words. Approving it then risks a second write.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_repeat: bool,
    /// Under a [guard](crate::Agent::guard_untrusted), the JSON Pointers to the arguments that a plan has filled from
    /// untrusted results.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untrusted: Vec<String>,
    /// There is none in format version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) request: Option<Request>,
}

/// How a conversation keeps a call that it asked a person about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) id: String,
    pub(crate) expires_at: Timestamp,
    /// The call needs no other step, so it can go on waiting after its plan has been given up.
    pub(crate) stands_alone: bool,
    /// What the function was when the person was asked. An imported request does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) definition: Option<CallKey>,
    /// The ids of the requests for the same write with other values. Whichever is approved last is a repeat.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) twins: Vec<String>,
}

/// What a person decided about a call. `by` says who, in the host's own terms.
///
/// Give it to [`Chat::decide`](crate::agent::Chat::decide).
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::plan::{Approval, Decision};
///
/// fn decide(refund: &Approval) -> Decision {
///     match refund.arguments["cents"].as_u64() {
///         Some(..=5000) => Decision::approve("support/7"),
///         Some(..=9000) => Decision::edit("support/7", json!({"cents": 5000})),
///         _ => Decision::deny("support/7", "The amount is too high."),
///     }
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// The call may run as it is.
    Approved {
        /// Who approved.
        by: String,
    },
    /// The call may run with other arguments.
    Edited {
        /// Who approved.
        by: String,
        /// The arguments to run it with.
        #[serde(deserialize_with = "crate::json::deep_value")]
        arguments: Value,
    },
    /// The call may not run.
    Denied {
        /// Who refused.
        by: String,
        /// Why, for the model.
        reason: String,
    },
}

impl Decision {
    /// Lets the call run with the arguments that were shown.
    pub fn approve(by: impl Into<String>) -> Self {
        Self::Approved { by: by.into() }
    }

    /// Lets the call run with other arguments, which are checked like the model's. The model is told.
    pub fn edit(by: impl Into<String>, arguments: Value) -> Self {
        Self::Edited { by: by.into(), arguments }
    }

    /// Refuses the call. The model is told `reason`.
    pub fn deny(by: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::Denied { by: by.into(), reason: reason.into() }
    }
}

const HAS_TWIN: &str = "a call that differs only in values from other steps was asked for too";

impl Approval {
    pub(crate) fn note_twin(&mut self) {
        (self.may_repeat, self.reason) = (true, format!("{}; {HAS_TWIN}", self.reason));
    }

    /// Whether `step` is the same call, as it was asked for or as a person edited it.
    fn is_same_call(&self, step: &CheckedStep) -> bool {
        let mut spellings = self.edit().map(Arguments::from_text).into_iter().chain([self.arguments.clone().into()]);
        step.calls(&self.function) && spellings.any(|arguments| step.has(&arguments))
    }

    /// Whether `step` is the same write, but for values that have been read or worded again.
    fn is_reread_by(&self, step: &CheckedStep) -> bool {
        let is_like = || step.differs_only_at(&step.reads.changed, &self.arguments.clone().into());
        step.is_write() && step.is_known() && step.calls(&self.function) && is_like()
    }

    pub(super) fn is_about(&self, step: &CheckedStep) -> bool {
        self.id == step.id() && step.calls(&self.function)
    }

    /// Whether the function of `step` is no longer the one that the person was asked about.
    fn is_outdated(&self, step: &CheckedStep) -> bool {
        let asked_about = self.request.as_ref().and_then(|request| request.definition.as_ref());
        asked_about.is_some_and(|definition| *definition != CallKey::of_definition(step.function()))
    }

    fn approver_of(&self, step: &CheckedStep) -> Option<&str> {
        match self.decision.as_ref().filter(|_| self.is_about(step) && !self.is_outdated(step))? {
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

/// A step that cannot run until a person has decided.
#[derive(Clone, Debug)]
pub(crate) struct Held {
    pub(crate) approval: Approval,
    pub(crate) definition: CallKey,
    pub(crate) stands_alone: bool,
    /// The same call of an earlier turn waits already, so nobody is asked again.
    pub(crate) joins_earlier: bool,
    /// See [`Request::twins`].
    pub(crate) twins: Vec<String>,
}

/// The source of an `APPROVAL_REQUIRED` error for a plan.
#[derive(Debug, thiserror::Error)]
#[error("{} calls wait for approval", .0.len())]
struct Waiting(Vec<Held>);

/// The calls that `refusal` says are waiting for a person.
pub(crate) fn held_in(refusal: &Error) -> &[Held] {
    std::error::Error::source(refusal).and_then(|source| source.downcast_ref()).map_or(&[], |Waiting(calls)| calls)
}

pub(super) fn is_mark(problem: &Problem) -> bool {
    problem.kind() == Some(ProblemKind::NeedsApproval)
}

impl Proposal {
    /// Who approved `step`. To release a write that may have happened, they must have been told of it.
    pub(super) fn approver_of<'a>(&'a self, step: &CheckedStep, context: &'a CallContext) -> Option<&'a str> {
        let history = self.history();
        let informed =
            history.decided.iter().filter(|approval| approval.may_repeat || history.repeat_by(step).is_none());
        // Whoever approved a whole plan has not seen what its untrusted references would come to.
        context
            .approved_by()
            .filter(|_| !step.marks.is_unseen)
            .or_else(|| informed.into_iter().find_map(|approval| approval.approver_of(step)))
    }

    /// What to ask a person, if `step` may not run without one, given the `marks` of the rules on it.
    pub(super) async fn hold(&self, step: &CheckedStep, marks: &[&Problem], context: &CallContext) -> Option<Held> {
        let history = self.history();
        if self.reused_by(step).is_some() || self.approver_of(step, context).is_some() {
            return None;
        }
        let earlier = history.waiting.iter().find(|approval| step.is_known() && approval.is_same_call(step));
        let by_tool = step.is_known() && step.tool.asks_approval(&step.arguments, context).await;
        let mut reasons: Vec<_> =
            marks.iter().map(|mark| mark.message()).chain(by_tool.then_some("the function needs approval")).collect();
        reasons.extend(step.why_held().filter(|_| step.is_known()));
        // Nothing settles a lost result, and a guarded planner cannot tell a new write apart by spelling its values out.
        let repeat = history.repeat_by(step);
        let asks_anyway =
            self.sound.is_guarded && repeat.is_some_and(|it| !it.is_in_doubt && it.likeness != Likeness::Same);
        if reasons.is_empty() && !asks_anyway {
            // A person was asked about this step, and what they approved is not what would run.
            let asked = history.decided.iter().find(|approval| approval.is_about(step));
            reasons.push(&earlier.or(asked)?.reason);
        }
        let was_edited = repeat.is_none() && history.was_edited(step);
        reasons.extend(repeat.map(|repeat| repeat.reason()));
        reasons.extend(was_edited.then_some("an earlier, identical call was edited, and then run"));
        let twins = history.waiting.iter().filter(|approval| earlier.is_none() && approval.is_reread_by(step));
        let twins = Vec::from_iter(twins.filter_map(|approval| Some(approval.request.as_ref()?.id.clone())));
        reasons.extend((!twins.is_empty()).then_some(HAS_TWIN));
        let is_outdated = history.decided.iter().any(|approval| approval.is_about(step) && approval.is_outdated(step));
        if is_outdated && !reasons.iter().any(|reason| reason.contains(REDEFINED)) {
            reasons.push(REDEFINED);
        }
        let approval = Approval {
            id: step.id().into(),
            function: step.function().name().into(),
            arguments: step.arguments.as_value().cloned().unwrap_or_default(),
            reason: reasons.join("; "),
            decision: None,
            may_repeat: repeat.is_some() || was_edited || !twins.is_empty(),
            untrusted: if self.sound.is_guarded { step.marks.pointers() } else { Vec::new() },
            request: None,
        };
        let stands_alone = step.is_known() && step.given.after.iter().all(|id| history.done(id).is_some());
        let definition = CallKey::of_definition(step.function());
        Some(Held { approval, definition, stands_alone, joins_earlier: earlier.is_some(), twins })
    }

    /// Fails with `APPROVAL_REQUIRED` if a step waits for a person.
    ///
    /// A mark on the plan as a whole is on each of its writes or, if it has none, on each step.
    pub(super) async fn ensure_approved(&self, marks: &[Problem], context: &CallContext) -> Result<(), Error> {
        let steps = self.new_steps();
        let has_writes = steps.iter().any(CheckedStep::is_write);
        let is_on_one = |mark: &&Problem| mark.step().is_some_and(|id| steps.iter().any(|step| step.id() == id));
        let (on_one, on_all): (Vec<_>, Vec<_>) = marks.iter().partition(is_on_one);
        let mut waiting = Vec::new();
        for step in steps {
            let own = on_one.iter().filter(|mark| mark.step() == Some(step.id()));
            let marks: Vec<_> = own.chain(on_all.iter().filter(|_| step.is_write() || !has_writes)).copied().collect();
            waiting.extend(self.hold(step, &marks, context).await);
        }
        if waiting.is_empty() {
            return Ok(());
        }
        let problems = waiting.iter().map(|Held { approval, .. }| {
            Problem::new(&approval.reason).of_kind(ProblemKind::NeedsApproval).in_step(&approval.id)
        });
        Err(Error::from(ErrorKind::ApprovalRequired).with_problems(problems).with_source(Waiting(waiting)))
    }
}
