//! What the layers tell one another through an error.

use std::any::Any;

use tower::BoxError;

use super::{Error, ErrorKind};

impl Error {
    pub(crate) fn from_service(error: impl Into<BoxError>) -> Self {
        Self::from(error.into())
    }

    pub(crate) fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        Self::internal(format!("panicked: {}", text.unwrap_or("(no text)")))
    }

    /// Marks an answer that turned the request down, so a write's outcome is not in doubt.
    pub(crate) fn definite(mut self) -> Self {
        self.0.definite = true;
        self
    }

    pub(crate) fn indefinite(mut self) -> Self {
        self.0.definite = false;
        self
    }

    pub(crate) fn is_definite(&self) -> bool {
        self.0.definite
    }

    pub(crate) fn says_nothing_written(&self) -> bool {
        self.0.nothing_written
    }

    /// Consumes the claim, so that a calling function's `?` cannot pass it off as its own.
    pub(crate) fn take_nothing_written(&mut self) -> bool {
        std::mem::take(&mut self.0.nothing_written)
    }

    pub(crate) fn in_progress(job_id: &str) -> Self {
        let mut error = Self::from(ErrorKind::InProgress);
        error.0.job_id = Some(job_id.to_owned());
        error
    }

    /// The call has not failed for good, or not for sure, so nothing may be done in its place.
    pub(crate) fn is_open_ended(&self) -> bool {
        matches!(self.kind(), ErrorKind::OutcomeUnknown | ErrorKind::InProgress)
    }

    pub(crate) fn spend_retries(mut self) -> Self {
        self.0.retries_spent = true;
        self
    }

    pub(crate) fn retries_are_spent(&self) -> bool {
        self.0.retries_spent
    }

    /// A deadline that passed before the call began, which says nothing of the upstream's health.
    pub(crate) fn too_late() -> Self {
        let mut error = Self::new(ErrorKind::Timeout, "The deadline passed before the call could start.");
        error.0.upstream_untouched = true;
        error
    }

    pub(crate) fn left_upstream_untouched(&self) -> bool {
        self.0.upstream_untouched
    }

    pub(crate) fn add_fallback_error(mut self, mut later: Error) -> Self {
        let after_it = std::mem::take(&mut later.0.fallback_errors);
        self.0.fallback_errors.push(later);
        self.0.fallback_errors.extend(after_it);
        self
    }

    pub(crate) fn into_outcome_unknown(mut self) -> Self {
        if !self.is_open_ended() {
            let details = &mut *self.0;
            details.kind = ErrorKind::OutcomeUnknown;
            let mut message = details.kind.default_message().to_owned();
            // The stock messages of some kinds say that nothing was called, which is not known here.
            if details.cause.is_outage() || details.message != details.cause.default_message() {
                message = format!("{message} The failure: {}", details.message);
            }
            details.message = message.into();
            details.retry_after = None;
            details.definite = false;
            details.nothing_written = false;
        }
        self
    }
}
