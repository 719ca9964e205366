//! Runs recorded cases through the public API with default settings: one JSON line in, one out.

mod calls;
mod cuts;
mod openapi;
mod plans;
mod recall;
mod recording;
mod replies;
mod schemas;
mod search;
mod served;
mod turns;

use std::io::{self, BufRead, Write};

use anyhow::{Result, bail};
use serde_json::Value;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let kind = std::env::args().nth(1).unwrap_or_default();
    let mut output = io::stdout().lock();
    match kind.as_str() {
        "schemas" => return schemas::replay(io::stdin().lock(), output),
        "cuts" => return cuts::replay(io::stdin().lock(), output).await,
        "recall" => return recall::replay(io::stdin().lock(), output).await,
        "openapi" => return openapi::replay(io::stdin().lock(), output).await,
        _ => {}
    }
    for line in io::stdin().lock().lines() {
        let line = line?;
        let answer: Value = match kind.as_str() {
            "calls" => calls::replay(serde_json::from_str(&line)?).await?,
            "plans" => plans::replay(serde_json::from_str(&line)?).await?,
            "replies" => replies::replay(serde_json::from_str(&line)?).await?,
            "turns" => turns::replay(serde_json::from_str(&line)?).await?,
            "search" => search::replay(serde_json::from_str(&line)?).await?,
            _ => bail!("usage: replay calls|plans|replies|turns|search|recall|schemas|cuts|openapi < CASES"),
        };
        writeln!(output, "{answer}")?;
    }
    Ok(())
}
