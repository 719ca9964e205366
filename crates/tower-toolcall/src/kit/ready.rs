use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio::time::Sleep;
use tower::{BoxError, Service};

use crate::{Call, CallContext, Error, ErrorKind, call::Binding, util::Limit};

/// Limits how long one call waits for a service to be ready. Most layers use [`WhenReady`], which includes it.
///
/// ```
/// use std::future::poll_fn;
///
/// use tower::{Service, service_fn};
/// use tower_toolcall::{Call, Error, Reply, kit::Readiness};
///
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// let mut service = service_fn(|_: Call<()>| async { Ok::<_, Error>(Reply::new("found")) });
/// let (call, mut readiness) = (Call::new(()), Readiness::default());
///
/// poll_fn(|cx| readiness.poll::<_, ()>(&mut service, &call, cx)).await?;
/// assert_eq!(service.call(call).await?.into_data(), "found");
/// # Ok(()) }
/// ```
// The timer is boxed, as few calls have to wait, and the rest would carry its size to their end.
#[derive(Debug, Default)]
pub struct Readiness(Option<Pin<Box<Sleep>>>);

impl Readiness {
    /// Polls `service` for readiness, for as long as the call may wait.
    ///
    /// # Errors
    ///
    /// Fails with the service's own error, with `OVERLOADED` after the function's
    /// [`ready_timeout`](crate::Tool::ready_timeout), or with `TIMEOUT` at the call's deadline. The error has already
    /// been through [`CallContext::pass_on`].
    #[inline]
    pub fn poll<S, T>(&mut self, service: &mut S, call: &CallContext, cx: &mut Context<'_>) -> Poll<Result<(), Error>>
    where
        S: Service<Call<T>, Error: Into<BoxError>>,
    {
        if let Poll::Ready(result) = service.poll_ready(cx) {
            return Poll::Ready(result.map_err(|error| call.pass_on(Error::from_service(error).not_started())));
        }
        self.poll_limit(call, cx).map(Err)
    }

    #[cold]
    fn poll_limit(&mut self, call: &CallContext, cx: &mut Context<'_>) -> Poll<Error> {
        if self.0.is_none() {
            let wait = call.binding().map_or(Binding::DEFAULT_WAIT, |binding| binding.ready_timeout);
            self.0 = Limit { wait, deadline: call.deadline() }.start().map(Box::pin);
        }
        ready!(self.0.as_mut().map_or(Poll::Pending, |timer| timer.as_mut().poll(cx)));
        let overloaded = || call.pass_on(Error::from(ErrorKind::Overloaded).not_started());
        Poll::Ready(call.ensure_in_time().err().unwrap_or_else(overloaded))
    }
}

pin_project! {
    /// A future that waits until a service is ready, and then calls it. It is tower's `Oneshot` with a
    /// [limit on the wait](Readiness).
    ///
    /// A layer that may wait or refuse before it calls should always report that it is ready, and use this. A wait in
    /// `poll_ready` would not end at the call's deadline, as there is no call yet.
    ///
    /// ```
    /// use tower::service_fn;
    /// use tower_toolcall::{Call, Error, Reply, kit::WhenReady};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// let double = service_fn(|call: Call<u32>| async move { Ok::<_, Error>(Reply::new(call.input() * 2)) });
    /// assert_eq!(WhenReady::new(double, Call::new(21_u32)).await?.into_data(), 42);
    /// # Ok(()) }
    /// ```
    #[must_use = "futures do nothing unless polled"]
    pub struct WhenReady<S, T>
    where
        S: Service<Call<T>>,
    {
        #[pin]
        state: State<S, T>,
    }
}

pin_project! {
    #[project = StateProj]
    enum State<S, T>
    where
        S: Service<Call<T>>,
    {
        Waiting {
            service: S,
            call: Option<Call<T>>,
            readiness: Readiness,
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
    /// Calls `service` once it is ready. Nothing happens until the future is polled.
    pub fn new(service: S, call: Call<T>) -> Self {
        Self { state: State::Waiting { service, call: Some(call), readiness: Readiness::default() } }
    }

    /// Makes a future that fails with `error`, and calls no service.
    pub fn refused(error: Error) -> Self {
        Self { state: State::Done { refusal: Some(error) } }
    }
}

impl<S, T> Future for WhenReady<S, T>
where
    S: Service<Call<T>, Error: Into<BoxError>>,
{
    type Output = Result<S::Response, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().state;
        let result = loop {
            match state.as_mut().project() {
                StateProj::Waiting { service, call, readiness } => {
                    let context = call.as_ref().expect("the call is held until it is made");
                    if let Err(error) = ready!(readiness.poll(service, context, cx)) {
                        break Err(error);
                    }
                    let future = service.call(call.take().expect("the call is held until it is made"));
                    state.set(State::Called { future });
                }
                StateProj::Called { future } => break ready!(future.poll(cx)).map_err(Error::from_service),
                StateProj::Done { refusal } => break Err(refusal.take().expect("future polled after completion")),
            }
        };
        // Gives up permits and places in queues now, rather than when the caller drops this.
        state.set(State::Done { refusal: None });
        Poll::Ready(result)
    }
}

opaque_debug!(WhenReady<S, T> where S: Service<Call<T>>);
