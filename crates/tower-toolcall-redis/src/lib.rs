//! Keeps idempotency records, rate limits and circuits in Redis or Valkey, for all replicas to share.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use tower_toolcall::{Tools, layer::{CircuitBreakerLayer, RateLimitLayer}};
//! use tower_toolcall_redis::RedisStore;
//!
//! # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
//! let redis = RedisStore::open(std::env::var("REDIS_URL")?, "shop")?;
//! let tools = Tools::new()
//!     .layer(CircuitBreakerLayer::new().shared_in(redis.clone(), "payments"))
//!     .layer(RateLimitLayer::per_caller(60, Duration::from_secs(60)).store(redis, "tools"));
//! # Ok(()) }
//! ```
//!
//! A keyed write runs at most once only while the server keeps its data. That takes `appendonly yes`,
//! `appendfsync always` and `maxmemory-policy noeviction`, and a failover may still lose the latest records.

mod circuits;
mod connection;
mod error;
mod idempotency;
mod rate_limits;
mod script;
mod store;

/// The client library, in the version that this crate uses.
pub use redis;

pub use self::{error::Error, store::RedisStore};
