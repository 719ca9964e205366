//! Sends a slow read a second time, and takes the first answer.
//!
//! ```
//! use std::time::Duration;
//!
//! use tower_toolcall::{Tools, layer::HedgeLayer};
//!
//! // Once a call has taken longer than 95% of its function's calls.
//! let tools = Tools::new().layer(HedgeLayer::new());
//! // Or after a fixed wait, for at most one call in twenty.
//! let tools = Tools::new().layer(HedgeLayer::after(Duration::from_millis(200)).budget(0.05));
//! ```
//!
//! Only [read-only](crate::Effect::ReadOnly) calls and model requests are hedged. An attempt that streams to the call's
//! reader, or begins a write through a call of its own, [is the only one](crate::write::Race) from then on.

mod future;
mod policy;
mod settings;

use std::{
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use tower::{BoxError, Layer, Service};

use self::policy::{Policy, Wait};
pub use self::{future::ResponseFuture, settings::HedgeSettings};
use super::settings::share;
use crate::{Call, Error, Reply, util::or_panic};

/// A layer that starts a second attempt, a *hedge*, when a read is slow, and takes the first answer.
///
/// Each wrapped service has latencies and a [budget](Self::budget) of its own. Only live replies, `NOT_FOUND` and
/// `REJECTED` count towards them, as other errors say nothing of how long an answer takes.
///
/// ```
/// use std::time::Duration;
///
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_toolcall::{Call, Effect, Error, Reply, layer::HedgeLayer};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), Error> {
/// let start = tokio::time::Instant::now();
/// let hangs_at_first = move |_: Call<()>| async move {
///     if start.elapsed().is_zero() {
///         std::future::pending::<()>().await;
///     }
///     Ok::<_, Error>(Reply::new("found"))
/// };
/// let search = ServiceBuilder::new().layer(HedgeLayer::after(Duration::from_millis(200))).service_fn(hangs_at_first);
///
/// assert_eq!(search.oneshot(Call::new(()).with_effect(Effect::ReadOnly)).await?.into_data(), "found");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct HedgeLayer {
    wait: Wait,
    budget: f64,
}

impl HedgeLayer {
    /// Hedges a call that has taken longer than 95% of the last 1,000. It hedges none of the first 20.
    pub fn new() -> Self {
        or_panic(HedgeSettings::default().build())
    }

    /// Hedges a call that has taken longer than this share of the last 1,000, such as 0.99.
    ///
    /// # Panics
    ///
    /// If `percentile` is not above 0 and at most 1.
    #[track_caller]
    pub fn at_percentile(percentile: f64) -> Self {
        Self { wait: Wait::Percentile(or_panic(share("percentile", percentile))), ..Self::new() }
    }

    /// Hedges a call that has taken longer than `wait`.
    pub fn after(wait: Duration) -> Self {
        Self { wait: Wait::Fixed(wait), ..Self::new() }
    }

    /// Sets the share of a hedge that each answered read earns. The default is 0.1, and ten hedges can be saved up.
    ///
    /// # Panics
    ///
    /// If `hedges` is not above 0 and at most 1.
    #[track_caller]
    pub fn budget(mut self, hedges: f64) -> Self {
        self.budget = or_panic(share("budget", hedges));
        self
    }
}

impl Default for HedgeLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for HedgeLayer {
    type Service = Hedge<S>;

    fn layer(&self, inner: S) -> Hedge<S> {
        Hedge { inner, policy: Arc::new(Mutex::new(Policy::new(self.wait, self.budget))) }
    }
}

/// Makes a second attempt at a slow read. It is always ready. See [`HedgeLayer`].
#[derive(Clone, Debug)]
pub struct Hedge<S> {
    inner: S,
    policy: Arc<Mutex<Policy>>,
}

inner_accessors!(Hedge<S>);

impl<S, T, U> Service<Call<T>> for Hedge<S>
where
    S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>> + Clone,
    T: Clone,
{
    type Response = Reply<U>;
    type Error = Error;
    type Future = ResponseFuture<S, T>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<T>) -> Self::Future {
        ResponseFuture::new(self, call)
    }
}
