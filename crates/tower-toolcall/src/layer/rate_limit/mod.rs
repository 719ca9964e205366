//! Refuses calls that come too fast, with `RATE_LIMITED` and the time to wait.
//!
//! ```
//! use std::time::Duration;
//!
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_toolcall::{Call, Error, Reply, layer::RateLimitLayer};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! let search = ServiceBuilder::new()
//!     .layer(RateLimitLayer::per_caller(1, Duration::from_secs(60)))
//!     .service_fn(|_: Call<()>| async { Ok::<_, Error>(Reply::new("found")) });
//! let ask = |caller: &str| search.clone().oneshot(Call::new(()).with_caller(caller));
//!
//! assert!(ask("ada").await.is_ok());
//! assert_eq!(ask("ada").await.unwrap_err().retry_after(), Some(Duration::from_secs(60)));
//! assert!(ask("bob").await.is_ok());
//! # }
//! ```

mod limiter;
mod local;
mod service;
mod settings;
mod store;

use std::time::Duration;

use tower::Layer;

pub use self::{
    limiter::RateLimiter,
    service::{RateLimit, ResponseFuture},
    settings::RateLimitSettings,
    store::{Admission, Rate, RateLimitStore},
};
use self::{settings::checked_burst, store::NamedStore};
use crate::util::or_panic;

/// A layer that limits how many calls are admitted in a period. It refuses the rest, and queues none.
///
/// Each wrapped service gets a limit of its own, which its clones share. For one limit over several services, use
/// [`shared`](Self::shared).
///
/// ```
/// use std::time::Duration;
///
/// use tower_toolcall::{Tools, layer::RateLimitLayer};
///
/// // Each caller may make 10 calls of a function at once, and earns one back each second.
/// let tools = Tools::new().layer(RateLimitLayer::per_caller(60, Duration::from_secs(60)).burst(10));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RateLimitLayer {
    rate: Rate,
    per_caller: bool,
    capacity: usize,
    store: Option<NamedStore>,
}

impl RateLimitLayer {
    /// Admits `calls` at once, from all callers together, and earns them back evenly over `period`.
    ///
    /// # Panics
    ///
    /// If `calls` or `period` is zero.
    #[track_caller]
    pub fn new(calls: u32, period: Duration) -> Self {
        or_panic(RateLimitSettings::new(calls, period).build())
    }

    /// Gives each caller a limit of `calls` in each `period`. Calls with no caller count together, as one caller.
    ///
    /// # Panics
    ///
    /// If `calls` or `period` is zero.
    #[track_caller]
    pub fn per_caller(calls: u32, period: Duration) -> Self {
        Self { per_caller: true, ..Self::new(calls, period) }
    }

    /// Sets how many calls are admitted at once, and leaves the rate as it is.
    ///
    /// # Panics
    ///
    /// If `calls` is zero.
    #[track_caller]
    pub fn burst(mut self, calls: u32) -> Self {
        self.rate = Rate::new(self.rate.interval(), or_panic(checked_burst(calls)));
        self
    }

    /// Sets how many callers are remembered while they have calls to earn back. The default is 100,000.
    ///
    /// Beyond that, a caller who is not remembered starts with the smallest allowance that a forgotten caller had left.
    /// So a caller may be refused early, but is never admitted early.
    pub fn capacity(mut self, callers: usize) -> Self {
        self.capacity = callers;
        self
    }

    /// Counts in `store`, together with every replica that has the same `name`, rate and function.
    ///
    /// While the store fails, each replica applies the whole limit by itself.
    pub fn store(mut self, store: impl RateLimitStore, name: &str) -> Self {
        self.store = Some(NamedStore::new(store, name));
        self
    }

    /// Makes one limit with these settings, for several services to draw on.
    pub fn shared(&self) -> RateLimiter {
        RateLimiter::new(self, Scope::Shared)
    }
}

/// Whose calls count together. In a store, only the key can say so.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Scope {
    Function,
    Shared,
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimiter::new(self, Scope::Function).layer(inner)
    }
}
