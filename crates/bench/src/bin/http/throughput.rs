//! Requests a second for one function, served by us and by a hand-written axum handler.

use axum::{Json, Router, routing::post};
use bench::work::{ARGUMENTS, Forecast, Unit, forecast};
use serde::{Deserialize, Serialize};
use tower::ServiceBuilder;
use tower_toolcall::{
    Tools,
    layer::{CircuitBreakerLayer, RetryLayer},
    tool,
};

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
struct Answer {
    success: bool,
    data: Forecast,
}

async fn by_hand(Json(Query { city, days, unit }): Json<Query>) -> Json<Answer> {
    Json(Answer { success: true, data: forecast(city, days, unit, false).await })
}

pub fn run(serve: impl Fn(Router) -> String) {
    let tools = Tools::new().tool(get_forecast::tool());
    let layered = tools.clone().layer(ServiceBuilder::new().layer(RetryLayer::new()).layer(CircuitBreakerLayer::new()));
    let sides = [
        ("by hand, `route`", "/tools", Router::new().route("/tools/get_forecast", post(by_hand))),
        (
            "by hand, `nest`",
            "/tools",
            Router::new().nest("/tools", Router::new().route("/get_forecast", post(by_hand))),
        ),
        ("`into_http`, `route_service`", "", Router::new().route_service("/get_forecast", tools.clone().into_http())),
        ("`into_http`, `nest_service`", "/tools", Router::new().nest_service("/tools", tools.into_http())),
        ("the same, with retry and breaker", "/tools", Router::new().nest_service("/tools", layered.into_http())),
    ]
    .map(|(name, prefix, app)| (name, format!("{}{prefix}/get_forecast", serve(app))));

    // The sides take turns, so a change in the machine's load falls on all alike.
    let rounds: Vec<_> = (0..ROUNDS).map(|_| sides.each_ref().map(|(_, url)| rate(url))).collect();
    println!("| server | requests a second | over the first | quartiles |\n|---|--:|--:|--:|");
    for (side, (name, _)) in sides.iter().enumerate() {
        let [_, rate, _] = quartiles(rounds.iter().map(|round| round[side]).collect());
        let [low, ratio, high] = quartiles(rounds.iter().map(|round| round[side] / round[0]).collect());
        println!("| {name} | {rate:.0} | {ratio:.2} | {low:.2}–{high:.2} |");
    }
}

fn rate(url: &str) -> f64 {
    let report = wrk("post.lua", url, 1, &[ARGUMENTS]);
    assert!(!report.contains("Non-2xx"), "{report}");
    report.lines().find_map(|line| line.strip_prefix("Requests/sec:")?.trim().parse().ok()).expect("a rate")
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}
