use serde::{Serialize, Serializer, ser::SerializeStruct};

use super::CheckedStep;
use crate::{Arguments, Definition, Envelope, ErrorKind, Event, Problem, util::Timestamp, write::WriteState};

/// What became of each step of a plan, in the order in which they were listed.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub(crate) steps: Vec<StepOutcome>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) notes: Vec<Problem>,
}

/// What became of one step.
#[derive(Clone, Debug)]
pub struct StepOutcome {
    pub(crate) step: CheckedStep,
    pub(super) status: Status,
    pub(super) envelope: Envelope,
    pub(crate) was_called: bool,
    /// The end of the wait that its error asked for.
    pub(super) not_before: Option<Timestamp>,
    pub(super) write_state: WriteState,
    /// It repeats an earlier write, and was given that one's outcome.
    pub(super) is_reused: bool,
}

/// Whether a step ran, and how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It gave a result.
    Done,
    /// It failed, or its arguments were refused once they were known.
    Failed,
    /// It was skipped.
    NotRun,
}

impl Outcome {
    /// Every step.
    pub fn steps(&self) -> &[StepOutcome] {
        &self.steps
    }

    /// The step with this id.
    pub fn step(&self, id: &str) -> Option<&StepOutcome> {
        self.steps.iter().find(|step| step.id() == id)
    }

    /// Whether every step is done.
    pub fn is_success(&self) -> bool {
        self.steps.iter().all(|step| step.status == Status::Done)
    }

    /// Whether all that stopped the plan is a step that needs approval, now that its arguments are known.
    pub(crate) fn awaits_approval(&self) -> bool {
        let awaits =
            |step: &StepOutcome| step.envelope.result().is_err_and(|error| error.kind() == ErrorKind::ApprovalRequired);
        self.steps.iter().any(awaits) && self.steps.iter().all(|step| step.status != Status::Failed)
    }

    /// The problems that [lenient](super::Rules::lenient) rules found in the plan.
    pub fn notes(&self) -> &[Problem] {
        &self.notes
    }
}

impl StepOutcome {
    /// The step's id.
    pub fn id(&self) -> &str {
        self.step.id()
    }

    /// The function that the step calls.
    pub fn function(&self) -> &Definition {
        self.step.function()
    }

    /// The arguments that it ran with. If it never ran, they may still hold references.
    pub fn arguments(&self) -> &Arguments {
        &self.step.arguments
    }

    /// Whether it ran, and how it ended.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Its result with the source, or why it has none. A step is as degraded as its inputs were.
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    /// Whether the step wrote, or may have written.
    pub fn write_state(&self) -> WriteState {
        self.write_state
    }

    /// Whether it repeats a write of an earlier plan, and was given that one's outcome without running.
    pub fn is_reused(&self) -> bool {
        self.is_reused
    }

    /// Whether it is a write that an idempotency layer would keep a record of.
    pub(super) fn has_used_its_key(&self) -> bool {
        self.step.is_write() && !self.is_reused && !self.write_state.allows_retry()
    }

    pub(crate) fn finished(&self, id: &str) -> Event {
        Event::CallFinished { id: id.into(), name: self.function().name().into(), envelope: self.envelope.clone() }
    }
}

impl Serialize for StepOutcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("StepOutcome", 4 + usize::from(self.is_reused))?;
        fields.serialize_field("id", self.id())?;
        fields.serialize_field("function", self.function().name())?;
        fields.serialize_field("status", &self.status)?;
        fields.serialize_field("result", &self.envelope)?;
        if self.is_reused {
            fields.serialize_field("note", "This write was not run again. The result is that of the earlier one.")?;
        }
        fields.end()
    }
}
