use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_toolcall::{Call, plan::ValidatePlanLayer};

use crate::recording::{Described, register};

#[derive(Deserialize)]
pub struct Case {
    tools: Vec<Described>,
    steps: Value,
}

pub async fn replay(case: Case) -> Result<Value> {
    let (tools, _) = register(case.tools)?;
    let plan = json!({"steps": case.steps}).to_string().parse()?;
    let refusal = ValidatePlanLayer::new(tools).check(Call::new(plan)).await.err();
    Ok(json!({"problems": refusal.as_ref().map(|error| error.problems()).unwrap_or_default()}))
}
