use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::{IdempotencyLayer, admit, keeper::Record, key::Key, key::Source, key::fingerprint};
use crate::{Arguments, Call, CallContext, Effect, Error, ErrorKind, Reply, util::WhenReady};

/// Runs a write at most once for each key. It is always ready. See [`IdempotencyLayer`].
#[derive(Clone, Debug)]
pub struct Idempotency<S> {
    pub(super) inner: S,
    pub(super) settings: Arc<IdempotencyLayer>,
}

impl<S> Idempotency<S> {
    /// The record that the call needs, if it needs one.
    fn record_of(&self, call: &Call) -> Result<Option<Record>, Error> {
        let settings = &self.settings;
        // Only beneath a tool and above its function does the ledger show what was written.
        let binding = call.binding().filter(|_| call.ledger().is_counted());
        if binding.map_or(call.effect(), |binding| Some(binding.definition.effect())) == Some(Effect::ReadOnly) {
            return Ok(None);
        }
        let Some(binding) = binding else {
            if call.idempotency_key().is_none() && matches!(settings.source, Source::Call) {
                return Ok(None);
            }
            return Err(misconfigured("give `IdempotencyLayer` to `Tool::layer` or `Tools::layer`"));
        };
        let Some(key) = settings.source.key(call) else { return Ok(None) };
        let scoped = key.scoped(binding.definition.name(), call.caller());
        // A layer further out holds this very key.
        if call.hold().is_some() && (matches!(key, Key::Given(_)) || call.idempotency_key() == Some(&scoped)) {
            return Ok(None);
        }
        if call.caller().is_none() && !settings.allows_anonymous {
            return Err(misconfigured("a keyed call needs a caller, or `IdempotencyLayer::allow_anonymous`"));
        }
        Ok(Some(Record {
            settings: settings.clone(),
            key: scoped,
            fingerprint: fingerprint(call.input()),
            effect: binding.definition.effect(),
            timeout: binding.timeout,
        }))
    }
}

fn misconfigured(remedy: &'static str) -> Error {
    tracing::error!("a keyed write was refused: {remedy}");
    let message = "The service is not set up to record this call, so it did not run.";
    Error::new(ErrorKind::Misconfigured, message).with_source(remedy).nothing_written()
}

impl<S> Service<Call> for Idempotency<S>
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
{
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture<S>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call) -> Self::Future {
        let Some(record) = self.record_of(&call).transpose() else {
            let context = call.context().clone();
            return ResponseFuture {
                state: State::Passing { future: WhenReady::new(self.inner.clone(), call), context },
            };
        };
        call.declare_keyed();
        let future = match record {
            Ok(record) => crate::ResponseFuture::new(admit::call(Arc::new(record), self.inner.clone(), call)),
            Err(error) => crate::ResponseFuture::failed(error),
        };
        ResponseFuture { state: State::Keyed { future } }
    }
}

pin_project! {
    /// The future of [`Idempotency`].
    pub struct ResponseFuture<S>
    where
        S: Service<Call>,
    {
        #[pin]
        state: State<WhenReady<S, Arguments>>,
    }
}

pin_project! {
    #[project = StateProj]
    enum State<F> {
        Passing { #[pin] future: F, context: CallContext },
        Keyed { future: crate::ResponseFuture },
    }
}

impl<S> Future for ResponseFuture<S>
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>>,
{
    type Output = Result<Reply, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().state.project() {
            StateProj::Passing { future, context } => future.poll(cx).map_err(|error| context.settle(error)),
            StateProj::Keyed { future } => Pin::new(future).poll(cx),
        }
    }
}

opaque_debug!(ResponseFuture<S> where S: Service<Call>);
