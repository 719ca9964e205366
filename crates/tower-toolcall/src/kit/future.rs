use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::{Error, Reply};

/// A boxed future of a reply. A [`Tool`](crate::Tool) returns one, and so can a service of your own.
///
/// ```
/// use tower_toolcall::{Error, Reply, ResponseFuture};
///
/// fn stock(item: &str) -> ResponseFuture<u32> {
///     match item {
///         "tea" => ResponseFuture::new(async { Ok(Reply::new(12)) }),
///         _ => ResponseFuture::failed(Error::not_found("There is no such item.")),
///     }
/// }
///
/// # #[tokio::main] async fn main() {
/// assert_eq!(stock("tea").await.unwrap().into_data(), 12);
/// assert!(stock("soap").await.is_err());
/// # }
/// ```
#[must_use = "futures do nothing unless polled"]
pub struct ResponseFuture<U = Value>(Result<BoxFuture<'static, Result<Reply<U>, Error>>, Option<Error>>);

impl<U> ResponseFuture<U> {
    /// Boxes `future`.
    pub fn new(future: impl Future<Output = Result<Reply<U>, Error>> + Send + 'static) -> Self {
        Self(Ok(Box::pin(future)))
    }

    /// Makes a future that fails at once with `error`.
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
