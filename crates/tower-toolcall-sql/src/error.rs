//! No error here is made from a URL, which may hold a password.

use std::borrow::Cow;

use tower::BoxError;
use tower_toolcall::{Error, ErrorKind};

pub(crate) fn misconfigured(message: impl Into<Cow<'static, str>>) -> Error {
    Error::new(ErrorKind::Misconfigured, message)
}

pub(crate) fn unavailable(cause: impl Into<BoxError>) -> Error {
    Error::new(ErrorKind::Transient, "The database is not available.").with_source(cause)
}

/// A failure to open the store that will be the same next time.
pub(crate) fn unusable(cause: sqlx::Error) -> Error {
    misconfigured("The database cannot be used as it is set up.").with_source(cause)
}

/// The database's own code for the error.
pub(crate) fn code(error: &sqlx::Error) -> Option<Cow<'_, str>> {
    error.as_database_error()?.code()
}
