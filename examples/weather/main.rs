//! A forecast function behind fallback, stale answers, retry and a circuit breaker.
//!
//! `cargo run --example weather` plays scenes with a scripted model, and fails if one goes wrong.
//! `cargo run --example weather -- --model NAME "QUESTION"` asks a real model.

mod forecast;
mod scenes;
mod upstream;

use clap::Parser;
use examples::{RealModel, run_and_print};
use tower_toolcall::Agent;

use self::{forecast::Weather, upstream::Upstream};

/// Runs an agent with a forecast function against a mock weather API.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    real: RealModel,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let upstream = Upstream::start().await;
    let weather = Weather::new(upstream.url())?;
    let Some((model, question)) = options.real.chosen() else {
        return scenes::play(upstream, weather).await;
    };
    println!("The weather API is a mock, with made-up forecasts for {}.\n", upstream::cities().join(", "));
    let agent = Agent::new(model, weather.tools)
        .instructions("Use the functions to answer questions about the weather. Say so if data is stale or missing.");
    run_and_print(agent.run(question)).await?;
    Ok(())
}
