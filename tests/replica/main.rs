//! One replica, for the tests that need real processes: `replica REDIS_URL UPSTREAM_URL`.
//!
//! It prints its address, and ends when its standard input does.

use std::{env, io, net::Ipv4Addr, process, thread, time::Duration};

use axum::{Json, Router, routing::get};
use serde_json::Value;
use tokio::net::TcpListener;
use tower::ServiceBuilder;
use tower_toolcall::{
    Caller, Classify, Error, SendWrite, State, Tools,
    layer::{CircuitBreakerLayer, IdempotencyLayer, RateLimitLayer},
    tool,
};
use tower_toolcall_redis::RedisStore;

#[derive(Clone)]
struct Upstream {
    client: reqwest::Client,
    url: String,
}

/// Places an order.
#[tool(writes)]
async fn write(State(upstream): State<Upstream>, order: u32) -> Result<Value, Error> {
    Ok(upstream.client.post(format!("{}/{order}", upstream.url)).send_write().await?.json().await?)
}

/// Looks an order up.
#[tool(read_only)]
async fn read(State(upstream): State<Upstream>, order: u32) -> Result<Value, Error> {
    Ok(upstream.client.get(format!("{}/{order}", upstream.url)).send().await.classify()?.json().await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let [_, redis_url, url] = &env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("usage: replica REDIS_URL UPSTREAM_URL");
    };
    thread::spawn(|| process::exit(io::copy(&mut io::stdin(), &mut io::sink()).is_err().into()));

    let seconds = Duration::from_secs;
    // The tests share a machine and its disk, and a stall must not pass for an outage.
    let redis = RedisStore::open(redis_url.as_str(), "test")?.timeout(seconds(5));
    let upstream = Upstream { client: reqwest::Client::builder().no_proxy().build()?, url: url.clone() };
    let once = IdempotencyLayer::new().store(redis.clone()).lease(seconds(3)).store_timeout(seconds(5));
    let limit = RateLimitLayer::per_caller(100_000, seconds(60)).store(redis.clone(), "reads");
    let breaker = CircuitBreakerLayer::new().consecutive(3).open_for(seconds(3), seconds(60)).store(redis, "reads");
    let tools = Tools::new()
        .tool(write::with_state(upstream.clone()).timeout(seconds(5)).layer(once))
        .tool(read::with_state(upstream).layer(ServiceBuilder::new().layer(breaker.clone()).layer(limit)));

    let app = Router::new()
        .nest_service("/tools", tools.into_http())
        .route("/circuit", get(async move || Json(breaker.state())))
        .layer(axum::Extension(Caller::from("tester")));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    println!("{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}
