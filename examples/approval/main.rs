//! A refund that waits for a person, and is paid by another process.
//!
//! `cargo run --example approval` plays a scripted conversation in a SQLite file. The refund waits, and the customer writes
//! again. A second process approves it and pays, and a third that tries the same finds nothing to repeat.

use std::{env, fs, path::Path, process::Command};

use anyhow::{Context, ensure};
use clap::Parser;
use serde_json::json;
use tower_toolcall::{
    Agent, CallContext, Tools,
    agent::{Chat, Stop},
    conversation::ConversationStore,
    plan::Decision,
    tool,
};
use tower_toolcall_sql::SqlStore;
use tower_toolcall_test::ScriptedModel;

/// Lets a refund wait, and approves it in other processes.
#[derive(Parser)]
struct Options {
    /// Approves the calls that wait in this database, and resumes their conversation.
    #[arg(long, value_name = "URL")]
    approve: Option<String>,
}

/// Pays money back for an order.
#[tool(writes)]
async fn refund(context: CallContext, order: u32, cents: u32) {
    println!("  paid      {cents} cents for order {order}, approved by {}", context.approved_by().unwrap_or("nobody"));
}

fn ticket_17(model: ScriptedModel, store: &SqlStore) -> Chat {
    let agent = Agent::new(model, Tools::new().tool(refund::tool().needs_approval()));
    agent.conversation(store, "shop/42", "ticket-17")
}

async fn serve_customer(store: &SqlStore) -> anyhow::Result<()> {
    let model = ScriptedModel::new()
        .call("refund", json!({"order": 7, "cents": 1250}))
        .say("Yes. A colleague is looking at your refund.");
    let chat = ticket_17(model, store);
    for message in ["Order 7 never came. Refund it.", "Is anybody there?"] {
        println!("  customer  {message}");
        match chat.run(message).await {
            Ok(answer) => println!("  answer    {answer}"),
            Err(stopped) if matches!(stopped.stop(), Stop::Waiting) => println!("  stopped   {stopped}"),
            Err(failure) => return Err(failure.into()),
        }
    }
    ensure!(chat.waiting().await?.len() == 1, "the refund does not wait any more");
    Ok(())
}

async fn approve(store: &SqlStore) -> anyhow::Result<()> {
    let chat = ticket_17(ScriptedModel::new().say("12.50 is on its way back to you."), store);
    let inbox = store.waiting().await?;
    if inbox.is_empty() {
        println!("  inbox     empty");
    }
    for waiting in inbox {
        println!("  inbox     {} {} in {}", waiting.call.function, waiting.call.arguments, waiting.conversation);
        chat.decide(&waiting.ticket, Decision::approve("support/7")).await?;
    }
    println!("  answer    {}", chat.resume().await?);
    Ok(())
}

async fn play(folder: &Path) -> anyhow::Result<()> {
    let url = "sqlite:support.db";
    env::set_current_dir(folder)?;
    println!("The first process talks to the customer.");
    serve_customer(&SqlStore::open(url).await?).await?;
    for (scene, payments) in [("A second process approves the refund, and resumes.", 1), ("A third tries the same.", 0)]
    {
        let process = Command::new(env::current_exe()?).args(["--approve", url]).output()?;
        ensure!(process.status.success(), "a process failed: {}", String::from_utf8_lossy(&process.stderr));
        let printed = String::from_utf8(process.stdout)?;
        print!("\n{scene}\n{printed}");
        ensure!(printed.matches("  paid  ").count() == payments, "the refund was not paid exactly once");
    }
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if let Some(url) = Options::parse().approve {
        return approve(&SqlStore::open(url).await?).await;
    }
    let folder = env::temp_dir().join(format!("approval-{}", uuid::Uuid::new_v4()));
    fs::create_dir(&folder).context("the temporary folder cannot be made")?;
    let played = play(&folder).await;
    let _ = fs::remove_dir_all(&folder);
    played
}
