//! What the server holds: its format, its expiry, and what it costs a call.

use std::{collections::BTreeMap, error::Error as _};

use redis::cluster::ClusterClient;
use tokio::time::sleep;
use tower_toolcall::{
    Call,
    Effect::*,
    ErrorKind,
    layer::{CircuitBreakerLayer, CircuitState, IdempotencyLayer, RateLimitLayer, breaker::CircuitStore},
};
use tower_toolcall_redis::RedisStore;

use super::{
    server::{Server, eventually, free_port},
    writes::keyed,
};
use crate::support::*;

fn load_sample(server: &Server) {
    let sample: BTreeMap<String, BTreeMap<String, String>> =
        serde_json::from_str(include_str!("records-v1.json")).unwrap();
    for (key, fields) in &sample {
        fields.iter().for_each(|(field, value)| server.ask(&["HSET", key, field, value]));
        server.ask::<()>(&["EXPIRE", key, "3600"]);
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn it_passes_the_kits_suite() {
    let server = Server::start();
    tower_toolcall_test::check_store(&server.store()).await;
    assert!(!server.keys().is_empty());
}

#[tokio::test]
#[ignore = "needs a server"]
async fn records_of_version_1_are_read() {
    let (server, upstream) = (Server::start(), Upstream::new([Act::Answer]));
    load_sample(&server);
    let write = upstream.tool(Writes).layer(IdempotencyLayer::new().store(server.store()));
    assert_eq!(send(&write, keyed("finished")).await.unwrap().data(), "order 7");
    assert_eq!(send(&write, keyed("abandoned")).await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);

    let read = upstream.tool(ReadOnly).layer(RateLimitLayer::per_caller(1, secs(3600)).store(server.store(), "tools"));
    assert_eq!(send(&read, call(0).with_caller("ada")).await.unwrap_err().retry_after(), Some(secs(3600)));

    let breaker = CircuitBreakerLayer::new().store(server.store(), "payments");
    eventually("the circuit is forced open", async || breaker.state() == CircuitState::ForcedOpen).await;
    assert_eq!(upstream.runs(), 0);
    assert!(server.ask::<u64>(&["TTL", "tower-toolcall:v1:test:circuit:payments"]) > 3600, "following it renews it");
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_record_of_an_unknown_version_is_named_and_left_alone() {
    let (server, upstream) = (Server::start(), Upstream::new([Act::Answer]));
    load_sample(&server);
    server.keys().iter().for_each(|key| server.ask(&["HSET", key, "version", "2"]));
    let explanation = "has format version 2, and this release of tower-toolcall-redis reads version 1";

    let write = upstream.tool(Writes).layer(IdempotencyLayer::new().store(server.store()));
    let error = send(&write, keyed("finished")).await.unwrap_err();
    assert!(error.source().unwrap().to_string().contains(explanation), "{error:?}");
    assert!(server.store().load("payments").await.unwrap_err().to_string().contains(explanation));
    assert_eq!(upstream.runs(), 0);
    assert!(server.keys().iter().all(|key| server.ask::<String>(&["HGET", key, "version"]) == "2"));
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_full_server_refuses_new_keys_and_finishes_those_that_it_gave() {
    let (server, upstream) = (Server::start(), Upstream::new([after(ms(500), Act::Answer)]));
    let write = upstream.tool(Writes).layer(IdempotencyLayer::new().store(server.store()));
    let (first, ()) = tokio::join!(send(&write, keyed("a")), async {
        eventually("the write starts", async || upstream.runs() == 1).await;
        server.ask(&["CONFIG", "SET", "maxmemory", "1"])
    });
    assert_eq!(send(&write, keyed("b")).await.unwrap_err().kind(), ErrorKind::Overloaded);
    assert_eq!(send(&write, keyed("a")).await.unwrap().data(), first.unwrap().data());
    assert_eq!((upstream.runs(), server.keys().len()), (1, 1));
}

#[tokio::test]
#[ignore = "needs a server"]
async fn round_trips_are_as_the_manual_says() {
    let (server, upstream) = (Server::start(), Upstream::new([Act::Answer]));
    let store = server.store();
    let for_100_calls = async |tool: &tower_toolcall::Tool, call: &dyn Fn(i32) -> Call| {
        // The first call loads the script.
        send(tool, call(-1)).await.unwrap();
        let before = server.round_trips();
        for number in 0..100 {
            send(tool, call(number)).await.unwrap();
        }
        server.round_trips() - before
    };
    let write = upstream.tool(Writes).layer(IdempotencyLayer::new().store(store.clone()));
    assert_eq!(for_100_calls(&write, &|number| keyed(&number.to_string())).await, 200);
    assert_eq!(for_100_calls(&write, &|number| keyed(&number.to_string())).await, 100);
    assert_eq!(for_100_calls(&write, &|_| call(0)).await, 0);
    let step = |number| keyed(&format!("step {number}")).with_former_idempotency_key(format!("place {number}"));
    assert_eq!(for_100_calls(&write, &step).await, 300);

    let read = upstream.tool(ReadOnly).layer(RateLimitLayer::new(1000, secs(1)).store(store.clone(), "test"));
    assert_eq!(for_100_calls(&read, &|_| call(0)).await, 100);

    let read = upstream.tool(ReadOnly).layer(CircuitBreakerLayer::new().store(store, "test"));
    sleep(ms(100)).await;
    assert!(for_100_calls(&read, &|_| call(0)).await <= 2, "only the breaker's own polls");
}

#[tokio::test]
#[ignore = "needs a server"]
async fn the_scripts_run_on_a_cluster() {
    let bus = free_port().to_string();
    let server =
        Server::start_with(&["--cluster-enabled", "yes", "--cluster-port", &bus, "--cluster-announce-ip", "127.0.0.1"]);
    server.ask::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    eventually("the cluster forms", async || server.ask::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok"))
        .await;
    let cluster = ClusterClient::new([server.url()]).unwrap();
    let store = RedisStore::with_connector("test", move || {
        let cluster = cluster.clone();
        async move { cluster.get_async_connection().await }
    });

    let upstream = Upstream::new([Act::Answer]);
    let breaker = CircuitBreakerLayer::new().store(store.clone(), "test");
    let limit = RateLimitLayer::new(1, secs(3600)).store(store.clone(), "test");
    let write = upstream.tool(Writes).layer(limit).layer(IdempotencyLayer::new().store(store));
    breaker.force_open();
    for _ in 0..2 {
        assert_eq!(send(&write, keyed("a")).await.unwrap().data(), 1);
    }
    eventually("all three are stored", async || server.keys().len() == 3).await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_keyed_write_is_refused_while_the_server_hangs_or_is_down_and_runs_afterwards() {
    let (mut server, upstream) = (Server::start(), Upstream::new([Act::Answer]));
    let write = upstream.tool(Writes).layer(IdempotencyLayer::new().store(server.store()));
    send(&write, keyed("before")).await.unwrap();

    // The server makes this claim when it wakes, though nobody waits for it any more.
    server.signal("STOP");
    assert_eq!(send(&write, keyed("hung")).await.unwrap_err().kind(), ErrorKind::Overloaded);
    server.signal("CONT");
    eventually("the first runs", async || send(&write, keyed("hung")).await.is_ok()).await;

    server.kill();
    assert_eq!(send(&write, keyed("down")).await.unwrap_err().kind(), ErrorKind::Overloaded);
    assert_eq!(upstream.runs(), 2);
    server.restart();
    eventually("the second runs", async || send(&write, keyed("down")).await.is_ok()).await;
    assert_eq!(send(&write, keyed("before")).await.unwrap().data(), 1);
    assert_eq!(upstream.runs(), 3);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_claim_that_met_a_pause_of_forty_seconds_runs_once_when_it_is_sent_again() {
    let (server, upstream) = (Server::start(), Upstream::new([Act::Answer]));
    let stores = [server.store(), server.store()];
    let [here, elsewhere] =
        stores.clone().map(|store| upstream.tool(Writes).layer(IdempotencyLayer::new().store(store)));
    // This loads the script, so the server makes both claims when it wakes.
    eventually("a first write runs", async || send(&here, keyed("before")).await.is_ok()).await;

    server.signal("STOP");
    let (a, b) = tokio::join!(send(&here, keyed("a")), send(&here, keyed("b")));
    assert_eq!([a.unwrap_err().kind(), b.unwrap_err().kind()], [ErrorKind::Overloaded; 2]);
    sleep(secs(40)).await;
    server.signal("CONT");
    for store in &stores {
        eventually("it reconnects", async || store.ping().await.is_ok()).await;
    }

    for (key, first, second, run) in [("b", &elsewhere, &here, 2), ("a", &here, &elsewhere, 3)] {
        assert_eq!(send(first, keyed(key)).await.unwrap().data(), run);
        assert_eq!(send(second, keyed(key)).await.unwrap().data(), run);
    }
    assert_eq!(upstream.runs(), 3);
}
