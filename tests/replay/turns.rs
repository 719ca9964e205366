//! Gives a recorded reply to a client alone, and reports the turn that it reads.

use anyhow::Result;
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_toolcall::{Call, model::Prompt};

use crate::served::Recorded;

pub async fn replay(reply: Recorded) -> Result<Value> {
    let (client, _server) = reply.serve().await?;
    let turn = match client.oneshot(Call::new(Prompt::new("Go on."))).await {
        Ok(reply) => reply.into_data(),
        Err(error) => return Ok(json!({"error": error.kind().code()})),
    };
    let calls: Value = turn.calls.iter().map(|call| json!({"name": call.name, "arguments": call.arguments})).collect();
    let usage = turn.usage;
    let usage = json!({"input": usage.input_tokens, "output": usage.output_tokens, "cached": usage.cached_tokens});
    Ok(json!({"text": turn.text, "calls": calls, "finish": turn.finish, "usage": usage}))
}
