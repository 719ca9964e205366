//! Turns statuses, headers and transport errors into an [`Error`].
//!
//! ```
//! use std::time::Duration;
//! use tower_toolcall::{Classify, ErrorKind};
//!
//! let response = http::Response::builder().status(429).header("retry-after", "5").body(())?;
//! let error = response.classify().unwrap_err();
//! assert_eq!(error.kind(), ErrorKind::RateLimited);
//! assert_eq!(error.retry_after(), Some(Duration::from_secs(5)));
//! # Ok::<(), http::Error>(())
//! ```
//!
//! Other failures need only `?`. It converts the errors of `std::io`, serde_json and reqwest, and
//! looks for those, and for tower's and tokio's, among the causes of a [`BoxError`](tower::BoxError)
//! or an `anyhow::Error`. What it does not recognise is [`ErrorKind::Internal`].
//!
//! The message for the model names the status at most. URLs and causes stay in the error's source,
//! and a body is read only where `QuoteErrors` asks for it.

mod errors;
#[cfg(feature = "reqwest")]
mod quote;
#[cfg(feature = "reqwest")]
mod reqwest;
mod retry_after;
#[cfg(feature = "reqwest")]
mod send_write;
mod status;

use std::borrow::Cow;

pub(crate) use self::status::classify_status;
use self::status::classify_write_status;
#[cfg(feature = "reqwest")]
pub use self::{
    quote::{QuoteErrors, QuotingRequest},
    send_write::SendWrite,
};
use crate::{Error, ErrorKind};

/// Lets a 2xx response through, and turns anything else into an [`Error`].
///
/// It is implemented for [`http::Response`] and, with the `reqwest` feature, for reqwest's `Response` and the `Result`
/// that its `send` gives. See the [module](crate::classify) for an example.
pub trait Classify {
    /// The response that a success gives back.
    type Response;

    /// Classifies the status and `Retry-After`, or the transport's error. The body is not read.
    ///
    /// # Errors
    ///
    /// A transport's error is converted as `?` converts it. A status other than 2xx gives this kind:
    ///
    /// | status | kind |
    /// |---|---|
    /// | 401, 403 | `DENIED` |
    /// | 402 | `QUOTA_EXHAUSTED` |
    /// | 404, 410 | `NOT_FOUND` |
    /// | 429 | `RATE_LIMITED` |
    /// | 408, 425, any 5xx but 501 | `TRANSIENT` |
    /// | any other | `UPSTREAM_ERROR` |
    ///
    /// If the status is retryable, the error carries the wait that the response asked for:
    ///
    /// | header | wait |
    /// |---|---|
    /// | `retry-after-ms: 250` | 250 ms. It is read before `Retry-After`. |
    /// | `Retry-After: 5` or `1.5` | That many seconds. |
    /// | `Retry-After:` an HTTP date | From the response's `Date` until then, or from now if it has no `Date`. Zero if it has passed. |
    /// | a negative number, or anything else | None. |
    fn classify(self) -> Result<Self::Response, Error>;
}

impl<B> Classify for http::Response<B> {
    type Response = Self;

    fn classify(self) -> Result<Self, Error> {
        classify_status(self.status(), self.headers()).map_or(Ok(self), Err)
    }
}

/// Classifies the response to the only request that a write makes.
///
/// Use it with a client that follows no redirects, such as hyper's. With reqwest, use `SendWrite`.
///
/// ```
/// use tower_toolcall::{ClassifyWrite, ErrorKind};
///
/// let response = http::Response::builder().status(429).body(())?;
/// assert_eq!(response.classify_write().unwrap_err().kind(), ErrorKind::RateLimited);
/// # Ok::<(), http::Error>(())
/// ```
pub trait ClassifyWrite: Sized {
    /// Lets a 2xx response through, and turns any other into an [`Error`].
    ///
    /// # Errors
    ///
    /// Fails as [`Classify::classify`] does. A 408 or a 429 is also marked [`nothing_written`](Error::nothing_written),
    /// so that the write may be retried.
    fn classify_write(self) -> Result<Self, Error>;
}

impl<B> ClassifyWrite for http::Response<B> {
    fn classify_write(self) -> Result<Self, Error> {
        classify_write_status(self.status(), self.headers()).map_or(Ok(self), Err)
    }
}

/// Replaces the message of one kind of error in a `Result`, as [`Error::reword`] does.
///
/// ```
/// use tower_toolcall::{Classify, ErrorKind, Reword};
///
/// let response = http::Response::builder().status(404).body(())?;
/// let result = response.classify().reword(ErrorKind::NotFound, "There is no city named 'Atlantis'.");
/// assert_eq!(result.unwrap_err().message(), "There is no city named 'Atlantis'.");
/// # Ok::<(), http::Error>(())
/// ```
pub trait Reword<T> {
    /// Replaces the message for the model if this is an error of that `kind`.
    ///
    /// # Errors
    ///
    /// Returns the original error converted to an [`Error`], with the new message if it is of that `kind`.
    fn reword(self, kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Result<T, Error>;
}

impl<T, E: Into<Error>> Reword<T> for Result<T, E> {
    fn reword(self, kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Result<T, Error> {
        self.map_err(|error| error.into().reword(kind, message))
    }
}
