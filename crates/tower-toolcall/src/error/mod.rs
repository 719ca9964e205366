mod kind;
mod layers;

use std::{borrow::Cow, convert::Infallible, error::Error as StdError, fmt, sync::Arc, time::Duration};

use tower::BoxError;

pub use self::kind::ErrorKind;
use crate::{Problem, write::Evidence};

/// Why a call failed.
///
/// The model sees the kind, the message, the wait and the problems. The
/// [source](std::error::Error::source) is for the host alone.
///
/// ```
/// use tower_toolcall::{Error, ErrorKind};
///
/// let error = Error::not_found("There is no city named 'Atlantis'.");
/// assert_eq!(error.kind(), ErrorKind::NotFound);
/// assert!(!error.is_retryable());
/// ```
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
    /// An error of any kind, with a message for the model.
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

    /// What was asked for does not exist.
    pub fn not_found(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// A business refusal. It also says that nothing was written.
    pub fn rejected(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Rejected, message)
    }

    /// The caller may not do this.
    pub fn denied(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Denied, message)
    }

    /// For a rule: this may run only once a person has approved it, for this `reason`.
    pub fn needs_approval(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::ApprovalRequired, reason)
    }

    /// The argument at `path`, a JSON Pointer such as `/days`, cannot be used.
    pub fn invalid_argument(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self::from(ErrorKind::InvalidArguments).with_problems([Problem::new(message).at(path)])
    }

    /// A failure that the model can do nothing about, and is told nothing about.
    pub fn internal(source: impl Into<BoxError>) -> Self {
        Self::from(ErrorKind::Internal).with_source(source)
    }

    /// Replaces the message for the model.
    pub fn with_message(mut self, message: impl Into<Cow<'static, str>>) -> Self {
        self.0.message = message.into();
        self
    }

    /// Replaces the message if the error is of this `kind`.
    pub fn reword(self, kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        if self.kind() == kind { self.with_message(message) } else { self }
    }

    /// Sets the cause, which only the host sees.
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(Arc::from(source.into()));
        self
    }

    /// Says how long to wait before another attempt.
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    /// Adds problems for the model to correct.
    pub fn with_problems(mut self, problems: impl IntoIterator<Item = Problem>) -> Self {
        self.0.problems.extend(problems);
        self
    }

    /// Says that its text may hold other people's words. See [`Tool::untrusted`](crate::Tool::untrusted).
    #[must_use]
    pub fn untrusted(mut self) -> Self {
        self.0.is_untrusted = true;
        self
    }

    /// Whether its text may hold other people's words.
    pub fn is_untrusted(&self) -> bool {
        self.0.is_untrusted
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// For [`ErrorKind::OutcomeUnknown`] and [`ErrorKind::ResultLost`], the failure behind it. Otherwise the kind.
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

    /// For [`ErrorKind::InProgress`], the job that the call goes on as.
    pub fn job_id(&self) -> Option<&str> {
        self.0.id.as_deref().filter(|_| self.0.cause != ErrorKind::ApprovalRequired)
    }

    /// For [`ErrorKind::ApprovalRequired`], the id under which the call waits at a [gate](crate::layer::gate).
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
