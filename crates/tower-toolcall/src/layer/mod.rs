//! Layers that keep a service working through faults.
//!
//! ```
//! use std::time::Duration;
//!
//! use tower::ServiceBuilder;
//! use tower_toolcall::layer::{CircuitBreakerLayer, DeadlineLayer, FallbackLayer, RetryLayer, StaleLayer};
//! # use tower_toolcall::{Definition, Tool};
//! # let definition = Definition::new("forecast", "The forecast.", serde_json::json!({"type": "object"}));
//! # let forecast = Tool::from_fn(definition, |_, _| async { Ok("rain") });
//!
//! let forecast = forecast.layer(
//!     ServiceBuilder::new()
//!         .layer(FallbackLayer::json("unknown"))
//!         .layer(StaleLayer::shared(Duration::from_secs(600)))
//!         .layer(DeadlineLayer::new(Duration::from_secs(10)))
//!         .layer(RetryLayer::new())
//!         .layer(CircuitBreakerLayer::new())
//!         .concurrency_limit(8),
//! );
//! ```
//!
//! That is the order to use, outermost first, though no order repeats a write. Each layer wraps any
//! `Service<Call<T>>` whose error converts into [`BoxError`](tower::BoxError), and fails with our
//! [`Error`].

pub mod breaker;
pub mod deadline;
pub mod fallback;
pub mod from_fn;
pub mod idempotency;
pub mod rate_limit;
pub mod retry;
pub mod stale;
pub mod timeout;

use std::{fmt, sync::Arc};

#[doc(no_inline)]
pub use self::{
    breaker::{CircuitBreaker, CircuitBreakerLayer, CircuitState},
    deadline::DeadlineLayer,
    fallback::FallbackLayer,
    from_fn::{Next, from_fn},
    idempotency::IdempotencyLayer,
    rate_limit::RateLimitLayer,
    retry::RetryLayer,
    stale::StaleLayer,
    timeout::TimeoutLayer,
};
use crate::Error;

/// Picks the errors that a layer acts on.
#[derive(Clone)]
struct Predicate(Arc<dyn Fn(&Error) -> bool + Send + Sync>);

impl Predicate {
    fn new(predicate: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(predicate))
    }

    fn unavailable() -> Self {
        Self::new(|error| error.kind().is_unavailable())
    }

    fn holds(&self, error: &Error) -> bool {
        self.0(error)
    }
}

impl fmt::Debug for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Predicate")
    }
}
