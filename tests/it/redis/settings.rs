//! Servers that could lose a record.

use std::time::Duration;

use tower_toolcall::{
    Effect::ReadOnly,
    layer::{
        CircuitBreakerLayer, RateLimitLayer,
        idempotency::{Claim, IdempotencyStore},
    },
};
use tower_toolcall_redis::Risk;

use super::{
    server::{Server, eventually},
    writes::*,
};
use crate::support::*;

const UNSAFE: &[&str] = &["--appendonly", "no", "--maxmemory-policy", "allkeys-lru"];

#[tokio::test]
#[ignore = "needs a server"]
async fn every_policy_that_evicts_is_refused_from_the_moment_it_is_set() {
    let server = Server::start();
    let store = server.patient_store();
    for policy in [
        "allkeys-lru",
        "allkeys-lfu",
        "allkeys-random",
        "volatile-lru",
        "volatile-lfu",
        "volatile-random",
        "volatile-ttl",
    ] {
        server.ask::<()>(&["CONFIG", "SET", "maxmemory-policy", policy]);
        let cause = misconfiguration(claim(&store, policy).await.unwrap_err());
        assert!(cause.contains(&format!("maxmemory-policy {policy}")) && !cause.contains("appendonly"), "{cause}");

        server.ask::<()>(&["CONFIG", "SET", "maxmemory-policy", "noeviction"]);
        assert_eq!(claim(&store, policy).await.unwrap(), Claim::New, "the refusal changed nothing");
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn each_risk_is_accepted_by_its_own_name() {
    let server = Server::start_with(UNSAFE);
    let store = || server.patient_store();
    let named = async |store| {
        let cause = misconfiguration(claim(&store, "a").await.unwrap_err());
        (cause.contains("maxmemory-policy allkeys-lru"), cause.contains("appendonly no"))
    };
    assert_eq!(named(store()).await, (true, true));
    assert_eq!(named(store().accept_risk(Risk::Failover)).await, (true, true));
    assert_eq!(named(store().accept_risk(Risk::Eviction)).await, (false, true));
    assert_eq!(named(store().accept_risk(Risk::NoAppendOnlyFile)).await, (true, false));
    assert!(server.keys().is_empty());

    let reckless = store().accept_risk(Risk::Eviction).accept_risk(Risk::NoAppendOnlyFile).timeout(secs(10));
    assert_eq!(claim(&reckless, "a").await.unwrap(), Claim::New);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn an_unsafe_server_starts_no_write_but_ends_and_replays_those_that_it_has() {
    let server = Server::start();
    let store = server.patient_store();
    claim(&store, "running").await.unwrap();
    store.claim("abandoned", "same", lease("first", Duration::ZERO)).await.unwrap();
    server.ask::<()>(&["CONFIG", "SET", "appendonly", "no"]);

    let cause = misconfiguration(store.take_over("abandoned", lease("second", secs(60))).await.unwrap_err());
    assert!(cause.contains("appendonly no"), "{cause}");
    assert_eq!(claim(&store, "abandoned").await.unwrap(), Claim::Abandoned);

    assert!(store.renew("running", lease("first", secs(60))).await.unwrap());
    assert!(store.finish("running", "first", "done", secs(60)).await.unwrap());
    assert_eq!(claim(&store, "running").await.unwrap(), Claim::Finished("done".into()));
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_server_that_comes_back_unsafe_is_refused() {
    let mut server = Server::start();
    let store = server.patient_store();
    claim(&store, "before").await.unwrap();
    server.kill();
    server.restart_with(UNSAFE);
    eventually("it reconnects", async || store.ping().await.is_ok()).await;
    assert!(misconfiguration(claim(&store, "after").await.unwrap_err()).contains("appendonly no"));
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_server_that_will_not_tell_its_settings_is_believed() {
    let without_info = Server::start_with(&[UNSAFE, &["--rename-command", "INFO", ""]].concat());
    assert_eq!(claim(&without_info.patient_store(), "a").await.unwrap(), Claim::New);

    let server = Server::start_with(UNSAFE);
    assert_eq!(claim(&server.store_for(&["+@all", "-@dangerous"]), "a").await.unwrap(), Claim::New);
    // Hosted servers often refuse CONFIG alone.
    misconfiguration(claim(&server.store_for(&["+@all", "-config"]), "b").await.unwrap_err());
}

#[tokio::test]
#[ignore = "needs a server"]
async fn limits_and_circuits_work_on_an_unsafe_server() {
    let server = Server::start_with(UNSAFE);
    server.patient_store().ping().await.unwrap();
    let read = || {
        let limit = RateLimitLayer::new(1, secs(3600)).store(server.patient_store(), "test");
        Upstream::new([Act::Answer]).tool(ReadOnly).layer(limit)
    };
    assert_eq!([code(&read()).await, code(&read()).await], ["OK", "RATE_LIMITED"]);

    let breaker = CircuitBreakerLayer::new().store(server.patient_store(), "test");
    breaker.force_open();
    eventually("the circuit is stored", async || server.keys().len() == 2).await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_keyed_write_on_an_unsafe_server_is_misconfigured_and_runs_once_that_is_mended() {
    let (server, upstream) = (Server::start_with(&["--appendonly", "no"]), Upstream::new([Act::Answer]));
    let write = write(&upstream, server.patient_store());
    let error = send(&write, keyed("a")).await.unwrap_err();
    assert!(!error.message().contains("appendonly"), "the model is not told");
    assert!(misconfiguration(error.into()).contains("appendonly no"));
    assert_eq!((upstream.runs(), server.keys().len()), (0, 0));

    server.ask::<()>(&["CONFIG", "SET", "appendonly", "yes"]);
    send(&write, keyed("a")).await.unwrap();
    assert_eq!(upstream.runs(), 1);
}
