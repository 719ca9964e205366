//! Plans and histories as a paused run stores them. What one release wrote, every later one must read.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;

use super::{CheckedStep, Status, Step, StepOutcome};
use crate::{Arguments, Envelope, Error, ErrorKind, Tools, write::WriteState};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredStep {
    pub(crate) id: String,
    function: String,
    /// As text, which keeps how its numbers were written.
    pub(crate) arguments: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    after: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl From<&Step> for StoredStep {
    fn from(step: &Step) -> Self {
        let Step { id, function, arguments, after, reason } = step.clone();
        Self { id, function, arguments: arguments.to_string(), after, reason }
    }
}

impl From<StoredStep> for Step {
    fn from(StoredStep { id, function, arguments, after, reason }: StoredStep) -> Self {
        Self { id, function, arguments: Arguments::from_text(arguments), after, reason }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredOutcome {
    given: StoredStep,
    function: String,
    arguments: Value,
    status: Status,
    envelope: Envelope,
    was_called: bool,
    may_have_written: bool,
    is_reused: bool,
}

impl From<&StepOutcome> for StoredOutcome {
    fn from(outcome: &StepOutcome) -> Self {
        Self {
            given: StoredStep::from(&*outcome.step.given),
            function: outcome.function().name().into(),
            arguments: outcome.arguments().as_value().cloned().unwrap_or_default(),
            status: outcome.status,
            envelope: outcome.envelope.clone(),
            was_called: outcome.called_until.is_some(),
            may_have_written: outcome.write_state.may_have_written(),
            is_reused: outcome.is_reused,
        }
    }
}

impl StoredOutcome {
    /// The outcome again, `age` after it was stored.
    pub(crate) fn restore(self, registry: &Tools, age: Duration) -> Result<StepOutcome, Error> {
        let Self { given, function, arguments, status, envelope, was_called, may_have_written, is_reused } = self;
        let Some(tool) = registry.get(&function).cloned() else {
            let message = format!("The paused run has called {function:?}, which is not registered here.");
            return Err(Error::new(ErrorKind::Misconfigured, message));
        };
        let arguments = Arguments::from(arguments);
        let arguments = tool.recheck(arguments.clone()).unwrap_or(arguments);
        let step = CheckedStep { given: Arc::new(given.into()), tool, arguments, template: None, is_repeat: false };
        let write_state = match (may_have_written, envelope.result()) {
            (false, _) => WriteState::Unwritten,
            (true, Err(error)) if error.is_open_ended() => WriteState::Unknown,
            (true, Err(error)) if error.is_retryable() => WriteState::Repeatable,
            (true, _) => WriteState::Written,
        };
        let called_until = was_called.then(|| Instant::now().checked_sub(age).unwrap_or_else(Instant::now));
        Ok(StepOutcome { step, status, envelope, called_until, write_state, is_reused })
    }
}
