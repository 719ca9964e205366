use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::{BoxError, Service};

use super::{
    IdempotencyLayer, admit,
    record::{Candidates, Kept, misconfigured},
};
use crate::{Call, Error, Reply, layer::recorded::ResponseFuture, write::RecordKeepers};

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
            return ResponseFuture::passing(self.inner.clone(), call);
        };
        call.declare_keyed();
        let future = match records {
            Ok(records) => crate::ResponseFuture::new(admit::call(records, self.inner.clone(), call)),
            Err(remedy) => crate::ResponseFuture::failed(call.pass_on(misconfigured(remedy))),
        };
        ResponseFuture::handled(future)
    }
}
