use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;

use crate::{CallContext, Error};

pin_project! {
    /// Turns a future's panic into an `INTERNAL` error, and [passes on](CallContext::pass_on) any error.
    #[must_use = "futures do nothing unless polled"]
    pub struct Contained<F> {
        #[pin]
        future: F,
        context: CallContext,
    }
}

impl<F> Contained<F> {
    /// Wraps the future of the call that `context` belongs to.
    pub fn new(future: F, context: CallContext) -> Self {
        Self { future, context }
    }
}

impl<F: Future<Output = Result<R, Error>>, R> Future for Contained<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let poll = catch_unwind(AssertUnwindSafe(|| this.future.poll(cx)));
        let result = ready!(poll.unwrap_or_else(|panic| Poll::Ready(Err(Error::from_panic(panic)))));
        Poll::Ready(result.map_err(|error| this.context.pass_on(error)))
    }
}

opaque_debug!(Contained<F>);
