use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use super::StepOutcome;
use crate::{Error, ErrorKind};

/// How a run keeps its hand on the steps that it dispatches.
#[derive(Clone, Default)]
pub(crate) struct Watch {
    /// Ends every step but a write that has started, and still gives each its outcome.
    pub(crate) cancel: CancellationToken,
    /// Gets each step as it ends, before the others have.
    pub(crate) ended: Option<UnboundedSender<StepOutcome>>,
}

pub(super) fn cancelled() -> Error {
    Error::new(ErrorKind::NotRun, "This call was cancelled, and changed nothing.")
}
