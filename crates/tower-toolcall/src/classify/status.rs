use http::{HeaderMap, StatusCode};

use super::retry_after::retry_after;
use crate::{Error, ErrorKind};

/// The error that a response stands for, unless it is a 2xx.
pub(crate) fn classify_status(status: StatusCode, headers: &HeaderMap) -> Option<Error> {
    let kind = match status.as_u16() {
        200..=299 => return None,
        401 | 403 => ErrorKind::Denied,
        402 => ErrorKind::QuotaExhausted,
        404 | 410 => ErrorKind::NotFound,
        429 => ErrorKind::RateLimited,
        408 | 425 | 500 | 502..=599 => ErrorKind::Transient,
        _ => ErrorKind::UpstreamError,
    };
    // A redirect is no refusal: a 303 is a common answer to a write that succeeded.
    // Nor is a status that invites a repeat, as the function may have made other requests.
    // Nor is a 424, which says that something further on failed, and is how we serve `OUTCOME_UNKNOWN`.
    let turned_down = status.is_client_error() || status == StatusCode::NOT_IMPLEMENTED;
    let refused = turned_down && !kind.is_retryable() && status != StatusCode::FAILED_DEPENDENCY;
    let stock = Error::from(if refused && kind == ErrorKind::UpstreamError { ErrorKind::Rejected } else { kind });
    let mut error = Error::new(kind, format!("{} (HTTP {})", stock.message(), status.as_u16()));
    if refused {
        error = error.refused();
    }
    if kind.is_retryable()
        && let Some(wait) = retry_after(headers)
    {
        error = error.with_retry_after(wait);
    }
    Some(error)
}

/// The same for a write's only request, which some statuses show was never acted on.
pub(super) fn classify_write_status(status: StatusCode, headers: &HeaderMap) -> Option<Error> {
    let error = classify_status(status, headers)?;
    let turned_away = matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
    Some(if turned_away { error.nothing_written() } else { error })
}
