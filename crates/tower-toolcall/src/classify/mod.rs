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
/// It is implemented for [`http::Response`] and, with the `reqwest` feature, for reqwest's
/// `Response` and the `Result` that its `send` gives.
pub trait Classify {
    /// The response that a success gives back.
    type Response;

    /// Classifies the status and `Retry-After`, or the transport's error. The body is not read.
    fn classify(self) -> Result<Self::Response, Error>;
}

impl<B> Classify for http::Response<B> {
    type Response = Self;

    fn classify(self) -> Result<Self, Error> {
        classify_status(self.status(), self.headers()).map_or(Ok(self), Err)
    }
}

/// [`Classify`] for a writing function that makes this one request with a client that follows no
/// redirects, such as hyper's. With reqwest, use `SendWrite`.
pub trait ClassifyWrite: Sized {
    /// Classifies the response, and marks a 408 or a 429 [`nothing_written`](Error::nothing_written).
    fn classify_write(self) -> Result<Self, Error>;
}

impl<B> ClassifyWrite for http::Response<B> {
    fn classify_write(self) -> Result<Self, Error> {
        classify_write_status(self.status(), self.headers()).map_or(Ok(self), Err)
    }
}

/// [`Error::reword`] for a `Result`.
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
    fn reword(self, kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Result<T, Error>;
}

impl<T, E: Into<Error>> Reword<T> for Result<T, E> {
    fn reword(self, kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Result<T, Error> {
        self.map_err(|error| error.into().reword(kind, message))
    }
}
