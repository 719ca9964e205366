use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use tower::ServiceBuilder;
use tower_toolcall::{Call, Effect::ReadOnly, Tool, layer::RateLimitLayer};
use tower_toolcall_redis::RedisStore;

use super::server::Server;
use crate::support::*;

fn tool() -> Tool {
    Upstream::new([Act::Answer]).tool(ReadOnly)
}

/// How many of twenty such calls are admitted, when they go to the tools at once.
async fn admitted(tools: &[Tool], call: impl Fn() -> Call) -> usize {
    join_all(tools.iter().cycle().take(20).map(|tool| send(tool, call()))).await.iter().flatten().count()
}

#[tokio::test]
#[ignore = "needs a server"]
async fn replicas_draw_on_one_limit_for_each_function_and_caller() {
    let server = Server::start();
    let layer = || RateLimitLayer::per_caller(4, secs(3600)).store(server.store(), "test");
    for function in ["a", "b"] {
        let replicas = [(); 3].map(|()| tool().named(function).layer(layer()));
        for caller in ["ada", "ada:", "{ada}", "*", ""] {
            assert_eq!(admitted(&replicas, || call(0).with_caller(caller)).await, 4, "{caller}");
        }
        assert_eq!(admitted(&replicas, || call(0)).await, 4);
    }
    assert_eq!(server.keys().len(), 12);

    let together = ["a", "b"].map(|function| tool().named(function).layer(layer().shared()));
    assert_eq!(admitted(&together, || call(0)).await, 4);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn the_wait_that_the_server_gives_is_enough() {
    let server = Server::start();
    let tool = tool().layer(RateLimitLayer::new(2, secs(2)).store(server.store(), "test"));
    let results = join_all((0..3).map(|_| send(&tool, call(0)))).await;
    let wait = results.into_iter().find_map(|result| result.err()?.retry_after()).unwrap();
    assert!(wait <= secs(1));
    sleep(wait).await;
    assert_eq!(code(&tool).await, "OK");
}

#[tokio::test]
#[ignore = "needs a server"]
async fn stacked_limits_and_other_namespaces_count_apart() {
    let server = Server::start();
    for namespace in ["a", "a:limit", "a%3Alimit", "{a}"] {
        let store = RedisStore::open(server.url(), namespace).unwrap();
        let limit = |calls, period| RateLimitLayer::new(calls, period).store(store.clone(), "test");
        let layers = ServiceBuilder::new().layer(limit(5, secs(3600))).layer(limit(3, Duration::MAX));
        assert_eq!(admitted(&[tool().layer(layers)], || call(0)).await, 3);
    }
    let keys = server.keys();
    assert_eq!(keys.len(), 8);
    assert!(keys.iter().all(|key| key.split(':').count() == 5 && !key.contains('{')), "{keys:?}");
}
