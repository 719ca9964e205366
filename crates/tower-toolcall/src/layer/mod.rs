//! Layers that keep a function, a model or any other service working through faults.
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
//!         .layer(StaleLayer::across_callers(Duration::from_secs(600)))
//!         .layer(DeadlineLayer::new(Duration::from_secs(10)))
//!         .layer(RetryLayer::new())
//!         .layer(CircuitBreakerLayer::new())
//!         .concurrency_limit(8),
//! );
//! ```
//!
//! That is the order to use, outermost first, though no order repeats a write. Each layer wraps any
//! `Service<Call<T>>` whose error converts into [`BoxError`](tower::BoxError), and fails with our
//! [`Error`]. Each also has [`settings`] that can be read from a file.
//!
//! | to | use |
//! |---|---|
//! | try a failed call again | [`RetryLayer`] |
//! | stop calling an upstream that is down | [`CircuitBreakerLayer`] |
//! | give another answer when a call fails | [`FallbackLayer`], [`StaleLayer`] |
//! | limit the time of a call, or of one attempt | [`DeadlineLayer`], [`TimeoutLayer`] |
//! | limit how fast calls come, or how many run at once | [`RateLimitLayer`], [`AdaptiveLimitLayer`] |
//! | speed up slow reads, or share equal ones | [`HedgeLayer`], [`CoalesceLayer`] |
//! | stop a write that is sent again, with a key or without | [`IdempotencyLayer`], [`GateLayer`] |
//! | write a layer of your own | [`from_fn()`], [`kit`](crate::kit) |

pub mod adaptive_limit;
pub mod breaker;
pub mod coalesce;
pub mod deadline;
mod expiring;
pub mod fallback;
pub mod from_fn;
pub mod gate;
pub mod hedge;
pub mod idempotency;
pub mod rate_limit;
mod recorded;
pub mod retry;
pub mod settings;
pub mod stale;
pub mod timeout;

use std::{fmt, sync::Arc};

#[doc(no_inline)]
pub use self::{
    adaptive_limit::{AdaptiveLimitLayer, AdaptiveLimitSettings},
    breaker::{CircuitBreaker, CircuitBreakerLayer, CircuitBreakerSettings, CircuitState, KeyedBreakerSettings},
    coalesce::{CoalesceLayer, CoalesceSettings},
    deadline::{DeadlineLayer, DeadlineSettings},
    fallback::{FallbackLayer, FallbackSettings},
    from_fn::{Next, from_fn},
    gate::GateLayer,
    hedge::{HedgeLayer, HedgeSettings},
    idempotency::{IdempotencyLayer, IdempotencySettings},
    rate_limit::{RateLimitLayer, RateLimitSettings},
    retry::{RetryLayer, RetrySettings},
    settings::SettingsError,
    stale::{StaleLayer, StaleSettings},
    timeout::{TimeoutLayer, TimeoutSettings},
};
use crate::{
    CallContext, Definition, Error, ErrorKind,
    telemetry::meter::{self, function_label},
};

/// The name that a layer's keys give the call's function. It is empty for a call that has not reached a `Tool`.
fn function_of(call: &CallContext) -> &str {
    call.function().map_or("", Definition::name)
}

/// Adds one to a counter of the call's function.
fn count(metric: &'static str, call: &CallContext) {
    meter::count(metric, &[("gen_ai.tool.name", Some(function_label(call)))]);
}

/// Picks the errors that a layer acts on.
#[derive(Clone)]
struct Predicate(Arc<dyn Fn(&Error) -> bool + Send + Sync>);

impl Predicate {
    fn new(predicate: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(predicate))
    }

    /// Picks the errors that a `when` setting lists, if there is one.
    fn of_kinds(kinds: Option<&[ErrorKind]>) -> Option<Self> {
        let kinds = kinds?.to_vec();
        Some(Self::new(move |error| kinds.contains(&error.kind())))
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
