use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_toolcall::{Arguments, Call, Envelope, Invocation};

use crate::recording::{Described, register};

#[derive(Deserialize)]
pub struct Case {
    tools: Vec<Described>,
    name: String,
    arguments: String,
}

pub async fn replay(case: Case) -> Result<Value> {
    let (tools, ran) = register(case.tools)?;
    let result = tools.oneshot(Call::new(Invocation::new(case.name, Arguments::from_text(case.arguments)))).await;
    let verdict = match &result {
        Ok(reply) if reply.repairs().is_empty() => "accept",
        Ok(_) => "repair",
        Err(_) => "refuse",
    };
    let arguments = ran.lock().expect("no holder panics").pop().map(|mut call| call["arguments"].take());
    Ok(json!({"verdict": verdict, "arguments": arguments, "feedback": Envelope::from(result).to_string()}))
}
