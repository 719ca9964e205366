use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::future::BoxFuture;
use pin_project_lite::pin_project;
use serde_json::Value;
use tower::{BoxError, Service};

use super::WhenReady;
use crate::{Call, CallContext, Error, Reply};

/// The future of a service whose type is erased, such as a [`Tool`](crate::Tool).
#[must_use = "futures do nothing unless polled"]
pub struct ResponseFuture<U = Value>(Result<BoxFuture<'static, Result<Reply<U>, Error>>, Option<Error>>);

impl<U> ResponseFuture<U> {
    pub(crate) fn new(future: impl Future<Output = Result<Reply<U>, Error>> + Send + 'static) -> Self {
        Self(Ok(Box::pin(future)))
    }

    pub(crate) fn failed(error: Error) -> Self {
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

/// A service that waits for its own readiness inside its future.
pub(crate) trait Erased<T, U>: Send + Sync {
    fn call(&self, call: Call<T>) -> ResponseFuture<U>;
}

/// A boxed service that is always ready. Unlike tower's boxes, it clones without allocating.
pub(crate) struct Route<T, U>(pub(crate) Arc<dyn Erased<T, U>>);

impl<T: Send + 'static, U: 'static> Route<T, U> {
    /// Boxes `service`. Its errors become ours, and its panics stay in their call.
    pub(crate) fn new<S>(service: S) -> Self
    where
        S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        Self(Arc::new(Stack(service)))
    }
}

impl<T, U> Route<T, U> {
    pub(crate) fn send(&self, call: Call<T>) -> ResponseFuture<U> {
        self.0.call(call)
    }
}

impl<T, U> Clone for Route<T, U> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

opaque_debug!(Route<T, U>);

struct Stack<S>(S);

impl<S, T, U> Erased<T, U> for Stack<S>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    T: Send + 'static,
{
    fn call(&self, call: Call<T>) -> ResponseFuture<U> {
        let context = call.context().clone();
        ResponseFuture::new(Contained { future: WhenReady::new(self.0.clone(), call), context })
    }
}

pin_project! {
    /// Keeps a panic in its call, and settles the error that leaves it.
    pub(crate) struct Contained<F> {
        #[pin]
        future: F,
        context: CallContext,
    }
}

impl<F> Contained<F> {
    pub(crate) fn new(future: F, context: CallContext) -> Self {
        Self { future, context }
    }
}

impl<F: Future<Output = Result<R, Error>>, R> Future for Contained<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let poll = catch_unwind(AssertUnwindSafe(|| this.future.poll(cx)));
        let result = ready!(poll.unwrap_or_else(|panic| Poll::Ready(Err(Error::from_panic(panic)))));
        Poll::Ready(result.map_err(|error| this.context.hand_over(error)))
    }
}
