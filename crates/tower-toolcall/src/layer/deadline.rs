//! Limits the time of a whole call, with all of its waits, attempts and nested calls.
//!
//! ```
//! use std::time::Duration;
//!
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_toolcall::{Call, Error, Reply, layer::DeadlineLayer};
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! let service = ServiceBuilder::new()
//!     .layer(DeadlineLayer::new(Duration::from_secs(10)))
//!     .service_fn(|call: Call<()>| async move { Ok::<_, Error>(Reply::new(call.deadline())) });
//!
//! assert!(service.oneshot(Call::new(())).await?.data().is_some());
//! # Ok(()) }
//! ```

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use pin_project_lite::pin_project;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tower::{BoxError, Layer, Service};

use super::{
    settings::{SettingsError, above_zero, duration},
    timeout,
};
use crate::{
    Call, Error,
    kit::WhenReady,
    util::{Limit, after},
};

/// A layer that gives each call a deadline. A call that misses it fails with `TIMEOUT`, or with `OUTCOME_UNKNOWN` if a
/// write had started.
///
/// ```
/// use std::time::Duration;
///
/// use tower_toolcall::{Tools, layer::{DeadlineLayer, RetryLayer}};
///
/// // The last layer is the outermost, so the 10 s cover all attempts together.
/// let tools = Tools::new().layer(RetryLayer::new()).layer(DeadlineLayer::new(Duration::from_secs(10)));
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct DeadlineLayer {
    allowed: Duration,
}

impl DeadlineLayer {
    /// Gives each call a deadline `allowed` from its start, unless it has an earlier one.
    ///
    /// The layers inside can see it, so a retry that could not start in time is not waited for.
    pub fn new(allowed: Duration) -> Self {
        Self { allowed }
    }
}

impl<S> Layer<S> for DeadlineLayer {
    type Service = Deadline<S>;

    fn layer(&self, inner: S) -> Deadline<S> {
        Deadline { inner, allowed: self.allowed }
    }
}

/// The settings of a [`DeadlineLayer`], as data: a duration.
///
/// ```
/// # use tower_toolcall::layer::DeadlineSettings;
/// let layer = serde_json::from_str::<DeadlineSettings>(r#""10s""#)?.build()?;
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DeadlineSettings(#[serde(with = "duration")] Duration);

impl DeadlineSettings {
    /// The settings of [`DeadlineLayer::new`].
    pub fn new(allowed: Duration) -> Self {
        Self(allowed)
    }

    /// Builds the layer.
    ///
    /// # Errors
    ///
    /// If the duration is zero.
    pub fn build(&self) -> Result<DeadlineLayer, SettingsError> {
        above_zero("", self.0).map(DeadlineLayer::new)
    }
}

/// Sets and enforces a deadline. It is always ready, so that no wait escapes the deadline.
#[derive(Clone, Debug)]
pub struct Deadline<S> {
    inner: S,
    allowed: Duration,
}

inner_accessors!(Deadline<S>);

impl<S, T> Service<Call<T>> for Deadline<S>
where
    S: Service<Call<T>, Error: Into<BoxError>> + Clone,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S, T>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<T>) -> Self::Future {
        let call = call.with_deadline(after(Instant::now(), self.allowed));
        let (limit, context) = (Limit::until(call.deadline()), call.context().clone());
        ResponseFuture {
            future: timeout::ResponseFuture::new(WhenReady::new(self.inner.clone(), call), limit, context),
        }
    }
}

pin_project! {
    /// The future of [`Deadline`].
    #[must_use = "futures do nothing unless polled"]
    pub struct ResponseFuture<S, T>
    where
        S: Service<Call<T>>,
    {
        #[pin]
        future: timeout::ResponseFuture<WhenReady<S, T>>,
    }
}

impl<S, T> Future for ResponseFuture<S, T>
where
    S: Service<Call<T>, Error: Into<BoxError>>,
{
    type Output = Result<S::Response, Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().future.poll(cx)
    }
}

opaque_debug!(ResponseFuture<S, T> where S: Service<Call<T>>);
