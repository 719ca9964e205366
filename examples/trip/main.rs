//! A whole plan that is checked before any of it runs, corrected, and then run.
//!
//! `cargo run --example trip` plays scenes with a scripted model, and fails if one goes wrong.
//! `cargo run --example trip -- --model NAME "REQUEST"` asks a real model.

mod scenes;
mod travel;
mod upstream;

use clap::Parser;
use examples::{RealModel, run_and_print};
use tower_toolcall::{Agent, Planner, model::Model, plan::Rules};

use self::upstream::Upstream;

/// Runs a planner with travel functions against a mock travel API.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    real: RealModel,
}

fn planner(model: impl Model, upstream: &Upstream) -> anyhow::Result<Planner> {
    let rules = Rules::new().max_steps(8).max_calls("book", 1);
    Ok(Planner::new(Agent::new(model, travel::tools(upstream.url())?).rules(rules)))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Some((model, request)) = Options::parse().real.chosen() else {
        return scenes::play().await;
    };
    println!("The travel API is a mock, which gives the same made-up answers for every city.\n");
    let upstream = Upstream::start().await;
    let result = run_and_print(planner(model, &upstream)?.run(request)).await;
    upstream.print_requests();
    result?;
    Ok(())
}
