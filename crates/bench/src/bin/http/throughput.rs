//! Requests a second for one function, served by us, plainly and over MCP, and by a hand-written axum handler.

use axum::{
    Json, Router, extract,
    http::StatusCode,
    routing::{MethodRouter, post},
};
use bench::work::{ARGUMENTS, Forecast, Unit, forecast};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tower::ServiceBuilder;
use tower_toolcall::{
    Error, State, Tool, Tools,
    layer::{CircuitBreakerLayer, RetryLayer},
    tool,
};
use tower_toolcall_mcp::Server;

use crate::wrk::wrk;

const ROUNDS: usize = 7;

/// The forecast for a city.
#[tool(read_only)]
async fn get_forecast(city: String, #[arg(range(min = 1, max = 14))] days: u32, unit: Unit) -> Forecast {
    forecast(city, days, unit, false).await
}

#[derive(Deserialize)]
struct Query {
    city: String,
    days: u32,
    unit: Unit,
}

#[derive(Serialize)]
struct Answer<T> {
    success: bool,
    data: T,
}

async fn by_hand(Json(Query { city, days, unit }): Json<Query>) -> Json<Answer<Forecast>> {
    Json(Answer { success: true, data: forecast(city, days, unit, false).await })
}

#[derive(Clone)]
struct Upstream {
    client: reqwest::Client,
    url: String,
}

impl Upstream {
    async fn get(&self, city: &str, days: u32) -> Result<Value, reqwest::Error> {
        let request = self.client.get(&self.url).query(&[("city", city), ("days", &days.to_string())]);
        request.send().await?.error_for_status()?.json().await
    }
}

/// The forecast for a city, as the `server` example gets it.
#[tool(read_only, name = "get_forecast")]
async fn fetch(
    State(api): State<Upstream>,
    city: String,
    #[arg(range(min = 1, max = 14))] days: u32,
    _unit: Unit,
) -> Result<Value, Error> {
    Ok(api.get(&city, days).await?)
}

async fn fetch_by_hand(
    extract::State(api): extract::State<Upstream>,
    Json(query): Json<Query>,
) -> Result<Json<Answer<Value>>, StatusCode> {
    let data = api.get(&query.city, query.days).await.map_err(|_| StatusCode::BAD_GATEWAY)?;
    Ok(Json(Answer { success: true, data }))
}

pub fn run(serve: impl Fn(Router) -> String) {
    let upstream = serve(Router::new().fallback(async || r#"{"city":"Seattle","high":4,"unit":"celsius"}"#));
    let api = Upstream { client: reqwest::Client::builder().no_proxy().build().unwrap(), url: upstream };
    compare("one request upstream", &serve, post(fetch_by_hand).with_state(api.clone()), fetch::with_state(api));
    compare("no I/O", &serve, post(by_hand), get_forecast::tool());
}

/// Nesting has a cost of its own in axum, so the first side is mounted as ours are.
fn compare(work: &str, serve: impl Fn(Router) -> String, by_hand: MethodRouter, tool: Tool) {
    let tools = Tools::new().tool(tool);
    let layered = tools.clone().layer(ServiceBuilder::new().layer(RetryLayer::new()).layer(CircuitBreakerLayer::new()));
    let mcp = serve(Router::new().nest_service("/mcp", Server::new(tools.clone()).into_http())) + "/mcp";
    let plain = [
        ("by hand", Router::new().nest("/tools", Router::new().route("/get_forecast", by_hand.clone()))),
        ("`into_http`", Router::new().nest_service("/tools", tools.into_http())),
        ("`into_http`, retry and breaker", Router::new().nest_service("/tools", layered.into_http())),
        ("by hand, not nested", Router::new().route("/tools/get_forecast", by_hand)),
    ]
    .map(|(name, app)| Side {
        name: name.into(),
        url: format!("{}/tools/get_forecast", serve(app)),
        headers: Vec::new(),
        body: ARGUMENTS.into(),
    });
    let sides =
        Vec::from_iter(plain.into_iter().chain(["2025-11-25", "2026-07-28"].map(|revision| Side::mcp(&mcp, revision))));
    sides.iter().for_each(Side::assert_answers);

    // The sides take turns, so a change in the machine's load falls on all alike.
    let rounds: Vec<_> = (0..ROUNDS).map(|_| Vec::from_iter(sides.iter().map(Side::rate))).collect();
    println!("| {work} | requests a second | over the first | quartiles |\n|---|--:|--:|--:|");
    for (side, Side { name, .. }) in sides.iter().enumerate() {
        let [_, rate, _] = quartiles(rounds.iter().map(|round| round[side]).collect());
        let [low, ratio, high] = quartiles(rounds.iter().map(|round| round[side] / round[0]).collect());
        println!("| {name} | {rate:.0} | {ratio:.2} | {low:.2}–{high:.2} |");
    }
}

/// A server, and the request that it is sent.
struct Side {
    name: String,
    url: String,
    headers: Vec<(&'static str, &'static str)>,
    body: String,
}

impl Side {
    fn mcp(url: &str, revision: &'static str) -> Self {
        let mut params = json!({"name": "get_forecast", "arguments": ARGUMENTS.parse::<Value>().unwrap()});
        let mut headers = vec![("Accept", "application/json, text/event-stream"), ("MCP-Protocol-Version", revision)];
        if revision >= "2026-07-28" {
            headers.extend([("Mcp-Method", "tools/call"), ("Mcp-Name", "get_forecast")]);
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": revision,
                "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1"},
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string();
        Self { name: format!("MCP, {revision}"), url: url.into(), headers, body }
    }

    /// wrk reads no response, and over MCP a failure has the status 200.
    fn assert_answers(&self) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let post = reqwest::Client::builder().no_proxy().build().unwrap().post(&self.url).body(self.body.clone());
        let headers = self.headers.iter().chain(&[("Content-Type", "application/json")]);
        let post = headers.fold(post, |post, (name, value)| post.header(*name, *value));
        let answer = runtime.block_on(async { post.send().await?.text().await }).unwrap();
        assert!(answer.contains(r#""high":4"#), "{answer}");
    }

    fn rate(&self) -> f64 {
        let headers = Vec::from_iter(self.headers.iter().map(|(name, value)| format!("{name}: {value}")));
        let arguments = Vec::from_iter(headers.iter().chain([&self.body]).map(String::as_str));
        let report = wrk("post.lua", &self.url, 1, &arguments);
        assert!(!report.contains("Non-2xx"), "{report}");
        report.lines().find_map(|line| line.strip_prefix("Requests/sec:")?.trim().parse().ok()).expect("a rate")
    }
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}
