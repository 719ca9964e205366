//! A refund that waits for a person.

use serde_json::json;
use tower_toolcall::{
    Agent, Tools,
    conversation::{ConversationStore, MemoryStore},
    plan::Decision,
    tool,
};
use tower_toolcall_test::ScriptedModel;

/// Pays money back for an order.
#[tool(writes)]
async fn refund(order: u32, cents: u32) -> String {
    format!("{cents} cents were paid for order {order}.")
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let model = ScriptedModel::new().call("refund", json!({"order": "7", "cents": 1250})).say("It is on its way.");
    let (agent, store) = (Agent::new(model, Tools::new().tool(refund::tool().needs_approval())), MemoryStore::new());
    let chat = agent.conversation(&store, "shop/42", "ticket-17");
    anyhow::ensure!(chat.run("Order 7 never came. Refund it.").await.is_err(), "the run did not wait");
    for waiting in store.waiting().await? {
        chat.decide(&waiting.ticket, Decision::approve("support/7")).await?;
    }
    examples::run_and_print(chat.resume()).await?;
    Ok(())
}
