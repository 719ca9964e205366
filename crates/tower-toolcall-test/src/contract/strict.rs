//! An inner service that holds its callers to tower's contract.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::{BoxError, Service};
use tower_toolcall::{Call, Reply};

use super::{Boxed, boxed};

type Readiness = dyn Fn() -> Poll<Result<(), BoxError>> + Send + Sync;

/// Each instance is pending once before every call, and panics if it is called unready.
struct Strict {
    inner: Boxed,
    readiness: Arc<Readiness>,
    was_polled: bool,
    is_ready: bool,
}

pub(super) fn strict(inner: Boxed) -> Boxed {
    with_readiness(inner, || Poll::Ready(Ok(())))
}

pub(super) fn with_readiness(
    inner: Boxed,
    readiness: impl Fn() -> Poll<Result<(), BoxError>> + Send + Sync + 'static,
) -> Boxed {
    boxed(Strict { inner, readiness: Arc::new(readiness), was_polled: false, is_ready: false })
}

impl Service<Call> for Strict {
    type Response = Reply;
    type Error = BoxError;
    type Future = <Boxed as Service<Call>>::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        if !std::mem::replace(&mut self.was_polled, true) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        std::task::ready!((self.readiness)())?;
        self.inner.poll_ready(cx).map_ok(|()| self.is_ready = true)
    }

    fn call(&mut self, call: Call) -> Self::Future {
        assert!(self.is_ready, "the layer called an instance that it had not readied");
        (self.was_polled, self.is_ready) = (false, false);
        self.inner.call(call)
    }
}

impl Clone for Strict {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), readiness: self.readiness.clone(), was_polled: false, is_ready: false }
    }
}
