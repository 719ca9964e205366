//! Functions with their layers and rules, as the tools of a rig agent.

use std::sync::Arc;

use anyhow::Result;
use interop::{REQUEST, Scene};
use rig_agent::{
    AgentBuilder,
    tool::{DynamicTool, ToolOutput},
};
use rig_core::providers::openai::OpenAIConfig;
use serde_json::Value;
use tokio::sync::Mutex;
use tower_toolcall::{
    Call, Definition,
    plan::{Dispatcher, History, ToolCall},
};

/// The tools for one run. They share a history, so that the rules count across calls, which therefore take turns.
fn rig_tools(dispatcher: &Dispatcher) -> Result<Vec<DynamicTool>> {
    let history = Arc::new(Mutex::new(History::new()));
    let adapt = |function: &Definition| {
        let (dispatcher, history, name) = (dispatcher.clone(), history.clone(), function.name().to_owned());
        let (description, parameters) = (function.description(), function.parameters().clone());
        Ok(DynamicTool::new(function.name().try_into()?, description, parameters, move |arguments: Value| {
            let (dispatcher, history) = (dispatcher.clone(), history.clone());
            // rig keeps the model's id to itself, and a call without one is given its own.
            let turn = Call::new(vec![ToolCall::new("", &name, arguments.to_string())]);
            Box::pin(async move {
                let results = dispatcher.dispatch_in(&mut *history.lock().await, turn).await;
                // A failure is an envelope too, written for the model.
                Ok(ToolOutput::text(results[0].text()))
            })
        }))
    };
    dispatcher.tools().manifest().iter().map(adapt).collect()
}

#[tokio::main]
async fn main() -> Result<()> {
    let scene = Scene::start().await;
    let model = OpenAIConfig::new("unused").with_base_url(scene.server.url()).client().chat("scripted");
    let agent = AgentBuilder::new(model).default_max_turns(8).dynamic_tools(rig_tools(&scene.dispatcher)?).build();
    scene.check(&agent.prompt(REQUEST).await?.output())
}
