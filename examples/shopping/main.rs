//! A typed answer that has to keep a budget, and is corrected until it does.
//!
//! `cargo run --example shopping` plays scenes with a scripted model, and fails if one goes wrong.
//! `cargo run --example shopping -- --model NAME "REQUEST"` asks a real model, with a budget of 50.00.

use anyhow::{Result, bail, ensure};
use clap::Parser;
use examples::{RealModel, run_and_print};
use schemars::JsonSchema;
use serde::Deserialize;
use tower_toolcall::{
    Agent, Error, Tools,
    agent::{Flaw, Run, Stop},
    model::{Entry, Model},
};
use tower_toolcall_test::ScriptedModel;

/// Asks a model for an offer within a budget.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    real: RealModel,
}

#[derive(Deserialize, JsonSchema)]
struct Offer {
    /// What to buy.
    item: String,
    /// Its price, such as 19.99.
    #[schemars(range(min = 0))]
    price: f64,
}

fn shop(model: impl Model, request: &str, budget: f64) -> Run<Offer> {
    let agent = Agent::new(model, Tools::new()).instructions(format!("Offer one item. The budget is {budget:.2}."));
    agent.run(request).typed::<Offer>().check(move |Offer { price, .. }, _| {
        if price > budget {
            return Err(Error::rejected(format!("the price of {price:.2} is over the budget of {budget:.2}")));
        }
        Ok(())
    })
}

#[tokio::main]
async fn main() -> Result<()> {
    if let Some((model, request)) = Options::parse().real.chosen() {
        let Offer { item, price } = run_and_print(shop(model, &request, 50.0)).await?.into_value();
        println!("  approved {item:?} at {price:.2}");
        return Ok(());
    }
    println!("The model is scripted, and is reached over HTTP on loopback.");
    corrected_twice().await?;
    impossible_budget().await?;
    println!("\nEvery scene turned out as described.");
    Ok(())
}

async fn corrected_twice() -> Result<()> {
    println!("\n1. A budget of 50.00: an offer that breaks the rule, then prose, then one that is approved");
    let server = ScriptedModel::saying([
        r#"{"item": "Espresso machine", "price": 999.99}"#,
        "Sorry about that! A moka pot would be a fine choice.",
        r#"{"item": "Moka pot", "price": 45.00}"#,
    ])
    .serve()
    .await;
    let Offer { item, price } =
        run_and_print(shop(server.client(), "A gift for someone who loves coffee.", 50.0)).await?.into_value();
    println!("  approved {item:?} at {price:.2}");
    ensure!(item == "Moka pot" && price == 45.0);
    let received = server.model().prompts().pop().unwrap_or_default().conversation;
    let [_, _, Entry::User(first), _, Entry::User(second)] = received.entries() else {
        bail!("the model was not corrected twice")
    };
    ensure!(first.contains("breaks a rule") && first.contains("999.99 is over the budget of 50.00"));
    ensure!(second.contains("could not be read as JSON"));
    Ok(())
}

async fn impossible_budget() -> Result<()> {
    println!("\n2. A budget of 1.00 cannot be kept: the run ends after three attempts");
    let server = ScriptedModel::saying([
        r#"{"item": "New laptop", "price": 899.00}"#,
        r#"{"item": "Refurbished laptop", "price": 249.00}"#,
        r#"{"item": "Used laptop", "price": 80.00}"#,
    ])
    .serve()
    .await;
    let Err(error) = run_and_print(shop(server.client(), "A laptop.", 1.0)).await else {
        bail!("an offer was approved")
    };
    println!("  error    {error}");
    let Stop::Invalid(attempts) = error.stop() else { return Err(error.into()) };
    ensure!(attempts.iter().map(|attempt| attempt.flaw).eq([Flaw::Rule; 3]));
    Ok(())
}
