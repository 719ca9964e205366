use std::{num::NonZeroU32, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tower::BoxError;

/// Where replicas count their calls together. See [`RateLimitLayer::store`](super::RateLimitLayer::store).
pub trait RateLimitStore: Send + Sync + 'static {
    /// Takes one call from the allowance under `key`, if there is one, in a single atomic step.
    ///
    /// The key is 32 hex digits, and always comes with the same rate. A new key has a whole burst.
    /// Every call waits for this, so a store that knows that it is down should fail at once.
    fn take(&self, key: &str, rate: Rate) -> impl Future<Output = Result<Admission, BoxError>> + Send;
}

/// Whether a call is within its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It is, and has been counted.
    Admitted,
    /// It is not, and has not been counted. The next one is earned after this long.
    Wait(Duration),
}

/// An allowance of [`burst`](Self::burst) calls, which earns one back each [`interval`](Self::interval).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    interval: Duration,
    burst: NonZeroU32,
}

impl Rate {
    /// The longest that an allowance takes to refill, so that it fits a clock of 64-bit nanoseconds.
    pub(super) const HORIZON: Duration = Duration::from_secs(200 * 365 * 24 * 60 * 60);

    pub(super) fn new(interval: Duration, burst: u32) -> Self {
        let interval = interval.clamp(Duration::from_nanos(1), Self::HORIZON);
        let most = u32::try_from(Self::HORIZON.as_nanos() / interval.as_nanos()).unwrap_or(u32::MAX);
        Self { interval, burst: NonZeroU32::new(burst.min(most)).unwrap_or(NonZeroU32::MIN) }
    }

    /// How long it takes to earn one call. It is never zero.
    pub fn interval(self) -> Duration {
        self.interval
    }

    /// How many calls are admitted at once.
    pub fn burst(self) -> NonZeroU32 {
        self.burst
    }
}

type Take = dyn Fn(String, Rate) -> BoxFuture<'static, Result<Admission, BoxError>> + Send + Sync;

#[derive(Clone)]
pub(super) struct NamedStore {
    pub(super) name: Arc<str>,
    pub(super) take: Arc<Take>,
}

impl NamedStore {
    pub(super) fn new(store: impl RateLimitStore, name: &str) -> Self {
        let store = Arc::new(store);
        let take: Arc<Take> = Arc::new(move |key, rate| {
            let store = store.clone();
            Box::pin(async move { store.take(&key, rate).await })
        });
        Self { name: name.into(), take }
    }
}

opaque_debug!(NamedStore);
