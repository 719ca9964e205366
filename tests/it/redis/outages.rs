use std::sync::Arc;

use futures_util::FutureExt;
use redis::{
    Cmd, Pipeline, RedisFuture, Value,
    aio::{ConnectionLike, MultiplexedConnection},
};
use tokio::{runtime::Handle, sync::Notify};
use tower::ServiceBuilder;
use tower_toolcall::{
    Effect::ReadOnly,
    Tool,
    layer::{
        CircuitBreakerLayer, RateLimitLayer,
        idempotency::{Claim, IdempotencyStore},
    },
};
use tower_toolcall_redis::RedisStore;

use super::{
    server::{PASSWORD, Server, eventually},
    writes::claim,
};
use crate::support::*;

fn read(store: &RedisStore) -> Tool {
    Upstream::new([Act::Answer]).tool(ReadOnly).layer(
        ServiceBuilder::new()
            .layer(RateLimitLayer::new(100, secs(3600)).store(store.clone(), "test"))
            .layer(CircuitBreakerLayer::new().store(store.clone(), "test")),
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

/// A connection on which a claim is held back until it is let through.
#[derive(Clone)]
struct Delaying(MultiplexedConnection, Arc<Notify>);

impl ConnectionLike for Delaying {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async move {
            if command.args_iter().any(|word| matches!(word, redis::Arg::Simple(b"claim"))) {
                self.1.notified().await;
            }
            self.0.req_packed_command(command).await
        })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        all: &'a Pipeline,
        skip: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.0.req_packed_commands(all, skip, count)
    }

    fn get_db(&self) -> i64 {
        self.0.get_db()
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_claim_that_arrives_after_its_release_leaves_the_key_free() {
    let (server, gate) = (Server::start(), Arc::new(Notify::new()));
    let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    let client = redis::Client::open(server.url()).unwrap();
    let connection =
        Delaying(client.get_multiplexed_async_connection_with_config(&config).await.unwrap(), gate.clone());
    let store =
        RedisStore::with_connector("test", move || std::future::ready(Ok(connection.clone()))).timeout(secs(10));

    let (late, ()) = tokio::join!(biased; claim(&store, "a"), async {
        assert!(!store.release("a", "first").await.unwrap());
        gate.notify_one();
    });
    assert!(late.unwrap_err().to_string().contains("released before it arrived"));
    assert_eq!(claim(&server.patient_store(), "a").await.unwrap(), Claim::New);
    assert_eq!(server.keys().len(), 2);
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
