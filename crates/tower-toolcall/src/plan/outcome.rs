use serde::Serialize;

use crate::Envelope;

/// What became of each step of a plan, in the order in which they were listed.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub(super) steps: Vec<StepOutcome>,
}

/// What became of one step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepOutcome {
    /// The step's id.
    pub id: String,
    /// The name of its function.
    pub function: String,
    /// Whether it ran, and how it ended.
    pub status: Status,
    /// Its result with the source, or why it has none.
    pub envelope: Envelope,
}

/// Whether a step ran, and how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It gave a result.
    Done,
    /// It was called, and failed.
    Failed,
    /// It was never called.
    NotRun,
}

impl Outcome {
    /// Every step.
    pub fn steps(&self) -> &[StepOutcome] {
        &self.steps
    }

    /// The step with this id.
    pub fn step(&self, id: &str) -> Option<&StepOutcome> {
        self.steps.iter().find(|step| step.id == id)
    }

    /// Whether every step is done.
    pub fn is_success(&self) -> bool {
        self.steps.iter().all(|step| step.status == Status::Done)
    }
}
