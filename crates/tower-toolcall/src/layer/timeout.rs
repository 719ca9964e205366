//! Bounds the time that an inner service may take.
//!
//! ```
//! use std::time::Duration;
//!
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_toolcall::{Call, Error, ErrorKind, Reply, layer::TimeoutLayer};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let hangs = ServiceBuilder::new()
//!     .layer(TimeoutLayer::new(Duration::from_secs(2)))
//!     .service_fn(|_: Call<()>| std::future::pending::<Result<Reply, Error>>());
//!
//! assert_eq!(hangs.oneshot(Call::new(())).await.unwrap_err().kind(), ErrorKind::Timeout);
//! # }
//! ```
//!
//! A [`Tool`](crate::Tool) already has one beneath its layers, which
//! [`Tool::timeout`](crate::Tool::timeout) sets. This layer is for other services.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use pin_project_lite::pin_project;
use serde::{Deserialize, Serialize};
use tower::{BoxError, Layer, Service};

use super::settings::{SettingsError, above_zero, duration};
use crate::{
    Call, CallContext, Error, ErrorKind,
    util::{Limit, Timed},
};

/// A layer that limits how long the inner service may take over each call.
///
/// ```
/// use std::time::Duration;
///
/// use tower::Layer;
/// use tower_toolcall::{layer::TimeoutLayer, model::Model};
///
/// fn impatient(model: impl Model) -> impl Model {
///     TimeoutLayer::new(Duration::from_secs(20)).layer(model)
/// }
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct TimeoutLayer {
    timeout: Duration,
}

impl TimeoutLayer {
    /// Fails a call with `TIMEOUT` after `timeout`, or with `OUTCOME_UNKNOWN` if a write had started.
    pub fn new(timeout: Duration) -> Self {
        Self { timeout }
    }
}

impl<S> Layer<S> for TimeoutLayer {
    type Service = Timeout<S>;

    fn layer(&self, inner: S) -> Timeout<S> {
        Timeout { inner, timeout: self.timeout }
    }
}

/// The settings of a timeout, as data: a duration.
///
/// ```
/// # use tower_toolcall::{Tool, layer::TimeoutSettings};
/// fn limit(tool: Tool) -> Result<Tool, tower::BoxError> {
///     let settings: TimeoutSettings = serde_json::from_str(r#""5s""#)?;
///     Ok(tool.timeout(settings.duration()?))
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TimeoutSettings(#[serde(with = "duration")] Duration);

impl TimeoutSettings {
    /// The settings of [`TimeoutLayer::new`].
    pub fn new(timeout: Duration) -> Self {
        Self(timeout)
    }

    /// Returns the duration, to give to [`Tool::timeout`](crate::Tool::timeout).
    ///
    /// # Errors
    ///
    /// If it is zero.
    pub fn duration(&self) -> Result<Duration, SettingsError> {
        above_zero("", self.0)
    }

    /// Builds the layer, for a service that is not a [`Tool`](crate::Tool).
    ///
    /// # Errors
    ///
    /// If the duration is zero.
    pub fn build(&self) -> Result<TimeoutLayer, SettingsError> {
        self.duration().map(TimeoutLayer::new)
    }
}

/// Times the inner service out. See [`TimeoutLayer`].
#[derive(Clone, Debug)]
pub struct Timeout<S> {
    inner: S,
    timeout: Duration,
}

inner_accessors!(Timeout<S>);

impl<S, T> Service<Call<T>> for Timeout<S>
where
    S: Service<Call<T>, Error: Into<BoxError>>,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::from_service)
    }

    fn call(&mut self, call: Call<T>) -> Self::Future {
        let context = call.context().clone();
        ResponseFuture::new(self.inner.call(call), Limit::of(self.timeout), context)
    }
}

pin_project! {
    /// The future of [`Timeout`].
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<F> {
        #[pin]
        future: Timed<F>,
        context: CallContext,
    }
}

impl<F> ResponseFuture<F> {
    pub(super) fn new(future: F, limit: Limit, context: CallContext) -> Self {
        Self { future: Timed::new(future, limit), context }
    }
}

impl<F, R, E> Future for ResponseFuture<F>
where
    F: Future<Output = Result<R, E>>,
    E: Into<BoxError>,
{
    type Output = Result<R, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let error = match ready!(this.future.poll(cx)) {
            Some(Ok(response)) => return Poll::Ready(Ok(response)),
            Some(Err(error)) => Error::from_service(error),
            None => ErrorKind::Timeout.into(),
        };
        Poll::Ready(Err(this.context.pass_on(error)))
    }
}

opaque_debug!(ResponseFuture<F>);
