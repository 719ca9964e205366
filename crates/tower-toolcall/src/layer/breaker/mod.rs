//! Stops calling an upstream that keeps failing, and probes it until it recovers.
//!
//! ```
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_toolcall::{Call, Error, ErrorKind, Reply, layer::{CircuitBreakerLayer, CircuitState}};
//!
//! # #[tokio::main] async fn main() {
//! let breaker = CircuitBreakerLayer::new().consecutive(1).shared();
//! let down = ServiceBuilder::new()
//!     .layer(breaker.clone())
//!     .service_fn(|_: Call<()>| async { Err::<Reply, _>(Error::from(ErrorKind::Transient)) });
//!
//! assert_eq!(down.clone().oneshot(Call::new(())).await.unwrap_err().kind(), ErrorKind::Transient);
//! assert_eq!(down.oneshot(Call::new(())).await.unwrap_err().kind(), ErrorKind::CircuitOpen);
//! assert_eq!(breaker.state(), CircuitState::Open);
//! # }
//! ```

mod circuit_ref;
mod handle;
mod keyed;
mod machine;
mod map;
mod permit;
mod service;
mod settings;
mod sharing;
mod store;
mod trip;

use std::{hash::Hash, sync::Arc, time::Duration};

use tower::Layer;

pub use self::{
    handle::{CircuitBreaker, CircuitState},
    keyed::{KeyedBreaker, KeyedCircuitBreaker},
    service::{Breaker, ResponseFuture},
    settings::{CircuitBreakerSettings, CircuitKey, FailureRate, KeyedBreakerSettings},
    store::{CircuitRecord, CircuitStore},
};
use self::{
    machine::{Machine, Policy},
    settings::checked_share,
    trip::Trip,
};
use super::Predicate;
use crate::{Call, Error, util::or_panic};

/// A layer that refuses calls with `CIRCUIT_OPEN` while their upstream keeps failing.
///
/// The circuit is *closed* while calls go through. Enough failures *open* it, and after a pause one call, the *probe*,
/// finds out whether the upstream is back. Each wrapped service gets a circuit of its own, unless you use
/// [`shared`](Self::shared).
///
/// ```
/// use std::time::Duration;
///
/// use tower_toolcall::{Tools, layer::CircuitBreakerLayer};
///
/// // Opens when half of a minute's calls have failed, if there were at least 20.
/// let breaker = CircuitBreakerLayer::new()
///     .failure_rate(0.5, 20, Duration::from_secs(60))
///     .open_for(Duration::from_secs(10), Duration::from_secs(120));
/// let tools = Tools::new().layer(breaker);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CircuitBreakerLayer {
    policy: Policy,
    counts: Predicate,
    name: Option<Arc<str>>,
}

impl CircuitBreakerLayer {
    /// Opens after 20 failures in a row, or after 10 in a row that span 10 seconds.
    ///
    /// `TRANSIENT`, `NETWORK_ERROR` and `TIMEOUT` are failures, also when they leave a write's
    /// outcome unknown. An upstream's refusal, such as `NOT_FOUND`, shows that it is healthy.
    pub fn new() -> Self {
        Self::with(&CircuitBreakerSettings::default())
    }

    /// Takes all of `settings` but their rule for opening, which has to be checked first.
    fn with(settings: &CircuitBreakerSettings) -> Self {
        let counts = match settings.when.clone() {
            Some(kinds) => {
                Predicate::new(move |error| kinds.contains(&error.kind()) || kinds.contains(&error.cause_kind()))
            }
            None => Predicate::new(|error| error.cause_kind().is_outage()),
        };
        Self {
            policy: Policy {
                trip: Trip::standard(),
                first_pause: settings.open_for,
                longest_pause: settings.max_open_for,
            },
            counts,
            name: settings.name.as_deref().map(Arc::from),
        }
    }

    /// Opens the circuit after this many failures in a row, in place of the default rule.
    pub fn consecutive(mut self, failures: u32) -> Self {
        self.policy.trip = Trip::consecutive(failures);
        self
    }

    /// Opens the circuit when `share` of the calls in the last `window` have failed, in place of the default rule.
    ///
    /// The circuit stays closed while the window has fewer than `min_calls` calls.
    ///
    /// # Panics
    ///
    /// If `share` is not above 0 and at most 1.
    #[track_caller]
    pub fn failure_rate(mut self, share: f64, min_calls: u32, window: Duration) -> Self {
        self.policy.trip = Trip::rate(or_panic(checked_share(share)), min_calls, window);
        self
    }

    /// Sets how long the circuit stays open. The pause starts at `first`, and each failed probe doubles it, up to
    /// `longest`. The defaults are 5 s and 60 s.
    pub fn open_for(mut self, first: Duration, longest: Duration) -> Self {
        (self.policy.first_pause, self.policy.longest_pause) = (first, longest);
        self
    }

    /// Replaces the choice of errors that count as failures.
    pub fn when(mut self, counts: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        self.counts = Predicate::new(counts);
        self
    }

    /// Names the circuits in logs and metrics. By default each is named after its function.
    pub fn named(mut self, name: impl Into<Arc<str>>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Makes one circuit with these settings, to share among services or to keep a handle on.
    pub fn shared(&self) -> CircuitBreaker {
        CircuitBreaker::with(Machine::new(self.policy.clone()), self.counts.clone(), self.name.clone(), None)
    }

    /// Makes one circuit that is shared with every replica that has the same `store` and `name`.
    ///
    /// Each replica counts its own failures. A task, which ends with the circuit, exchanges changes of state
    /// with the store, so only a call that would be the probe waits for it. While the store fails, the circuit
    /// works by itself. The name is also the one in logs and metrics.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn store(&self, store: impl CircuitStore, name: &str) -> CircuitBreaker {
        CircuitBreaker::in_store(Machine::new(self.policy.clone()), self.counts.clone(), store, name)
    }

    /// Makes a circuit with these settings for each key, such as a host or a tenant, and keeps at most `capacity` of
    /// them.
    ///
    /// When the map is full it drops an eighth of its circuits, and a key that returns starts closed. Circuits are
    /// dropped in this order, and within each group the least recently used go first:
    ///
    /// 1. Those with nothing to remember.
    /// 2. Those that have counted calls, or wait for a probe.
    /// 3. Those with a call in flight, a watcher or a handle.
    /// 4. Those that are open.
    ///
    /// A circuit that was forced open is never dropped, so the map outgrows `capacity` if an operator forces that many.
    pub fn keyed<T, K: Hash + Eq + Clone>(
        &self,
        capacity: usize,
        key: impl Fn(&Call<T>) -> K + Send + Sync + 'static,
    ) -> KeyedCircuitBreaker<K, T> {
        KeyedCircuitBreaker::new(self.clone(), capacity, key)
    }
}

impl Default for CircuitBreakerLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for CircuitBreakerLayer {
    type Service = Breaker<S>;

    fn layer(&self, inner: S) -> Breaker<S> {
        self.shared().layer(inner)
    }
}
