//! Keyed writes on a Redis store, through the layer and at the store's trait.

use std::{error::Error as _, time::Duration};

use tower::BoxError;
use tower_toolcall::{
    Call,
    Effect::Writes,
    Error, ErrorKind, Tool,
    layer::{
        IdempotencyLayer,
        idempotency::{Claim, IdempotencyStore, Lease},
    },
};
use tower_toolcall_redis::RedisStore;

use super::server::eventually;
use crate::support::*;

pub fn keyed(key: &str) -> Call {
    call(1).with_caller("ada").with_idempotency_key(key)
}

/// The layer leaves it to the store to say when a request has taken too long.
pub fn write(upstream: &Upstream, store: RedisStore) -> Tool {
    upstream.tool(Writes).layer(IdempotencyLayer::new().store(store).store_timeout(secs(20)))
}

pub fn lease(owner: &str, duration: Duration) -> Lease<'_> {
    Lease { owner, duration, keep: secs(3600) }
}

pub async fn claim(store: &RedisStore, key: &str) -> Result<Claim, BoxError> {
    store.claim(key, "same", lease("first", secs(600))).await
}

pub fn new_key() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub async fn until_it_gives_keys(store: &RedisStore) {
    eventually("a new key is given", async || claim(store, &new_key()).await.is_ok()).await;
}

/// The cause of a store's error, which must be `MISCONFIGURED`.
pub fn misconfiguration(error: BoxError) -> String {
    let error = error.downcast::<Error>().unwrap();
    assert_eq!(error.kind(), ErrorKind::Misconfigured);
    error.source().unwrap().to_string()
}
