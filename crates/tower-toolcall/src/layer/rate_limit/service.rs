use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Layer, Service};

use super::{Admission, RateLimiter, limiter::Decision};
use crate::{Call, CallContext, Error, ErrorKind, kit::WhenReady};

/// Refuses calls that are over a limit. See [`RateLimitLayer`](super::RateLimitLayer).
///
/// It is always ready, so one caller's excess holds up no other, and takes no permit from a limit inside.
#[derive(Clone, Debug)]
pub struct RateLimit<S> {
    inner: S,
    limiter: RateLimiter,
}

inner_accessors!(RateLimit<S>);

impl<S> Layer<S> for RateLimiter {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimit { inner, limiter: self.clone() }
    }
}

impl<S, T> Service<Call<T>> for RateLimit<S>
where
    S: Service<Call<T>, Error: Into<BoxError>> + Clone,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S, T>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<T>) -> Self::Future {
        let (decision, context) = (self.limiter.decide(&call), call.context().clone());
        ResponseFuture { decision, context, future: WhenReady::new(self.inner.clone(), call) }
    }
}

pin_project! {
    /// The future of [`RateLimit`].
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S, T>
    where
        S: Service<Call<T>>,
    {
        decision: Decision,
        #[pin]
        future: WhenReady<S, T>,
        context: CallContext,
    }
}

impl<S, T> Future for ResponseFuture<S, T>
where
    S: Service<Call<T>, Error: Into<BoxError>>,
{
    type Output = Result<S::Response, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if let Decision::Pending(asking) = this.decision {
            *this.decision = Decision::Made(ready!(asking.as_mut().poll(cx)));
        }
        if let Decision::Made(Admission::Wait(wait)) = *this.decision {
            let error = Error::new(ErrorKind::RateLimited, "This call is over the rate limit, so it did not run.");
            return Poll::Ready(Err(this.context.pass_on(error.with_retry_after(wait).not_started())));
        }
        this.future.poll(cx).map_err(|error| this.context.pass_on(error))
    }
}

opaque_debug!(ResponseFuture<S, T> where S: Service<Call<T>>);
