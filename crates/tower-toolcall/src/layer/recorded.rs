//! The future of the layers that keep records of writes.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tower::{BoxError, Service};

use crate::{Arguments, Call, CallContext, Error, Reply, kit::WhenReady};

pin_project! {
    /// The future of [`Idempotency`](super::idempotency::Idempotency) and of [`Gate`](super::gate::Gate).
    #[must_use = "futures do nothing unless polled"]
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
        Handled { future: crate::ResponseFuture },
    }
}

impl<S: Service<Call>> ResponseFuture<S> {
    /// Passes on a call that needs nothing of the layer, without allocating.
    pub(super) fn passing(inner: S, call: Call) -> Self {
        let context = call.context().clone();
        Self { state: State::Passing { future: WhenReady::new(inner, call), context } }
    }

    pub(super) fn handled(future: crate::ResponseFuture) -> Self {
        Self { state: State::Handled { future } }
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
            StateProj::Handled { future } => Pin::new(future).poll(cx),
        }
    }
}

opaque_debug!(ResponseFuture<S> where S: Service<Call>);
