use std::fmt;

use serde::{Deserialize, Serialize};

/// The kind of an [`Error`](crate::Error), which decides what each layer does by default.
///
/// The model reads it as the envelope's `code`.
///
/// ```
/// use tower_toolcall::ErrorKind;
///
/// let kind = ErrorKind::RateLimited;
/// assert_eq!(kind.code(), "RATE_LIMITED");
/// // The upstream is healthy, but has no answer for now.
/// assert!(kind.is_retryable() && kind.is_unavailable() && !kind.is_outage());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The arguments fail the schema, or the function's own check.
    InvalidArguments,
    /// No function has that name.
    UnknownFunction,
    /// A plan, or the calls of one turn, failed a check or a rule.
    InvalidPlan,
    /// This call never started, because another call of its turn was refused or a step that it needs failed.
    NotRun,
    /// What was asked for does not exist: 404 or 410.
    NotFound,
    /// The function refused for a reason of its own, such as a business rule. Nothing was written.
    Rejected,
    /// The caller may not do this: 401, 403, or a refused approval.
    Denied,
    /// A person has to approve the call, and has not.
    ApprovalRequired,
    /// The idempotency key was used before, for other arguments.
    KeyConflict,
    /// The upstream sent a 4xx that has no other kind, a 501, a redirect, or a body that does not decode.
    UpstreamError,
    /// Too many requests: 429.
    RateLimited,
    /// A 402, or a 429 that waiting will not cure.
    QuotaExhausted,
    /// The set-up is wrong: a model provider refused the key or the model, or a keyed write cannot be recorded safely.
    Misconfigured,
    /// The conversation is longer than the model can read.
    ContextOverflow,
    /// A fault that may pass: 408, 425 or another 5xx.
    Transient,
    /// The connection failed or broke.
    NetworkError,
    /// A timeout or a deadline passed.
    Timeout,
    /// A circuit breaker is open.
    CircuitOpen,
    /// A queue is full, or a service did not become ready in time.
    Overloaded,
    /// A panic, or an error that nobody classified.
    Internal,
    /// The call is still running in the [background](crate::background), as a job.
    InProgress,
    /// A write failed after it had started, and may have happened.
    OutcomeUnknown,
    /// A write took effect, and its result could not be given.
    ResultLost,
}

impl ErrorKind {
    /// The envelope's `code`, such as `RATE_LIMITED`.
    pub fn code(self) -> &'static str {
        match self {
            Self::InvalidArguments => "INVALID_ARGUMENTS",
            Self::UnknownFunction => "UNKNOWN_FUNCTION",
            Self::InvalidPlan => "INVALID_PLAN",
            Self::NotRun => "NOT_RUN",
            Self::NotFound => "NOT_FOUND",
            Self::Rejected => "REJECTED",
            Self::Denied => "DENIED",
            Self::ApprovalRequired => "APPROVAL_REQUIRED",
            Self::KeyConflict => "KEY_CONFLICT",
            Self::UpstreamError => "UPSTREAM_ERROR",
            Self::RateLimited => "RATE_LIMITED",
            Self::QuotaExhausted => "QUOTA_EXHAUSTED",
            Self::Misconfigured => "MISCONFIGURED",
            Self::ContextOverflow => "CONTEXT_OVERFLOW",
            Self::Transient => "TRANSIENT",
            Self::NetworkError => "NETWORK_ERROR",
            Self::Timeout => "TIMEOUT",
            Self::CircuitOpen => "CIRCUIT_OPEN",
            Self::Overloaded => "OVERLOADED",
            Self::Internal => "INTERNAL",
            Self::InProgress => "IN_PROGRESS",
            Self::OutcomeUnknown => "OUTCOME_UNKNOWN",
            Self::ResultLost => "RESULT_LOST",
        }
    }

    /// Whether the same call may succeed later.
    pub fn is_retryable(self) -> bool {
        self.is_outage() || matches!(self, Self::NotRun | Self::RateLimited | Self::CircuitOpen | Self::Overloaded)
    }

    /// Whether the upstream is failing, as opposed to answering with a refusal. A breaker counts these.
    pub fn is_outage(self) -> bool {
        matches!(self, Self::Transient | Self::NetworkError | Self::Timeout)
    }

    /// Whether no answer could be had, so that a stale answer or a fallback is better than none.
    pub fn is_unavailable(self) -> bool {
        self.is_outage()
            || matches!(
                self,
                Self::RateLimited
                    | Self::QuotaExhausted
                    | Self::Misconfigured
                    | Self::CircuitOpen
                    | Self::Overloaded
                    | Self::Internal
            )
    }

    /// The request was understood and turned down.
    pub(crate) fn is_refusal(self) -> bool {
        matches!(
            self,
            Self::InvalidArguments
                | Self::UnknownFunction
                | Self::InvalidPlan
                | Self::NotFound
                | Self::Rejected
                | Self::Denied
                | Self::ApprovalRequired
                | Self::KeyConflict
        )
    }

    pub(super) fn default_message(self) -> &'static str {
        match self {
            Self::InvalidArguments => "The arguments are not valid. Correct them and call again.",
            Self::UnknownFunction => "There is no such function.",
            Self::InvalidPlan => "The plan was refused, and none of it ran.",
            Self::NotRun => "This call did not run.",
            Self::NotFound => "What was asked for does not exist.",
            Self::Rejected => "The request was refused.",
            Self::Denied => "This is not permitted.",
            Self::ApprovalRequired => "A person has to approve this call, so it did not run.",
            Self::KeyConflict => "This key was already used with other arguments, so the call did not run.",
            Self::UpstreamError => "The service gave an answer that could not be used.",
            Self::RateLimited => "The service is getting too many requests.",
            Self::QuotaExhausted => "The quota for this service is used up.",
            Self::Misconfigured => "The service is not set up correctly.",
            Self::ContextOverflow => "The conversation is longer than the model can read.",
            Self::Transient => "The service failed, and may recover.",
            Self::NetworkError => "The connection to the service failed.",
            Self::Timeout => "The call took too long.",
            Self::CircuitOpen => "The service keeps failing, so it was not called.",
            Self::Overloaded => "The service is too busy, so it was not called.",
            Self::Internal => "The call failed because of an internal error.",
            Self::InProgress => {
                "The call is still running. Do not repeat it: pass its jobId to get_job for the outcome."
            }
            Self::OutcomeUnknown => {
                "The call had started when it failed, so it may or may not have taken effect. \
                 Do not repeat it: check whether it did, or tell the user."
            }
            Self::ResultLost => "The write happened and took effect, but its result is lost. Do not repeat it.",
        }
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.code())
    }
}
