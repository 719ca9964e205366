use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;

use crate::{CallContext, Error, Reply};

pin_project! {
    /// A future that turns a panic into an `INTERNAL` error. It returns any error through [`CallContext::pass_on`], and
    /// any reply through [`CallContext::carry_mark`].
    ///
    /// ```
    /// use tower_toolcall::{Call, Error, ErrorKind, Reply, kit::Contained};
    ///
    /// async fn faulty() -> Result<Reply, Error> {
    ///     panic!("a bug in a layer")
    /// }
    ///
    /// # #[tokio::main] async fn main() {
    /// let error = Contained::new(faulty(), Call::new(()).context().clone()).await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::Internal);
    /// # }
    /// ```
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

impl<F: Future<Output = Result<Reply<U>, Error>>, U> Future for Contained<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let poll = catch_unwind(AssertUnwindSafe(|| this.future.poll(cx)));
        let result = ready!(poll.unwrap_or_else(|panic| Poll::Ready(Err(Error::from_panic(panic)))));
        Poll::Ready(result.map(|reply| this.context.carry_mark(reply)).map_err(|error| this.context.pass_on(error)))
    }
}

opaque_debug!(Contained<F>);
