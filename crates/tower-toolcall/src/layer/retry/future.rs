use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep_until};
use tower::{BoxError, Service};

use super::Retry;
use crate::{Call, Error, kit::Readiness};

pin_project! {
    /// The future of [`Retry`].
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S, T>
    where
        S: Service<Call<T>>,
    {
        #[pin]
        state: State<S::Future>,
        // Dropped at the end, as a service that was waiting to be ready holds a place in a queue.
        retry: Option<Retry<S>>,
        call: Call<T>,
        attempt: u32,
    }
}

pin_project! {
    #[project = StateProj]
    enum State<F> {
        Calling { #[pin] future: F },
        BackingOff { #[pin] sleep: Sleep },
        Readying { readiness: Readiness },
    }
}

impl<S: Service<Call<T>>, T> ResponseFuture<S, T> {
    pub(super) fn new(future: S::Future, retry: Retry<S>, call: Call<T>) -> Self {
        Self { state: State::Calling { future }, retry: Some(retry), call, attempt: 1 }
    }
}

impl<S, T> Future for ResponseFuture<S, T>
where
    S: Service<Call<T>, Error: Into<BoxError>> + Clone,
    T: Clone,
{
    type Output = Result<S::Response, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let Retry { inner, policy } = this.retry.as_mut().expect("future polled after completion");
        let result = loop {
            let next = match this.state.as_mut().project() {
                StateProj::Calling { future } => match ready!(future.poll(cx)) {
                    Ok(response) => {
                        policy.budget.earn();
                        break Ok(response);
                    }
                    Err(error) => match policy.next_attempt(this.call, *this.attempt, Error::from_service(error)) {
                        Ok(start) => {
                            // An instance that shed the call is still in a queue, and would sit on a permit.
                            *inner = inner.clone();
                            State::BackingOff { sleep: sleep_until(start) }
                        }
                        Err(error) => break Err(error),
                    },
                },
                StateProj::BackingOff { sleep } => {
                    ready!(sleep.poll(cx));
                    State::Readying { readiness: Readiness::default() }
                }
                StateProj::Readying { readiness } => {
                    if let Err(error) = ready!(readiness.poll(inner, this.call, cx)) {
                        break Err(error.spend_retries());
                    }
                    *this.attempt += 1;
                    State::Calling { future: inner.call(this.call.clone()) }
                }
            };
            this.state.set(next);
        };
        *this.retry = None;
        Poll::Ready(result)
    }
}

opaque_debug!(ResponseFuture<S, T> where S: Service<Call<T>>);
