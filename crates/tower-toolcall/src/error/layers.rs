//! What a layer needs of an error.

use std::any::Any;

use tower::BoxError;

use super::{Error, ErrorKind};
use crate::write::Evidence;

impl Error {
    /// Converts the error of any tower service, as described in [`classify`](crate::classify).
    ///
    /// ```
    /// use tower_toolcall::{Error, ErrorKind};
    ///
    /// let error = Error::from_service(tower::timeout::error::Elapsed::new());
    /// assert_eq!(error.kind(), ErrorKind::Timeout);
    /// ```
    pub fn from_service(error: impl Into<BoxError>) -> Self {
        Self::from(error.into())
    }

    /// Makes an `INTERNAL` error from a panic that was caught. The panic's text becomes the source.
    ///
    /// ```
    /// use std::error::Error as _;
    ///
    /// use tower_toolcall::Error;
    ///
    /// let panic = std::panic::catch_unwind(|| panic!("no such table")).unwrap_err();
    /// let error = Error::from_panic(panic);
    /// assert!(!error.message().contains("table"));
    /// assert_eq!(error.source().unwrap().to_string(), "panicked: no such table");
    /// ```
    pub fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        Self::internal(format!("panicked: {}", text.unwrap_or("(no text)")))
    }

    /// Marks the error as retried enough, so that an outer retry layer does not multiply the attempts.
    ///
    /// ```
    /// use tower_toolcall::{Error, ErrorKind};
    ///
    /// let error = Error::from(ErrorKind::Transient).spend_retries();
    /// assert!(error.retries_are_spent());
    /// assert!(error.is_retryable(), "the model may still try later");
    /// ```
    #[must_use]
    pub fn spend_retries(mut self) -> Self {
        self.0.retries_spent = true;
        self
    }

    /// Whether a layer has [given up retrying](Self::spend_retries) this.
    pub fn retries_are_spent(&self) -> bool {
        self.0.retries_spent
    }

    /// Records that a fallback failed with `later`, by adding it and its own fallbacks' errors to
    /// [`fallback_errors`](Self::fallback_errors).
    ///
    /// ```
    /// use tower_toolcall::{Error, ErrorKind};
    ///
    /// let error = Error::from(ErrorKind::Timeout).add_fallback_error(ErrorKind::RateLimited.into());
    /// assert_eq!(error.kind(), ErrorKind::Timeout);
    /// assert_eq!(error.fallback_errors()[0].kind(), ErrorKind::RateLimited);
    /// ```
    #[must_use]
    pub fn add_fallback_error(mut self, mut later: Error) -> Self {
        let after_it = std::mem::take(&mut later.0.fallback_errors);
        self.0.fallback_errors.push(later);
        self.0.fallback_errors.extend(after_it);
        self
    }

    /// Makes the `IN_PROGRESS` error of a call that continues as the job with this id.
    pub fn in_progress(job_id: &str) -> Self {
        let mut error = Self::from(ErrorKind::InProgress);
        error.0.id = Some(job_id.to_owned());
        error
    }

    /// Makes the `APPROVAL_REQUIRED` error of a call that waits for a person under this id.
    ///
    /// Its message tells the model to send the same call again later.
    ///
    /// ```
    /// use tower_toolcall::Error;
    ///
    /// assert_eq!(Error::awaiting_approval("approval-17").approval_id(), Some("approval-17"));
    /// ```
    pub fn awaiting_approval(approval_id: &str) -> Self {
        let message = "A person has to approve this call, so it did not run. They have been asked. \
                       Tell the user, and send the same call again later, unchanged.";
        let mut error = Self::needs_approval(message);
        error.0.id = Some(approval_id.to_owned());
        error
    }

    pub(crate) fn too_late() -> Self {
        Self::new(ErrorKind::Timeout, "The deadline passed before the call could start.").not_started()
    }

    pub(crate) fn evidence(&self) -> Evidence {
        self.0.evidence
    }

    pub(crate) fn evidence_mut(&mut self) -> &mut Evidence {
        &mut self.0.evidence
    }

    pub(crate) fn has_stock_message(&self) -> bool {
        self.message() == self.cause_kind().default_message()
    }

    /// An error of `kind` that this one caused.
    pub(crate) fn caused(mut self, kind: ErrorKind) -> Self {
        let mut message = kind.default_message().to_owned();
        // The stock messages of some kinds say that nothing was called, which is not so here.
        if self.cause_kind().is_outage() || !self.has_stock_message() {
            message = format!("{message} The failure: {}", self.message());
        }
        (self.0.kind, self.0.message, self.0.retry_after) = (kind, message.into(), None);
        self
    }
}
