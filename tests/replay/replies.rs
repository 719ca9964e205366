use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_toolcall::{Agent, agent::Stop};

use crate::{
    recording::{Described, register},
    served::Recorded,
};

#[derive(Deserialize)]
pub struct Case {
    #[serde(flatten)]
    reply: Recorded,
    tools: Vec<Described>,
}

pub async fn replay(case: Case) -> Result<Value> {
    let (client, _server) = case.reply.serve().await?;
    let (tools, ran) = register(case.tools)?;
    let error = match Agent::new(client, tools).max_turns(1).run("Go on.").await.as_ref().map_err(|error| error.stop())
    {
        Err(Stop::Failed(error)) => Some(json!({"retryable": error.is_retryable()})),
        _ => None,
    };
    Ok(json!({"ran": *ran.lock().expect("no holder panics"), "error": error}))
}
