//! The agent, which knows nothing of Temporal. Put your own model and functions here.

use std::time::Duration;

use serde_json::json;
use tower_toolcall::{
    Agent, Call, Error, Reply, Tools,
    model::{Message, Prompt, Turn},
    plan::ToolCall,
    tool,
};

pub fn support() -> Agent {
    let model = tower::service_fn(async |call: Call<Prompt>| Ok::<_, Error>(Reply::new(script(call.input()))));
    Agent::new(model, Tools::new().tool(refund::tool().needs_approval()))
}

/// Pays money back for an order.
#[tool(writes)]
async fn refund(order: u32) -> String {
    // The money moves before the bank answers, and the bank takes no idempotency key.
    println!("bank: paid order {order}");
    tokio::time::sleep(Duration::from_secs(5)).await;
    println!("bank: confirmed order {order}");
    "refunded".into()
}

/// Stands in for a model. It goes by the prompt alone, so that every worker gives the same reply.
fn script(prompt: &Prompt) -> Turn {
    let latest = match prompt.conversation.messages().pop() {
        Some(Message::User(text)) => text.to_string(),
        Some(Message::Model(_, results)) => results.iter().map(|result| result.text()).collect(),
        _ => String::new(),
    };
    if let Some(order) = latest.strip_prefix("Refund order ") {
        let arguments = json!({"order": order.trim_end_matches('.')});
        return Turn::calls([ToolCall::new("1", "refund", arguments.to_string())]);
    }
    Turn::text(match latest {
        text if text.contains("OUTCOME_UNKNOWN") => "We are checking with the bank whether your refund was paid.",
        text if text.contains("DENIED") => "Your refund was not approved.",
        text if text.contains("refunded") => "Your refund is on its way.",
        _ => "Yes, we are here.",
    })
}
