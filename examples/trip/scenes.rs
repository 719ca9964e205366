//! Each scene checks what the model was told and what reached the travel API.

use anyhow::{Result, bail, ensure};
use examples::run_and_print;
use serde_json::json;
use tower_toolcall::{ProblemKind, agent::Stop, model::Entry};
use tower_toolcall_test::ScriptedModel;

use crate::{
    planner,
    upstream::{DELAY, Upstream},
};

const REQUEST: &str = "Book a flight and a hotel in Oslo. What is the weather, and how far is the hotel?";

/// It invents `get_weather`, and a flight has no `code`.
const DRAFT: &str = r#"{"steps": [
  {"id": "flight", "function": "find_flight", "arguments": {"city": "Oslo"}},
  {"id": "hotel", "function": "find_hotel", "arguments": {"city": "Oslo"}},
  {"id": "sky", "function": "get_weather", "arguments": {"city": "Oslo"}},
  {"id": "way", "function": "get_route", "arguments": {"address": {"$from": "hotel/address"}}},
  {"id": "trip", "function": "book", "arguments": {"flight": {"$from": "flight/code"}, "hotel": {"$from": "hotel/name"}}}
]}"#;

pub async fn play() -> Result<()> {
    println!("The model is scripted and the travel API is a mock. Both are reached over HTTP on loopback.");
    refused_draft().await?;
    corrected_plan().await?;
    println!("\nEvery scene turned out as described.");
    Ok(())
}

async fn refused_draft() -> Result<()> {
    println!("\n1. With one try: a draft with an invented function and a wrong field is refused, and nothing runs");
    let (server, upstream) = (ScriptedModel::saying([DRAFT]).serve().await, Upstream::start().await);
    let run = planner(server.client(), &upstream)?.plans_only().attempts(1).run(REQUEST);
    let Err(error) = run_and_print(run).await else { bail!("the draft was accepted") };
    upstream.print_requests();
    let Stop::Invalid(attempts) = error.stop() else { return Err(error.into()) };
    let kinds = attempts[0].problems.iter().filter_map(|problem| problem.kind());
    ensure!(kinds.eq([ProblemKind::UnknownFunction, ProblemKind::UnknownField]));
    ensure!(upstream.requests().is_empty());
    Ok(())
}

async fn corrected_plan() -> Result<()> {
    println!("\n2. With the usual three attempts: the draft is corrected, and independent steps run together");
    let corrected = DRAFT.replace("get_weather", "get_forecast").replace("flight/code", "flight/number");
    let server =
        ScriptedModel::saying([DRAFT, &corrected, "Booked as K7Q2. Snow; the hotel is 25 minutes away."]).serve().await;
    let upstream = Upstream::start().await;
    let answer = run_and_print(planner(server.client(), &upstream)?.run(REQUEST)).await?;
    upstream.print_requests();

    let booked = json!({"flight": "XY 123", "hotel": "Harbour Inn"});
    ensure!(answer.steps().last().and_then(|step| step.arguments().as_value()) == Some(&booked));
    let received = server.model().prompts().pop().unwrap_or_default().conversation;
    ensure!(matches!(received.entries().last(), Some(Entry::User(results)) if results.contains("K7Q2")));
    // What arrived before the first answer was sent was in flight together.
    let mut requests: Vec<_> = upstream.requests().into_iter().map(|(route, at)| (at >= DELAY, route)).collect();
    requests.sort_unstable();
    ensure!(
        requests
            == [(false, "/flights"), (false, "/forecasts"), (false, "/hotels"), (true, "/bookings"), (true, "/routes")]
    );
    Ok(())
}
