use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use serde_json::Value;
use tower::{BoxError, Service};

use super::FallbackLayer;
use crate::{Arguments, Call, Error, Reply, kit::WhenReady, write::Beneath};

/// Falls back when the inner service fails. It is always ready. See [`FallbackLayer`].
pub struct Fallback<S, T = Arguments, U = Value> {
    inner: S,
    shared: Arc<Shared<T, U>>,
}

struct Shared<T, U> {
    settings: FallbackLayer<T, U>,
    beneath: Beneath,
}

impl<S: Clone, T, U> Fallback<S, T, U> {
    pub(super) fn new(inner: S, settings: FallbackLayer<T, U>) -> Self {
        Self { shared: Arc::new(Shared { settings, beneath: Beneath::new(&inner) }), inner }
    }
}

inner_accessors!(Fallback<S, T, U>);

impl<S, T, U> Service<Call<T>> for Fallback<S, T, U>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>> + Clone,
    T: Clone + Send + 'static,
    U: Send + 'static,
{
    type Response = Reply<U>;
    type Error = Error;
    type Future = ResponseFuture<S, T, U>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, call: Call<T>) -> Self::Future {
        let primary = WhenReady::new(self.inner.clone(), call.clone());
        ResponseFuture { primary, call: Some(call), shared: self.shared.clone(), second: None }
    }
}

pin_project! {
    /// The future of [`Fallback`].
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S, T, U>
    where
        S: Service<Call<T>>,
    {
        #[pin]
        primary: WhenReady<S, T>,
        call: Option<Call<T>>,
        shared: Arc<Shared<T, U>>,
        second: Option<crate::ResponseFuture<U>>,
    }
}

impl<S, T, U> Future for ResponseFuture<S, T, U>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>>,
    T: Send + 'static,
    U: Send + 'static,
{
    type Output = Result<Reply<U>, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if let Some(second) = this.second {
            return Pin::new(second).poll(cx);
        }
        let result = ready!(this.primary.poll(cx));
        let call = this.call.take().expect("the primary future ends once");
        let Shared { settings, beneath } = &**this.shared;
        let result = result.map_err(|error| call.pass_on(error));
        beneath.learn(&call, result.as_ref());
        match result {
            Err(error) if beneath.may_replace(&call, &error) && settings.applies.holds(&error) => {
                let effect = beneath.effect_of(&call);
                Pin::new(this.second.insert(settings.alternative.answer(call, effect, error))).poll(cx)
            }
            result => Poll::Ready(result),
        }
    }
}

impl<S: Clone, T, U> Clone for Fallback<S, T, U> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), shared: self.shared.clone() }
    }
}

opaque_debug!(Fallback<S, T, U>);
opaque_debug!(ResponseFuture<S, T, U> where S: Service<Call<T>>);
