//! A refund that waits for a person, and is paid by another process.
//!
//! `cargo run --example approval` pauses a scripted run and saves it to a file. A second process
//! approves it and pays, and a third that tries the same is refused.

mod folder;

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, ensure};
use clap::Parser;
use examples::run_and_print;
use serde_json::json;
use tower_toolcall::{Agent, CallContext, Error, State, Tools, agent::Paused, tool};
use tower_toolcall_test::ScriptedModel;

use self::folder::Folder;

const CUSTOMER: &str = "shop/42";

/// Pauses a refund, and proceeds with it in other processes.
#[derive(Parser)]
struct Options {
    /// Approves the run that is saved in this folder, and proceeds with it.
    #[arg(long, value_name = "FOLDER")]
    approve: Option<PathBuf>,
}

/// Pays money back for an order.
#[tool(writes)]
async fn refund(State(folder): State<Folder>, context: CallContext, order: u32, cents: u32) -> Result<(), Error> {
    let approver = context.approved_by().unwrap_or("nobody");
    Ok(folder.add_payment(&format!("{cents} cents for order {order}, approved by {approver}"))?)
}

fn agent(model: ScriptedModel, folder: &Folder) -> Agent {
    Agent::new(model, Tools::new().tool(refund::with_state(folder.clone()).needs_approval()))
}

async fn pause(folder: &Folder) -> anyhow::Result<()> {
    let model = ScriptedModel::new().call("refund", json!({"order": "7", "cents": 1250}));
    let ended = agent(model, folder).run("Order 7 never came. Refund it.").caller(CUSTOMER).await;
    let stopped = ended.err().context("the run did not stop")?;
    let paused = stopped.paused().context("the run did not pause")?;
    for call in paused.waiting() {
        println!("  waiting  {} {}: {}", call.function, call.arguments, call.reason);
    }
    Ok(fs::write(folder.paused_run(), serde_json::to_string(paused)?)?)
}

async fn approve(folder: Folder) -> anyhow::Result<()> {
    let mut paused: Paused = serde_json::from_str(&fs::read_to_string(folder.paused_run())?)?;
    for call in paused.waiting() {
        paused.approve(&call.id, "support/7")?;
    }
    let agent = agent(ScriptedModel::new().say("12.50 is on its way back to you."), &folder);
    match run_and_print(agent.proceed(paused, folder).caller(CUSTOMER)).await {
        Err(refused) if refused.stop().code() == "KEY_CONFLICT" => println!("  refused  {refused}"),
        ended => drop(ended?),
    }
    Ok(())
}

async fn play(folder: &Folder) -> anyhow::Result<()> {
    println!("The first process pauses the run, and saves it to a file.");
    pause(folder).await?;
    ensure!(folder.payments()?.is_empty(), "money was paid before the approval");
    for scene in ["A second process approves it, and proceeds.", "A third tries the same."] {
        println!("\n{scene}");
        let status = Command::new(std::env::current_exe()?).arg("--approve").arg(&folder.0).status()?;
        ensure!(status.success(), "that process failed");
        ensure!(folder.payments()?.lines().count() == 1, "there is not exactly one payment");
    }
    print!("\nPaid: {}", folder.payments()?);
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if let Some(path) = Options::parse().approve {
        return approve(Folder(path)).await;
    }
    let folder = Folder::create()?;
    let played = play(&folder).await;
    fs::remove_dir_all(&folder.0)?;
    played
}
