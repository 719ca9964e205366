//! A minute of load while the upstream fails: is every response an envelope, and is memory flat?

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use axum::{Router, http::StatusCode};
use serde_json::{Value, json};
use tower::ServiceBuilder;
use tower_toolcall::{
    Classify, Error, SendWrite, State, Tools,
    layer::{CircuitBreakerLayer, RetryLayer},
    tool,
};

use crate::wrk::wrk;

const SECONDS: u64 = 60;

#[derive(Clone)]
struct Api {
    client: reqwest::Client,
    url: String,
}

/// The forecast for a city.
#[tool(read_only)]
async fn get_forecast(State(api): State<Api>, city: String) -> Result<Value, Error> {
    Ok(api.client.post(&api.url).json(&json!({"city": city})).send().await.classify()?.json().await?)
}

/// Orders an item.
#[tool(writes)]
async fn place_order(State(api): State<Api>, item: String) -> Result<Value, Error> {
    Ok(api.client.post(&api.url).json(&json!({"item": item})).send_write().await?.json().await?)
}

/// Fails 30% of requests in four ways, and all of them from the 20th second to the 30th.
async fn upstream(start: Instant) -> (StatusCode, &'static str) {
    let is_down = (20..30).contains(&start.elapsed().as_secs());
    match if is_down { 0 } else { fastrand::u8(..100) } {
        0..20 => (StatusCode::SERVICE_UNAVAILABLE, "down"),
        20..25 => (StatusCode::TOO_MANY_REQUESTS, "slow down"),
        25..29 => (StatusCode::OK, "<html>"),
        29 => std::future::pending().await,
        _ => (StatusCode::OK, r#"{"ok": true}"#),
    }
}

pub fn run(serve: impl Fn(Router) -> String) {
    let start = Instant::now();
    let url = serve(Router::new().fallback(move |_: String| upstream(start)));
    let api = Api { client: reqwest::Client::builder().no_proxy().build().unwrap(), url };
    let tools = Tools::new()
        .tool(get_forecast::with_state(api.clone()))
        .tool(place_order::with_state(api))
        .map(|tool| tool.timeout(Duration::from_secs(2)))
        .layer(ServiceBuilder::new().layer(RetryLayer::new()).layer(CircuitBreakerLayer::new()));
    let url = serve(Router::new().nest_service("/tools", tools.into_http()));

    let load = thread::spawn(move || wrk("envelopes.lua", &url, SECONDS, &[]));
    for second in (5..=SECONDS).step_by(5) {
        thread::sleep(Duration::from_secs(5));
        let status = fs::read_to_string("/proc/self/status").unwrap();
        println!("{second:>2} s  {}", status.lines().find(|line| line.starts_with("VmRSS")).unwrap());
    }
    println!("{}", load.join().unwrap());
}
