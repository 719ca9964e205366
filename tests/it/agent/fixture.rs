//! A shop whose functions keep a log.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tower_toolcall::{
    Agent, Definition, Effect, Error, Tool, Tools,
    model::{Conversation, Turn},
    plan::{ToolCall, ToolResult},
};
use tower_toolcall_test::ScriptedModel;

use crate::support::code_of;

/// `look` reads and `refund` writes. Each takes an order's number, and order 0 does not exist.
#[derive(Clone, Default)]
pub struct Shop {
    log: Arc<Mutex<Vec<String>>>,
}

impl Shop {
    pub fn tools(&self) -> Tools {
        Tools::new().tool(self.function("refund", Effect::Writes)).tool(self.function("look", Effect::ReadOnly))
    }

    pub fn function(&self, name: &'static str, effect: Effect) -> Tool {
        let log = self.log.clone();
        let definition = Definition::new(name, "Acts on an order.", order_schema()).with_effect(effect);
        Tool::from_fn(definition, move |arguments, _| {
            let (log, order) = (log.clone(), arguments["order"].clone());
            async move {
                log.lock().unwrap().push(format!("start {name} {order}"));
                tokio::time::sleep(Duration::from_millis(5)).await;
                log.lock().unwrap().push(format!("end {name} {order}"));
                if order == 0 { Err(Error::not_found("No such order.")) } else { Ok(json!({name: order})) }
            }
        })
    }

    pub fn log(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }

    pub fn started(&self) -> Vec<String> {
        self.log().iter().filter_map(|line| line.strip_prefix("start ")).map(String::from).collect()
    }
}

pub fn order_schema() -> Value {
    json!({
        "type": "object",
        "properties": {"order": {"type": "integer", "minimum": 0}},
        "required": ["order"],
        "additionalProperties": false,
    })
}

pub fn call(id: &str, name: &str, order: i64) -> ToolCall {
    ToolCall::new(id, name, json!({"order": order}).to_string())
}

pub fn envelope(result: &ToolResult) -> Value {
    serde_json::to_value(&result.envelope).unwrap()
}

/// Each result's error code, or `OK`.
pub fn codes<'a>(results: impl IntoIterator<Item = &'a ToolResult>) -> Vec<&'static str> {
    results.into_iter().map(|result| code_of(result.envelope.result())).collect()
}

/// A turn that calls each function with its order.
pub fn asking(calls: &[(&str, i64)]) -> Turn {
    Turn::calls(calls.iter().enumerate().map(|(at, (name, order))| call(&format!("c{at}"), name, *order)))
}

/// A turn that is a plan of one refund.
pub fn refund_plan() -> Turn {
    Turn::text(json!({"steps": [{"id": "a", "function": "refund", "arguments": {"order": 1}}]}).to_string())
}

/// Panics unless each call has exactly one result.
#[track_caller]
pub fn assert_paired(conversation: &Conversation) {
    let mut calls: Vec<_> = conversation.calls().map(|call| &call.id).collect();
    let mut results: Vec<_> = conversation.results().map(|result| &result.id).collect();
    calls.sort();
    results.sort();
    assert_eq!(calls, results);
}

pub fn helper(model: ScriptedModel, tools: Tools) -> Tool {
    Agent::new(model, tools).into_tool("helper", "Does a task.", "{task}")
}
