use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use super::{
    IdempotencyLayer, admit,
    record::{Candidates, Kept, misconfigured},
};
use crate::{Arguments, Call, CallContext, Error, Reply, kit::WhenReady, write::RecordKeepers};

/// Runs a write at most once for each key. It is always ready. See [`IdempotencyLayer`].
#[derive(Clone, Debug)]
pub struct Idempotency<S> {
    inner: S,
    settings: Arc<IdempotencyLayer>,
    for_outer_layers: RecordKeepers,
}

impl<S> Idempotency<S> {
    pub(super) fn new(inner: S, settings: Arc<IdempotencyLayer>) -> Self {
        Self { inner, for_outer_layers: RecordKeepers::new(Arc::new(Kept(settings.clone()))), settings }
    }
}

inner_accessors!(Idempotency<S>);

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
        self.for_outer_layers.show_to(&call);
        let Some(records) = Candidates::of(&self.settings, &call).transpose() else {
            let context = call.context().clone();
            return ResponseFuture {
                state: State::Passing { future: WhenReady::new(self.inner.clone(), call), context },
            };
        };
        call.declare_keyed();
        let future = match records {
            Ok(records) => crate::ResponseFuture::new(admit::call(records, self.inner.clone(), call)),
            Err(remedy) => crate::ResponseFuture::failed(call.pass_on(misconfigured(remedy))),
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
            StateProj::Passing { future, context } => future.poll(cx).map_err(|error| context.pass_on(error)),
            StateProj::Keyed { future } => Pin::new(future).poll(cx),
        }
    }
}

opaque_debug!(ResponseFuture<S> where S: Service<Call>);
