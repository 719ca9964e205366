//! Users with few rights, and servers that take no writes.

use tower_toolcall::{
    Effect::ReadOnly,
    layer::{CircuitBreakerLayer, RateLimitLayer},
};
use tower_toolcall_redis::RedisStore;

use super::{
    server::{Server, eventually},
    writes::*,
};
use crate::support::*;

/// The rule that the manual gives.
pub fn documented_rights() -> Vec<&'static str> {
    let manual = include_str!("../../../docs/replicas.md");
    let rule = &manual[manual.find("ACL SETUSER").unwrap()..];
    rule[..rule.find("```").unwrap()].split_whitespace().filter(|word| word.starts_with('+')).collect()
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_user_who_is_limited_to_the_namespace_can_do_everything() {
    let server = Server::start();
    let _replica = server.replica().await;
    let store = server.store_for(&documented_rights());
    store.ping().await.unwrap();
    tower_toolcall_test::check_store(&store).await;

    let read = Upstream::new([Act::Answer]).tool(ReadOnly);
    assert_eq!(code(&read.layer(RateLimitLayer::new(1, secs(3600)).store(store.clone(), "test"))).await, "OK");
    let breaker = CircuitBreakerLayer::new().store(store, "test");
    breaker.force_open();
    let has = |kind| server.keys().iter().any(|key| key.contains(kind));
    eventually("both are stored", async || has(":limit:") && has(":circuit:")).await;
    assert_eq!(server.ask::<Vec<redis::Value>>(&["ACL", "LOG"]), [], "nothing was denied");
}

#[tokio::test]
#[ignore = "needs a server"]
async fn ping_fails_for_a_user_who_cannot_write_in_the_namespace() {
    let server = Server::start();
    server.store_for(&["+@all", "-@write"]).ping().await.unwrap_err();
    let url = server.url_for(&["+@all"]);
    RedisStore::open(url, "another").unwrap().ping().await.unwrap_err();
}

#[tokio::test]
#[ignore = "needs a server"]
async fn ping_fails_on_a_read_only_replica_until_it_is_promoted() {
    let primary = Server::start();
    let replica = primary.replica().await;
    let store = replica.patient_store();
    let error = store.ping().await.unwrap_err();
    assert!(error.to_string().contains("read only"), "{error}");

    replica.promote();
    eventually("ping succeeds", async || store.ping().await.is_ok()).await;
    until_it_gives_keys(&store).await;

    replica.follow(&primary);
    store.ping().await.unwrap_err();
}
