//! Log events, spans as the OpenTelemetry SDK exports them, and metrics as a recorder gets them.

mod logs;
mod meter;
mod metrics;
mod spans;

use serde_json::{Value, json};
use tower_toolcall::{
    Agent, Tools,
    model::{Turn, Usage},
    plan::ToolCall,
};
use tower_toolcall_test::ScriptedModel;

/// Stands for whatever must not be recorded.
const SECRET: &str = "hunter2";

fn calling(id: &str, name: &str, arguments: Value) -> Turn {
    let mut turn = Turn::calls([ToolCall::new(id, name, arguments.to_string())]);
    turn.usage = Usage::new(11, 7);
    turn
}

/// Runs an agent named `desk` with the real client.
async fn run_over_http(model: ScriptedModel, tools: Tools, streaming: bool) {
    let server = model.serve().await;
    let agent = Agent::new(server.client().api_key(SECRET).streaming(streaming), tools).named("desk");
    let _ = agent.instructions(SECRET).run(SECRET).caller(SECRET).await;
    model.assert_finished();
}
