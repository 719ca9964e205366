mod kind;
mod layers;

use std::{borrow::Cow, convert::Infallible, error::Error as StdError, fmt, sync::Arc, time::Duration};

use tower::BoxError;

pub use self::kind::ErrorKind;
use crate::{Problem, write::Evidence};

/// The error of a call, with one part for the model and one for the host.
///
/// The model sees the [kind](Self::kind), the [message](Self::message), the [wait](Self::retry_after) and the
/// [problems](Self::problems). The [source](std::error::Error::source) is for the host alone, so URLs and other details
/// belong there.
///
/// ```
/// use std::time::Duration;
///
/// use tower_toolcall::{Error, ErrorKind};
///
/// let missing = Error::not_found("There is no city named 'Atlantis'.");
/// assert!(!missing.is_retryable());
///
/// let busy = Error::new(ErrorKind::Transient, "The forecast is being updated.")
///     .with_retry_after(Duration::from_secs(5))
///     .with_source("table `forecasts` is locked");
/// assert!(busy.is_retryable());
/// assert_eq!(busy.to_string(), "TRANSIENT: The forecast is being updated.");
/// ```
///
/// `?` converts the errors of several other crates: see [`classify`](crate::classify).
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    /// What the kind was before it became `OutcomeUnknown` or `ResultLost`.
    cause: ErrorKind,
    message: Cow<'static, str>,
    retry_after: Option<Duration>,
    problems: Vec<Problem>,
    /// The job that the call goes on as, or the approval that it waits for.
    id: Option<String>,
    source: Option<Arc<dyn StdError + Send + Sync>>,
    fallback_errors: Vec<Error>,
    evidence: Evidence,
    retries_spent: bool,
    is_untrusted: bool,
}

impl Error {
    /// Makes an error of any kind, with a message for the model.
    pub fn new(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Details {
            kind,
            cause: kind,
            message: message.into(),
            retry_after: None,
            problems: Vec::new(),
            id: None,
            source: None,
            fallback_errors: Vec::new(),
            evidence: Evidence::of(kind),
            retries_spent: false,
            is_untrusted: false,
        }))
    }

    /// Makes a `NOT_FOUND` error, for something that the call asked for and that does not exist.
    pub fn not_found(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// Makes a `REJECTED` error, for a call that a business rule refuses. Return it only if nothing was written.
    pub fn rejected(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Rejected, message)
    }

    /// Makes a `DENIED` error, for something that the caller may not do.
    pub fn denied(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Denied, message)
    }

    /// Makes an `APPROVAL_REQUIRED` error, with which a rule asks for a person's approval and gives the `reason`.
    pub fn needs_approval(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::ApprovalRequired, reason)
    }

    /// Makes an `INVALID_ARGUMENTS` error about the argument at `path`, which is a JSON Pointer such as `/days`.
    pub fn invalid_argument(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self::from(ErrorKind::InvalidArguments).with_problems([Problem::new(message).at(path)])
    }

    /// Makes an `INTERNAL` error, for a failure that the model can do nothing about. Only the host sees `source`.
    pub fn internal(source: impl Into<BoxError>) -> Self {
        Self::from(ErrorKind::Internal).with_source(source)
    }

    /// Replaces the message for the model.
    #[must_use]
    pub fn with_message(mut self, message: impl Into<Cow<'static, str>>) -> Self {
        self.0.message = message.into();
        self
    }

    /// Replaces the message if the error is of this `kind`.
    #[must_use]
    pub fn reword(self, kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        if self.kind() == kind { self.with_message(message) } else { self }
    }

    /// Sets the cause, which only the host sees.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(Arc::from(source.into()));
        self
    }

    /// Sets how long to wait before another attempt.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    /// Adds [`Problem`]s for the model to correct.
    #[must_use]
    pub fn with_problems(mut self, problems: impl IntoIterator<Item = Problem>) -> Self {
        self.0.problems.extend(problems);
        self
    }

    /// Marks the error's text as untrusted. See [`Tool::untrusted`](crate::Tool::untrusted).
    #[must_use]
    pub fn untrusted(mut self) -> Self {
        self.0.is_untrusted = true;
        self
    }

    /// Whether the error's text is marked as [untrusted](Self::untrusted).
    pub fn is_untrusted(&self) -> bool {
        self.0.is_untrusted
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The kind of the failure behind an [`OutcomeUnknown`](ErrorKind::OutcomeUnknown) or a
    /// [`ResultLost`](ErrorKind::ResultLost), such as `Timeout`.
    ///
    /// For any other error, this is its [`kind`](Self::kind).
    pub fn cause_kind(&self) -> ErrorKind {
        self.0.cause
    }

    /// The message for the model.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Whether the same call may succeed later.
    pub fn is_retryable(&self) -> bool {
        self.0.kind.is_retryable()
    }

    /// The wait that an upstream, a breaker or the function asked for.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// What the model has to correct.
    pub fn problems(&self) -> &[Problem] {
        &self.0.problems
    }

    /// The id of the job that the call continues as, if the kind is [`ErrorKind::InProgress`].
    pub fn job_id(&self) -> Option<&str> {
        self.0.id.as_deref().filter(|_| self.0.cause != ErrorKind::ApprovalRequired)
    }

    /// The id under which the call waits at a [gate](crate::layer::gate), if the kind is
    /// [`ErrorKind::ApprovalRequired`].
    pub fn approval_id(&self) -> Option<&str> {
        self.0.id.as_deref().filter(|_| self.0.kind == ErrorKind::ApprovalRequired)
    }

    /// How each fallback failed after this error, in the order they were tried.
    pub fn fallback_errors(&self) -> &[Error] {
        &self.0.fallback_errors
    }
}

impl From<ErrorKind> for Error {
    /// An error with the kind's stock message.
    fn from(kind: ErrorKind) -> Self {
        Self::new(kind, kind.default_message())
    }
}

impl From<Infallible> for Error {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind(), self.message())?;
        self.problems().iter().try_for_each(|problem| write!(f, "\n- {problem}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Error");
        fields.field("kind", &self.kind()).field("message", &self.message());
        if let Some(wait) = &self.0.retry_after {
            fields.field("retry_after", wait);
        }
        if !self.problems().is_empty() {
            fields.field("problems", &self.problems());
        }
        if let Some(source) = &self.0.source {
            fields.field("source", source);
        }
        if !self.fallback_errors().is_empty() {
            fields.field("fallback_errors", &self.fallback_errors());
        }
        fields.finish()
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
