use std::{num::NonZeroU32, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tower::BoxError;

/// A store in which replicas count their calls together. Give one to
/// [`RateLimitLayer::store`](super::RateLimitLayer::store).
///
/// ```
/// use std::{collections::HashMap, sync::Mutex, time::{Duration, Instant}};
///
/// use tower::BoxError;
/// use tower_toolcall::layer::rate_limit::{Admission, Rate, RateLimitLayer, RateLimitStore};
///
/// /// When each key's allowance is whole again. A real store also lets the key expire then.
/// #[derive(Default)]
/// struct InMemory(Mutex<HashMap<String, Instant>>);
///
/// impl RateLimitStore for InMemory {
///     async fn take(&self, key: &str, rate: Rate) -> Result<Admission, BoxError> {
///         let (mut refills, now) = (self.0.lock().unwrap(), Instant::now());
///         let refill = refills.get(key).map_or(now, |refill| now.max(*refill)) + rate.interval();
///         let wait = (refill - now).saturating_sub(rate.interval() * rate.burst().get());
///         if !wait.is_zero() {
///             return Ok(Admission::Wait(wait));
///         }
///         refills.insert(key.to_owned(), refill);
///         Ok(Admission::Admitted)
///     }
/// }
///
/// let layer = RateLimitLayer::new(100, Duration::from_secs(1)).store(InMemory::default(), "search");
/// ```
pub trait RateLimitStore: Send + Sync + 'static {
    /// Takes one call from the allowance under `key`, if there is one, in a single atomic step.
    ///
    /// The key is 32 hex digits, and always comes with the same rate. A new key has a whole burst.
    /// Every call waits for this, so a store that knows that it is down should fail at once.
    ///
    /// # Errors
    ///
    /// It should fail if the store cannot answer. Each replica then applies the whole limit to its own calls.
    fn take(&self, key: &str, rate: Rate) -> impl Future<Output = Result<Admission, BoxError>> + Send;
}

/// Whether a call is within its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// The call is within the limit, and has been counted.
    Admitted,
    /// The call is over the limit, and has not been counted. The next call is earned after this long.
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
