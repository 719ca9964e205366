//! Finds how many calls an upstream can take at once, and sheds the rest as `OVERLOADED`.
//!
//! ```
//! use tower_toolcall::{Tools, layer::AdaptiveLimitLayer};
//!
//! // A limit for each function.
//! let tools = Tools::new().layer(AdaptiveLimitLayer::new());
//!
//! // Or one for all the functions of an upstream, with a handle for a health check.
//! let limiter = AdaptiveLimitLayer::new().initial(50).shared();
//! let tools = Tools::new().layer(limiter.clone());
//! assert_eq!((limiter.limit(), limiter.in_flight()), (50, 0));
//! ```
//!
//! The limit grows while latency stays near that of the upstream without load. It falls when calls queue there, and
//! when more than a tenth of them get a 429 or time out.

mod loan;
mod machine;
mod round;
mod service;
mod settings;

use std::sync::{Arc, Mutex};

use tower::Layer;

use self::machine::{Bounds, Machine};
pub use self::{
    service::{AdaptiveLimit, ResponseFuture},
    settings::AdaptiveLimitSettings,
};
use crate::util::{lock, or_panic};

/// A layer that limits how many calls are in flight, and adjusts that limit to what the upstream can take.
///
/// A call beyond the limit fails at once with `OVERLOADED`. Each wrapped service gets a limit of its own, which its
/// clones share. For one limit over several services, use [`shared`](Self::shared).
///
/// ```
/// use tower_toolcall::layer::adaptive_limit::{AdaptiveLimitLayer, AdaptiveLimiter};
///
/// let limiter: AdaptiveLimiter = AdaptiveLimitLayer::new().initial(50).range(5, 30).shared();
/// assert_eq!(limiter.limit(), 30);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AdaptiveLimitLayer {
    bounds: Bounds,
}

impl AdaptiveLimitLayer {
    /// Starts at 20 calls at once, and stays between 1 and 1,000.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the limit to start with, which is kept within the [range](Self::range).
    ///
    /// Raise it if more calls than that may arrive together before the limit has had time to grow.
    pub fn initial(mut self, calls: usize) -> Self {
        self.bounds.initial = calls;
        self
    }

    /// Sets the lowest limit and the highest.
    ///
    /// # Panics
    ///
    /// If `min` is zero, or above `max`.
    #[track_caller]
    pub fn range(self, min: usize, max: usize) -> Self {
        or_panic(AdaptiveLimitSettings { initial: None, min, max }.build()).initial(self.bounds.initial)
    }

    /// Makes one limit with these settings, to share among services or to keep a handle on.
    pub fn shared(&self) -> AdaptiveLimiter {
        AdaptiveLimiter(Arc::new(Mutex::new(Machine::new(self.bounds))))
    }
}

impl<S> Layer<S> for AdaptiveLimitLayer {
    type Service = AdaptiveLimit<S>;

    fn layer(&self, inner: S) -> AdaptiveLimit<S> {
        self.shared().layer(inner)
    }
}

/// A handle on one adaptive limit, from [`AdaptiveLimitLayer::shared`]. It is also the layer that applies the limit.
#[derive(Clone, Debug)]
pub struct AdaptiveLimiter(Arc<Mutex<Machine>>);

impl AdaptiveLimiter {
    /// Returns how many calls may be in flight at present.
    pub fn limit(&self) -> usize {
        lock(&self.0).limit()
    }

    /// Returns how many calls are in flight. A nested call that has borrowed its parent's place is not counted.
    pub fn in_flight(&self) -> usize {
        lock(&self.0).in_flight()
    }
}
