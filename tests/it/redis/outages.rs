use futures_util::FutureExt;
use tokio::runtime::Handle;
use tower::ServiceBuilder;
use tower_toolcall::{
    Effect::ReadOnly,
    Tool,
    layer::{CircuitBreakerLayer, RateLimitLayer},
};
use tower_toolcall_redis::RedisStore;

use super::server::{PASSWORD, Server, eventually};
use crate::support::*;

fn read(store: &RedisStore) -> Tool {
    Upstream::new([Act::Answer]).tool(ReadOnly).layer(
        ServiceBuilder::new()
            .layer(RateLimitLayer::new(100, secs(3600)).store(store.clone(), "test"))
            .layer(CircuitBreakerLayer::new().shared_in(store.clone(), "test")),
    )
}

/// The first read may wait for the timeout. The others do not wait at all.
async fn assert_works_alone(read: &Tool) {
    assert_eq!(code(read).await, "OK");
    for _ in 0..10 {
        tokio::task::yield_now().await;
        assert_eq!(code(read).now_or_never(), Some("OK"));
    }
}

async fn assert_recovers(server: &Server, store: &RedisStore, read: &Tool) {
    eventually("it reconnects", async || store.ping().await.is_ok()).await;
    server.ask::<()>(&["FLUSHALL"]);
    assert_eq!(code(read).await, "OK");
    assert_eq!(server.keys().len(), 1);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn reads_go_on_while_the_server_hangs_from_the_start_or_later() {
    let server = Server::start();
    server.signal("STOP");
    let store = server.store();
    let read = read(&store);
    for _ in 0..2 {
        server.signal("STOP");
        assert_works_alone(&read).await;
        server.signal("CONT");
        assert_recovers(&server, &store, &read).await;
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn reads_go_on_while_the_server_is_down_from_the_start_or_later() {
    let mut server = Server::start();
    let store = server.store();
    let read = read(&store);
    for _ in 0..2 {
        server.kill();
        assert_works_alone(&read).await;
        server.restart();
        assert_recovers(&server, &store, &read).await;
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn no_task_outlives_the_store() {
    let server = Server::start();
    assert_eq!(code(&read(&server.store())).await, "OK");
    eventually("all tasks end", async || Handle::current().metrics().num_alive_tasks() == 0).await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_wrong_password_is_reported_and_never_shown() {
    let server = Server::start();
    for protocol in ["resp2", "resp3"] {
        let url = format!("{}?protocol={protocol}", server.url().replace(PASSWORD, "hunter2"));
        let store = RedisStore::open(url, "test").unwrap();
        let error = store.ping().await.unwrap_err();
        assert!(error.to_string().contains("password") || error.to_string().contains("Password"), "{error}");
        assert!(!format!("{store:?} {error} {error:?}").contains("hunter2"));
    }
}

#[test]
fn a_bad_url_is_refused_without_its_password() {
    for url in ["http://:hunter2@127.0.0.1", "redis://:hunter2@", "redis://:hunter2@127.0.0.1/db", "hunter2"] {
        let error = RedisStore::open(url, "test").unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
    }
}
