//! Cuts each recorded stream at and inside every event, and sends it in chunks of random size.

#[path = "../it/providers/cutting.rs"]
mod cutting;

use std::io::{BufRead, Write};

use anyhow::{Result, ensure};
use serde::Deserialize;

use self::cutting::Tally;
use crate::served::client;

#[derive(Deserialize)]
struct Case {
    id: String,
    given: Given,
}

#[derive(Deserialize)]
struct Given {
    api: String,
    streaming: bool,
    status: u16,
    body: String,
}

pub async fn replay(input: impl BufRead, mut output: impl Write) -> Result<()> {
    let (mut streams, mut broken, mut tally) = (0, 0, Tally::default());
    for (seed, line) in (0..).zip(input.lines()) {
        let Case { id, given } = serde_json::from_str(&line?)?;
        if !given.streaming || given.status != 200 {
            continue;
        }
        streams += 1;
        match cutting::check(&client(&given.api)?, &given.body, &mut fastrand::Rng::with_seed(seed)).await {
            Ok(cuts) => tally += cuts,
            Err(why) => {
                broken += 1;
                writeln!(output, "{id}: {why}")?;
            }
        }
    }
    let Tally { failed, whole } = tally;
    writeln!(output, "{streams} streams: {failed} cuts failed and ran nothing, and {whole} gave the whole turn")?;
    ensure!(streams > 0, "no stream was given");
    ensure!(broken == 0, "{broken} streams broke the property");
    Ok(())
}
