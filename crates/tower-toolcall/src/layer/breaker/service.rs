use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Layer, Service};

use super::{
    CircuitBreaker,
    circuit_ref::{CircuitRef, Lender},
    permit::Permit,
};
use crate::{Call, CallContext, Error, kit::WhenReady};

/// Refuses calls while its circuit is open. See [`CircuitBreakerLayer`](super::CircuitBreakerLayer).
///
/// It is always ready, so an open circuit answers at once and takes no permit from a limit inside.
#[derive(Clone, Debug)]
pub struct Breaker<S> {
    inner: S,
    breaker: Lender,
}

inner_accessors!(Breaker<S>);

impl<S> Layer<S> for CircuitBreaker {
    type Service = Breaker<S>;

    fn layer(&self, inner: S) -> Breaker<S> {
        Breaker { inner, breaker: Lender::new(self.clone()) }
    }
}

impl<S, T> Service<Call<T>> for Breaker<S>
where
    S: Service<Call<T>, Error: Into<BoxError>> + Clone,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S, T>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, call: Call<T>) -> Self::Future {
        ResponseFuture::new(self.breaker.lend(), &self.inner, call)
    }
}

pin_project! {
    /// The future of [`Breaker`].
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S, T>
    where
        S: Service<Call<T>>,
    {
        #[pin]
        future: WhenReady<S, T>,
        permit: Option<Permit>,
        context: CallContext,
    }
}

impl<S: Service<Call<T>> + Clone, T> ResponseFuture<S, T> {
    pub(super) fn new(breaker: CircuitRef, inner: &S, call: Call<T>) -> Self {
        let context = call.context().clone();
        match Permit::acquire(breaker) {
            Ok(permit) => Self { future: WhenReady::new(inner.clone(), call), permit: Some(permit), context },
            Err(error) => Self { future: WhenReady::refused(call.pass_on(error)), permit: None, context },
        }
    }
}

impl<S, T> Future for ResponseFuture<S, T>
where
    S: Service<Call<T>, Error: Into<BoxError>>,
{
    type Output = Result<S::Response, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some(permit) = this.permit
            && permit.is_candidate()
            && let Err(error) = ready!(permit.poll_turn(cx))
        {
            *this.permit = None;
            this.future.set(WhenReady::refused(this.context.pass_on(error)));
        }
        let result = ready!(this.future.poll(cx));
        let Some(permit) = this.permit.take() else { return Poll::Ready(result) };
        permit.finish(this.context, result.as_ref().err());
        Poll::Ready(result.map_err(|error| this.context.pass_on(error)))
    }
}

opaque_debug!(ResponseFuture<S, T> where S: Service<Call<T>>);
