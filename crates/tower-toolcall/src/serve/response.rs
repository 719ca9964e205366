//! Where an outcome becomes a response.

use bytes::Bytes;
use http::{
    HeaderValue, Response, StatusCode,
    header::{ALLOW, CONTENT_TYPE, RETRY_AFTER},
};
use http_body_util::Full;
use serde::Serialize;

use crate::{Envelope, Error, ErrorKind, Reply, envelope::whole_seconds};

/// An error, and how HTTP says it.
pub(super) struct Failure {
    status: StatusCode,
    error: Error,
    allow: Option<&'static str>,
}

impl Failure {
    /// A fault of the request itself, for which HTTP has a closer status than the error's kind does.
    pub(super) fn new(status: StatusCode, error: Error) -> Self {
        Self { status, error, allow: None }
    }

    pub(super) fn wrong_method(allow: &'static str) -> Self {
        let error = Error::new(ErrorKind::Rejected, format!("This path takes only {allow}."));
        Self { status: StatusCode::METHOD_NOT_ALLOWED, error, allow: Some(allow) }
    }
}

impl Error {
    /// Turns the error into an HTTP response, for a handler of your own: its [`Envelope`], with the status for its
    /// kind.
    ///
    /// The body never has the error's source. The error itself is among the response's extensions, for a layer to log.
    ///
    /// ```
    /// let response = tower_toolcall::Error::not_found("There is no such order.").into_http();
    /// assert_eq!(response.status(), 404);
    /// ```
    pub fn into_http(self) -> Response<Full<Bytes>> {
        respond(Err(self.into()))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(status_of(error.kind()), error)
    }
}

/// Clients and proxies repeat a request on 408, 409, 425, 429 and 5xx, so those are only for a call
/// that is safe to repeat.
fn status_of(kind: ErrorKind) -> StatusCode {
    match kind {
        ErrorKind::InProgress => StatusCode::ACCEPTED,
        ErrorKind::InvalidArguments => StatusCode::BAD_REQUEST,
        ErrorKind::QuotaExhausted => StatusCode::PAYMENT_REQUIRED,
        ErrorKind::Denied | ErrorKind::ApprovalRequired => StatusCode::FORBIDDEN,
        ErrorKind::UnknownFunction | ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::InvalidPlan | ErrorKind::KeyConflict | ErrorKind::Rejected | ErrorKind::ContextOverflow => {
            StatusCode::UNPROCESSABLE_ENTITY
        }
        ErrorKind::OutcomeUnknown | ErrorKind::ResultLost => StatusCode::FAILED_DEPENDENCY,
        ErrorKind::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::Internal | ErrorKind::Misconfigured => StatusCode::INTERNAL_SERVER_ERROR,
        ErrorKind::UpstreamError | ErrorKind::Transient | ErrorKind::NetworkError => StatusCode::BAD_GATEWAY,
        ErrorKind::NotRun | ErrorKind::CircuitOpen | ErrorKind::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::Timeout => StatusCode::GATEWAY_TIMEOUT,
    }
}

pub(super) fn respond(outcome: Result<Reply, Failure>) -> Response<Full<Bytes>> {
    let Failure { status, error, allow } = match outcome {
        Ok(reply) => return json(&Envelope::from(Ok(reply))),
        Err(failure) => failure,
    };
    let mut response = json(&Envelope::from(Err(error.clone())));
    *response.status_mut() = status;
    // Some clients take the header alone as leave to repeat.
    if let Some(wait) = error.retry_after().filter(|_| error.kind() != ErrorKind::OutcomeUnknown) {
        response.headers_mut().insert(RETRY_AFTER, whole_seconds(wait).into());
    }
    if let Some(allow) = allow {
        response.headers_mut().insert(ALLOW, HeaderValue::from_static(allow));
    }
    response.extensions_mut().insert(error);
    response
}

pub(super) fn json(body: &impl Serialize) -> Response<Full<Bytes>> {
    let body = serde_json::to_vec(body).expect("a body holds only JSON");
    let mut response = Response::new(Full::from(body));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
