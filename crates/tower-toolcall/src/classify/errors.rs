//! Recognises other crates' errors, however they are wrapped.

use std::{error::Error as StdError, io, iter, sync::Arc};

use tower::BoxError;

use crate::{Error, ErrorKind};

type Cause = dyn StdError + 'static;

/// Ends the search in a chain of causes that loops.
const MAX_CAUSES: usize = 64;

impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        match error.downcast::<Self>() {
            Ok(ours) => *ours,
            Err(error) => classify_chain(&*error).with_source(error),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        classify_chain(&error).with_source(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        classify_chain(&error).with_source(error)
    }
}

#[cfg(feature = "anyhow")]
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        // This sees through `context` and nothing else, so what it finds is the function's own.
        match error.downcast_ref::<Self>() {
            Some(ours) if (*error).is::<Self>() => ours.clone(),
            Some(ours) => ours.clone().with_source(error),
            None => classify_chain(&*error).with_source(error),
        }
    }
}

/// The outermost cause that is recognised decides.
fn classify_chain(error: &Cause) -> Error {
    causes(error).find_map(recognise).unwrap_or_else(|| ErrorKind::Internal.into())
}

pub(super) fn causes(error: &Cause) -> impl Iterator<Item = &Cause> {
    iter::successors(Some(error), |&error| match downcast::<io::Error>(error) {
        // Its `source` skips the error that it wraps.
        Some(io) => io.get_ref().map(|wrapped| wrapped as &Cause),
        None => error.source(),
    })
    .take(MAX_CAUSES)
}

fn recognise(error: &Cause) -> Option<Error> {
    if let Some(ours) = downcast::<Error>(error) {
        // Wrapped or shared, it may be about another call, or about one step of several.
        return Some(ours.clone().secondhand());
    }
    #[cfg(feature = "reqwest")]
    if let Some(error) = downcast(error) {
        return Some(super::reqwest::classify_error(error));
    }
    let kind = if let Some(error) = downcast::<io::Error>(error) {
        io_kind(error.kind())?
    } else if let Some(error) = downcast::<serde_json::Error>(error) {
        error.io_error_kind().map_or(Some(ErrorKind::UpstreamError), io_kind)?
    } else if downcast::<tower::timeout::error::Elapsed>(error).is_some()
        || downcast::<tokio::time::error::Elapsed>(error).is_some()
    {
        ErrorKind::Timeout
    } else if downcast::<tower::load_shed::error::Overloaded>(error).is_some() {
        ErrorKind::Overloaded
    } else {
        return None;
    };
    Some(kind.into())
}

/// Also looks inside a `Box` or an `Arc`, whose `source` skips the error that it holds.
fn downcast<E: StdError + 'static>(error: &Cause) -> Option<&E> {
    (error.downcast_ref::<E>())
        .or_else(|| error.downcast_ref::<Box<E>>().map(Box::as_ref))
        .or_else(|| error.downcast_ref::<Arc<E>>().map(Arc::as_ref))
        .or_else(|| error.downcast_ref::<Arc<dyn StdError + Send + Sync>>()?.downcast_ref())
}

fn io_kind(kind: io::ErrorKind) -> Option<ErrorKind> {
    use io::ErrorKind::*;
    match kind {
        TimedOut => Some(ErrorKind::Timeout),
        ConnectionRefused | ConnectionReset | ConnectionAborted | NotConnected | BrokenPipe | UnexpectedEof
        | HostUnreachable | NetworkUnreachable | NetworkDown | AddrNotAvailable => Some(ErrorKind::NetworkError),
        _ => None,
    }
}
