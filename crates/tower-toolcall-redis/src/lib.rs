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
//!     .layer(CircuitBreakerLayer::new().store(redis.clone(), "payments"))
//!     .layer(RateLimitLayer::per_caller(60, Duration::from_secs(60)).store(redis, "tools"));
//! # Ok(()) }
//! ```
//!
//! A keyed write runs at most once only while the server keeps its data. So it is refused unless the server has
//! `appendonly yes` and `maxmemory-policy noeviction`, and it starts only once the server's replicas have its record:
//! see [`Risk`]. Set `appendfsync always` too, which the store cannot check.

mod circuits;
mod connection;
mod error;
mod idempotency;
mod rate_limits;
mod replication;
mod risk;
mod script;
mod shards;
mod store;
mod wire;

/// The client library, in the version that this crate uses.
pub use redis;

pub use self::{error::Error, risk::Risk, store::RedisStore};
