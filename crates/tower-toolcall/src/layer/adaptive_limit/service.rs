use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio::{sync::OwnedSemaphorePermit, time::Instant};
use tower::{BoxError, Layer, Service};

use super::{AdaptiveLimiter, loan, machine::Ending};
use crate::{Call, CallContext, Error, ErrorKind, Reply, Source, kit::WhenReady, util::lock};

/// Refuses calls beyond its limit. See [`AdaptiveLimitLayer`](super::AdaptiveLimitLayer).
///
/// It is always ready, and queues nothing.
#[derive(Clone, Debug)]
pub struct AdaptiveLimit<S> {
    inner: S,
    limiter: AdaptiveLimiter,
}

inner_accessors!(AdaptiveLimit<S>);

impl<S> Layer<S> for AdaptiveLimiter {
    type Service = AdaptiveLimit<S>;

    fn layer(&self, inner: S) -> AdaptiveLimit<S> {
        AdaptiveLimit { inner, limiter: self.clone() }
    }
}

impl<S, T, U> Service<Call<T>> for AdaptiveLimit<S>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>> + Clone,
{
    type Response = Reply<U>;
    type Error = Error;
    type Future = ResponseFuture<S, T>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<T>) -> Self::Future {
        let (context, start) = (call.context().clone(), Instant::now());
        let has_room = lock(&self.limiter.0).admit(start);
        let permit =
            has_room.then(|| Permit { limiter: self.limiter.clone(), call: context.clone(), start, ending: None });
        let loan = if has_room { None } else { loan::borrow(&self.limiter, &call) };
        let future = if has_room || loan.is_some() {
            WhenReady::new(self.inner.clone(), loan::offer(&self.limiter, call))
        } else {
            WhenReady::refused(Error::from(ErrorKind::Overloaded).not_started())
        };
        ResponseFuture { future, permit, loan, context }
    }
}

/// An admitted call. It reports when dropped, so a call that is cancelled frees its place.
struct Permit {
    limiter: AdaptiveLimiter,
    call: CallContext,
    start: Instant,
    ending: Option<Ending>,
}

impl Drop for Permit {
    fn drop(&mut self) {
        // A hedge cancels the slower attempt at any load, and the other one shows how the upstream does.
        let cancelled = || if self.call.has_lost_a_race() { Ending::Unrevealing } else { Ending::GivenUp };
        let ending = self.ending.unwrap_or_else(cancelled);
        lock(&self.limiter.0).release(ending, self.start, Instant::now());
    }
}

pin_project! {
    /// The future of [`AdaptiveLimit`].
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S, T>
    where
        S: Service<Call<T>>,
    {
        #[pin]
        future: WhenReady<S, T>,
        permit: Option<Permit>,
        loan: Option<OwnedSemaphorePermit>,
        context: CallContext,
    }
}

impl<S, T, U> Future for ResponseFuture<S, T>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>>,
{
    type Output = Result<Reply<U>, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let result = ready!(this.future.poll(cx));
        *this.loan = None;
        if let Some(mut permit) = this.permit.take() {
            permit.ending = Some(ending(&result, this.context));
        }
        Poll::Ready(result.map_err(|error| this.context.pass_on(error)))
    }
}

fn ending<U>(result: &Result<Reply<U>, Error>, call: &CallContext) -> Ending {
    let error = match result {
        Ok(reply) if reply.source() == Source::Live => return Ending::Answered,
        Err(error) if !error.was_turned_away() => error,
        _ => return Ending::Unrevealing,
    };
    match error.cause_kind() {
        ErrorKind::Timeout if call.deadline().is_some_and(|deadline| deadline <= Instant::now()) => Ending::GivenUp,
        ErrorKind::Timeout | ErrorKind::RateLimited | ErrorKind::Overloaded => Ending::PushedBack,
        ErrorKind::NotFound | ErrorKind::Rejected => Ending::Answered,
        _ => Ending::Unrevealing,
    }
}

opaque_debug!(ResponseFuture<S, T> where S: Service<Call<T>>);
