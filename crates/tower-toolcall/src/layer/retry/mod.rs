//! Tries a failed call again, after a growing wait.
//!
//! ```
//! use std::time::Duration;
//!
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_toolcall::{Call, Error, ErrorKind, Reply, layer::RetryLayer};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let down = ServiceBuilder::new()
//!     .layer(RetryLayer::new().attempts(5).backoff(Duration::from_millis(100), Duration::from_secs(5)))
//!     .service_fn(|_: Call<()>| async { Err::<Reply, _>(Error::from(ErrorKind::Transient)) });
//!
//! let error = down.oneshot(Call::new(())).await.unwrap_err();
//! assert_eq!(error.kind(), ErrorKind::Transient);
//! # }
//! ```

mod backoff;
mod budget;
mod future;
mod settings;

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::Instant;
use tower::{BoxError, Layer, Service};

use self::{backoff::Backoff, budget::Budget};
pub use self::{future::ResponseFuture, settings::RetrySettings};
use super::Predicate;
use crate::{Call, CallContext, Error, ErrorKind, util::after};

/// A layer that tries a failed call again, unless the call may have written.
///
/// Each wrapped service gets a [budget](Self::budget) of its own, so that an outage is not met with more load.
///
/// ```
/// use tower_toolcall::{ErrorKind, Tools, layer::RetryLayer};
///
/// // Up to five attempts, and only after a timeout.
/// let tools = Tools::new().layer(RetryLayer::new().attempts(5).when(|error| error.kind() == ErrorKind::Timeout));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RetryLayer {
    attempts: u32,
    backoff: Backoff,
    max_retry_after: Duration,
    budget: u32,
    retries: Predicate,
}

impl RetryLayer {
    /// Makes up to 3 attempts at a call that fails with `RATE_LIMITED`, `TRANSIENT`, `NETWORK_ERROR` or `TIMEOUT`.
    pub fn new() -> Self {
        Self::with(&RetrySettings::default())
    }

    fn with(settings: &RetrySettings) -> Self {
        let usual = || Predicate::new(|error| error.kind().is_outage() || error.kind() == ErrorKind::RateLimited);
        Self {
            attempts: settings.attempts,
            backoff: Backoff { base: settings.backoff, max: settings.max_backoff },
            max_retry_after: settings.max_retry_after,
            budget: settings.budget,
            retries: Predicate::of_kinds(settings.when.as_deref()).unwrap_or_else(usual),
        }
    }

    /// Sets the most attempts for one call, counting the first, which is always made.
    pub fn attempts(mut self, attempts: u32) -> Self {
        self.attempts = attempts;
        self
    }

    /// Sets the first wait and the longest. The default is 500 ms, doubling to 30 s.
    ///
    /// Jitter shortens each wait by up to half.
    pub fn backoff(mut self, base: Duration, max: Duration) -> Self {
        self.backoff = Backoff { base, max };
        self
    }

    /// Sets the longest `Retry-After` that is waited for. The default is 60 s.
    ///
    /// An error that asks for more is passed on at once, with its wait.
    pub fn max_retry_after(mut self, wait: Duration) -> Self {
        self.max_retry_after = wait;
        self
    }

    /// Sets the size of the budget. A retry spends a token and a success earns one. The default is 100.
    pub fn budget(mut self, tokens: u32) -> Self {
        self.budget = tokens;
        self
    }

    /// Replaces the choice of errors to retry. A call that may have written is still never repeated.
    pub fn when(mut self, retries: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        self.retries = Predicate::new(retries);
        self
    }
}

impl Default for RetryLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for RetryLayer {
    type Service = Retry<S>;

    fn layer(&self, inner: S) -> Retry<S> {
        Retry { inner, policy: Arc::new(Policy { budget: Budget::new(self.budget), settings: self.clone() }) }
    }
}

#[derive(Debug)]
struct Policy {
    settings: RetryLayer,
    budget: Budget,
}

impl Policy {
    /// When to try again after attempt number `attempt` has failed, or the error to give up with.
    fn next_attempt(&self, context: &CallContext, attempt: u32, error: Error) -> Result<Instant, Error> {
        let (settings, error) = (&self.settings, context.pass_on(error));
        if error.retries_are_spent() || !context.may_retry(&error) || !settings.retries.holds(&error) {
            return Err(error);
        }
        let asked = error.retry_after().unwrap_or_default();
        let wait = settings.backoff.wait(attempt, fastrand::f64()).max(asked);
        let start = after(Instant::now(), wait);
        let in_time =
            asked <= settings.max_retry_after && super::coalesce::awaited_until(context).is_none_or(|end| start < end);
        if attempt >= settings.attempts || !in_time || !self.budget.spend() {
            return Err(error.spend_retries());
        }
        context.report_retry(attempt, wait, error.kind());
        Ok(start)
    }
}

/// Retries the inner service. See [`RetryLayer`].
#[derive(Clone, Debug)]
pub struct Retry<S> {
    inner: S,
    policy: Arc<Policy>,
}

inner_accessors!(Retry<S>);

impl<S, T> Service<Call<T>> for Retry<S>
where
    S: Service<Call<T>, Error: Into<BoxError>> + Clone,
    T: Clone,
{
    type Response = S::Response;
    type Error = Error;
    type Future = ResponseFuture<S, T>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(Error::from_service)
    }

    #[inline]
    fn call(&mut self, call: Call<T>) -> Self::Future {
        let first = self.inner.call(call.clone());
        ResponseFuture::new(first, self.clone(), call)
    }
}
