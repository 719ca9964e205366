//! The scene that both examples play: a shop, a scripted model, and what has to come of them.

use anyhow::{Result, ensure};
use serde_json::json;
use tower_toolcall::{
    ErrorKind, Tools,
    layer::RetryLayer,
    plan::{Dispatcher, Rules},
    tool,
};
use tower_toolcall_test::{Fault, FaultLayer, ModelServer, Recorder, ScriptedModel};

/// What the user asks.
pub const REQUEST: &str = "Refund order 7 if it is lost.";

const ANSWER: &str = "Order 7 is lost, and I refunded it.";

/// Says where an order is.
#[tool(read_only)]
async fn track(
    /// The order's number.
    order: u32,
) -> String {
    format!("Order {order} is lost.")
}

/// Refunds an order.
#[tool(writes)]
async fn refund(
    /// The order's number.
    order: u32,
) -> String {
    format!("Order {order} is refunded.")
}

/// The model sends a number as a string to a function that fails once, and then asks for one refund too many.
pub struct Scene {
    /// The functions, with their layers and rules.
    pub dispatcher: Dispatcher,
    /// The model, on loopback.
    pub server: ModelServer,
    attempts: Recorder,
}

impl Scene {
    /// Starts the model.
    pub async fn start() -> Self {
        let attempts = Recorder::new();
        let tools = Tools::new()
            .tool(track::tool().layer(FaultLayer::script([Fault::error(ErrorKind::Transient)])))
            .tool(refund::tool())
            .layer(&attempts)
            .layer(RetryLayer::new());
        let dispatcher = Dispatcher::new(tools).rules(Rules::new().max_calls("refund", 1));
        let model = ScriptedModel::new()
            .call("track", json!({"order": "7"}))
            .call("refund", json!({"order": 7}))
            .call("refund", json!({"order": 8}))
            .say(ANSWER);
        Self { dispatcher, server: model.serve().await, attempts }
    }

    /// Prints what the model was told, and fails unless the repair, the retry and the rule all did their work.
    pub fn check(&self, answer: &str) -> Result<()> {
        let prompt = self.server.model().prompts().pop().unwrap_or_default();
        for (call, result) in prompt.conversation.calls().zip(prompt.conversation.results()) {
            println!("call     {} {}\nenvelope {}", call.name, call.arguments, result.envelope);
        }
        println!("model    {answer}");
        ensure!(answer == ANSWER && prompt.tools.len() == 2, "the model was not offered both functions, or not heard");

        ensure!(self.attempts.functions() == ["track", "track", "refund"], "ran {:?}", self.attempts.functions());
        ensure!(self.attempts.codes() == ["TRANSIENT", "OK", "OK"], "the failure was not retried");
        let arguments = &self.attempts.calls()[1].arguments;
        ensure!(arguments.get("order") == Some(&json!(7)) && arguments.repairs().len() == 1, "nothing was repaired");
        let told = prompt.conversation.results().map(|result| result.envelope.result().err().map(|error| error.kind()));
        ensure!(told.eq([None, None, Some(ErrorKind::InvalidPlan)]), "the model was not told of the rule's refusal");
        Ok(())
    }
}
