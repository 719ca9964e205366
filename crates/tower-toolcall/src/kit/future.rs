use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::{Error, Reply};

/// The future of a service whose type is erased, such as a [`Tool`](crate::Tool).
#[must_use = "futures do nothing unless polled"]
pub struct ResponseFuture<U = Value>(Result<BoxFuture<'static, Result<Reply<U>, Error>>, Option<Error>>);

impl<U> ResponseFuture<U> {
    /// Boxes `future`.
    pub fn new(future: impl Future<Output = Result<Reply<U>, Error>> + Send + 'static) -> Self {
        Self(Ok(Box::pin(future)))
    }

    /// A future that fails at once.
    pub fn failed(error: Error) -> Self {
        Self(Err(Some(error)))
    }
}

impl<U> Future for ResponseFuture<U> {
    type Output = Result<Reply<U>, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match &mut self.0 {
            Ok(future) => future.as_mut().poll(cx),
            Err(error) => Poll::Ready(Err(error.take().expect("future polled after completion"))),
        }
    }
}

opaque_debug!(ResponseFuture<U>);
