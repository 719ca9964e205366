//! An axum app that serves two functions, over plain HTTP and MCP, behind a bearer token.
//!
//! It reads `PORT`, `TOKEN`, `UPSTREAM_URL` and `REDIS_URL`, and prints commands to try.

mod auth;
mod shop;
mod upstream;

use std::net::{Ipv4Addr, SocketAddr};

use axum::{Router, extract::Request};
use clap::{Parser, builder::NonEmptyStringValueParser};
use examples::stop_signal;
use tokio::net::TcpListener;
use tower::ServiceBuilder;
use tower_http::{
    request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer},
    trace::TraceLayer,
    validate_request::ValidateRequestHeaderLayer,
};
use tower_toolcall::Tools;
use tower_toolcall_mcp::Server;
use tower_toolcall_redis::RedisStore;

use crate::auth::Bearer;

#[derive(Parser)]
struct Settings {
    /// The port on 127.0.0.1. With 0, any free one.
    #[arg(long, env, default_value_t = 3000)]
    port: u16,
    /// The bearer token. By default, a random one.
    #[arg(long, env, hide_env_values = true, value_parser = NonEmptyStringValueParser::new())]
    token: Option<String>,
    /// The API that the functions call. By default, an embedded mock.
    #[arg(long, env)]
    upstream_url: Option<reqwest::Url>,
    /// Where replicas share their orders' keys and their circuits. By default, these are in memory.
    /// The server needs `appendonly yes` and `maxmemory-policy noeviction`, or orders are refused.
    #[arg(long, env, hide_env_values = true)]
    redis_url: Option<String>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt::init();
    let settings = Settings::parse();
    let redis = settings.redis_url.map(|url| RedisStore::open(url, "server-example")).transpose()?;
    let upstream_url = match settings.upstream_url {
        Some(url) => url.into(),
        None => upstream::start().await?,
    };
    let tools = shop::tools(upstream_url, redis)?;
    let token = settings.token.clone().unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, settings.port)).await?;
    // A token that we were given stays out of the log.
    print_commands(listener.local_addr()?, if settings.token.is_some() { "$TOKEN" } else { &token });
    axum::serve(listener, app(tools.clone(), &token)).with_graceful_shutdown(stop_signal()).await?;

    // An order goes on after its client has left, so no open connection stands for it.
    tools.writes_finished().await;
    Ok(())
}

fn app(tools: Tools, token: &str) -> Router {
    let span = |request: &Request| {
        let id = request.headers().get("x-request-id");
        tracing::info_span!("request", method = %request.method(), path = request.uri().path(), id = id.map(tracing::field::debug))
    };
    let layers = ServiceBuilder::new()
        .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
        .layer(TraceLayer::new_for_http().make_span_with(span))
        .layer(PropagateRequestIdLayer::x_request_id())
        .layer(ValidateRequestHeaderLayer::custom(Bearer::new(token)));
    Router::new()
        .nest_service("/tools", tools.clone().into_http())
        .route_service("/mcp", Server::new(tools).into_http())
        .layer(layers)
}

fn print_commands(address: SocketAddr, token: &str) {
    let curl = format!(r#"curl -H "Authorization: Bearer {token}" http://{address}"#);
    let json = "-H 'Content-Type: application/json' -d";
    println!("Listening on http://{address}. Try:\n");
    println!("{curl}/tools");
    println!(r#"{curl}/tools/get_forecast {json} '{{"city": "Oslo", "days": 3}}'"#);
    println!(r#"{curl}/tools/get_forecast {json} '{{"city": "Oslo", "days": 99}}'"#);
    println!(r#"{curl}/tools/place_order -H 'Idempotency-Key: 1' {json} '{{"item": "umbrella", "quantity": 1}}'"#);
    let accept = "-H 'Accept: application/json, text/event-stream'";
    println!(r#"{curl}/mcp {accept} {json} '{{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}}'"#);
}
