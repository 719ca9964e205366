use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio::time::Sleep;
use tower::{BoxError, Service};

use super::Limit;
use crate::{Call, CallContext, Error, ErrorKind, call::Binding};

/// Boxed, as few calls have to wait, and the rest would carry its size to their end.
pub(crate) type ReadyTimer = Option<Pin<Box<Sleep>>>;

/// Polls `service` for readiness, for as long as the call may wait.
pub(crate) fn wait_until_ready<S, T>(
    service: &mut S,
    context: &CallContext,
    timer: &mut ReadyTimer,
    cx: &mut Context<'_>,
) -> Poll<Result<(), Error>>
where
    S: Service<Call<T>, Error: Into<BoxError>>,
{
    if let Poll::Ready(result) = service.poll_ready(cx) {
        return Poll::Ready(result.map_err(Error::from_service));
    }
    if timer.is_none() {
        *timer = ready_limit(context).start().map(Box::pin);
    }
    ready!(timer.as_mut().map_or(Poll::Pending, |timer| timer.as_mut().poll(cx)));
    Poll::Ready(Err(if context.is_past_deadline() { Error::too_late() } else { ErrorKind::Overloaded.into() }))
}

fn ready_limit(context: &CallContext) -> Limit {
    let wait = context.binding().map_or(Binding::DEFAULT_WAIT, |binding| binding.ready_timeout);
    Limit { wait, deadline: context.deadline() }
}

pin_project! {
    /// Readies a service and calls that same instance: tower's `Oneshot`, with a bounded wait.
    #[project = WhenReadyProj]
    pub(crate) enum WhenReady<S, T>
    where
        S: Service<Call<T>>,
    {
        Waiting {
            service: S,
            call: Option<Call<T>>,
            timer: ReadyTimer,
        },
        Called {
            #[pin]
            future: S::Future,
        },
        Done {
            refusal: Option<Error>,
        },
    }
}

impl<S: Service<Call<T>>, T> WhenReady<S, T> {
    pub(crate) fn new(service: S, call: Call<T>) -> Self {
        Self::Waiting { service, call: Some(call), timer: None }
    }

    pub(crate) fn refused(error: Error) -> Self {
        Self::Done { refusal: Some(error) }
    }
}

impl<S, T> Future for WhenReady<S, T>
where
    S: Service<Call<T>, Error: Into<BoxError>>,
{
    type Output = Result<S::Response, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let result = loop {
            match self.as_mut().project() {
                WhenReadyProj::Waiting { service, call, timer } => {
                    let context = call.as_ref().expect("the call is held until it is made");
                    if let Err(error) = ready!(wait_until_ready(service, context, timer, cx)) {
                        break Err(error);
                    }
                    let future = service.call(call.take().expect("the call is held until it is made"));
                    self.set(Self::Called { future });
                }
                WhenReadyProj::Called { future } => break ready!(future.poll(cx)).map_err(Error::from_service),
                WhenReadyProj::Done { refusal } => break Err(refusal.take().expect("future polled after completion")),
            }
        };
        // Gives up permits and places in queues now, rather than when the caller drops this.
        self.set(Self::Done { refusal: None });
        Poll::Ready(result)
    }
}
