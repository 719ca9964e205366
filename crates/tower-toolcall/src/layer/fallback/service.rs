use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use serde_json::Value;
use tower::{BoxError, Service};

use super::FallbackLayer;
use crate::{Arguments, Call, CallContext, Effect, Error, Reply, call::Ledger, util::WhenReady};

/// Falls back when the inner service fails. It is always ready. See [`FallbackLayer`].
pub struct Fallback<S, T = Arguments, U = Value> {
    inner: S,
    shared: Arc<Shared<T, U>>,
}

struct Shared<T, U> {
    settings: FallbackLayer<T, U>,
    seen: Ledger,
}

impl<T, U> Shared<T, U> {
    /// Outside a tool, a call that an open circuit turns away never learns its effect. It is then
    /// taken to have the most cautious effect of the earlier calls to this service.
    fn effect_of(&self, call: &CallContext) -> Option<Effect> {
        let Some(effect) = call.effect() else { return self.seen.effect() };
        // Only one tool's calls are all alike. Others say nothing of the next, which may be a write.
        if effect != Effect::ReadOnly || (call.ledger().is_counted() && !call.ledger().is_routed()) {
            self.seen.declare(effect);
        }
        Some(effect)
    }
}

impl<S, T, U> Fallback<S, T, U> {
    pub(super) fn new(inner: S, settings: FallbackLayer<T, U>) -> Self {
        Self { inner, shared: Arc::new(Shared { settings, seen: Ledger::default() }) }
    }
}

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

    fn call(&mut self, call: Call<T>) -> Self::Future {
        let primary = WhenReady::new(self.inner.clone(), call.clone());
        ResponseFuture { primary, call: Some(call), shared: self.shared.clone(), second: None }
    }
}

pin_project! {
    /// The future of [`Fallback`].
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

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if let Some(second) = this.second {
            return Pin::new(second).poll(cx);
        }
        let result = ready!(this.primary.poll(cx));
        let call = this.call.take().expect("the primary future ends once");
        let effect = this.shared.effect_of(&call);
        let settings = &this.shared.settings;
        // Outside the idempotency layer, a backup would make a keyed write where no record shows it.
        let is_unrecorded =
            || effect != Some(Effect::ReadOnly) && call.idempotency_key().is_some() && call.holds().next().is_none();
        match result {
            Err(error) if call.wrote_nothing(&error) && !is_unrecorded() && settings.applies.holds(&error) => {
                Pin::new(this.second.insert(settings.alternative.answer(call, effect, error))).poll(cx)
            }
            result => Poll::Ready(result.map_err(|error| call.settle(error))),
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
