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

mod handle;
mod keyed;
mod lease;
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

/// Applies [`Breaker`]. Each wrapped service gets a circuit of its own.
#[derive(Clone, Debug)]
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

    /// Opens after this many failures in a row instead.
    pub fn consecutive(mut self, failures: u32) -> Self {
        self.policy.trip = Trip::consecutive(failures);
        self
    }

    /// Opens instead when `share` of the calls in the last `window` failed, if there were `min_calls`.
    ///
    /// # Panics
    ///
    /// If `share` is not above 0 and at most 1.
    #[track_caller]
    pub fn failure_rate(mut self, share: f64, min_calls: u32, window: Duration) -> Self {
        self.policy.trip = Trip::rate(or_panic(checked_share(share)), min_calls, window);
        self
    }

    /// Sets the first pause, and the longest that failed probes double it to. The default is 5 s and 60 s.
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

    /// Like [`shared`](Self::shared), and the same circuit on every replica that has this `store` and `name`.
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

    /// Makes a circuit with these settings for each key, such as a host or a tenant, and keeps at
    /// most `capacity` of them.
    ///
    /// Healthy circuits are dropped first to make room, and start closed when their key returns. One that
    /// was forced open is never dropped, even if an operator forces more than `capacity`.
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
