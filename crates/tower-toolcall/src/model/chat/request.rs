use serde_json::{Map, Value, json};

use crate::{
    definition::{MAX_NAME_LEN, is_name_char},
    model::{Dialect, Entry, Prompt, Turn},
    plan::ToolCall,
};

pub(in crate::model) fn encode(prompt: &Prompt, model: &str, origin: &str) -> Value {
    let system = prompt.instructions.iter().map(|text| json!({"role": "system", "content": text}));
    let said = prompt.conversation.entries().iter().map(|entry| match entry {
        Entry::User(text) | Entry::Feedback(text) => json!({"role": "user", "content": text}),
        Entry::Model(turn) => assistant(turn, origin),
        Entry::Result(result) => {
            json!({"role": "tool", "tool_call_id": result.id, "content": result.envelope.to_string()})
        }
    });
    let mut body = json!({"model": model, "messages": system.chain(said).collect::<Vec<_>>()});
    if !prompt.tools.is_empty() {
        body["tools"] = Dialect::ChatCompletions.tools(&prompt.tools).into();
    }
    body
}

fn assistant(turn: &Turn, origin: &str) -> Value {
    let state =
        turn.native.as_ref().filter(|native| native.origin == origin).map_or(&Value::Null, |native| &native.state);
    let mut message = Value::from(state["message"].as_object().cloned().unwrap_or_default());
    message["role"] = "assistant".into();
    message["content"] = turn.text.clone().into();
    if !turn.calls.is_empty() {
        message["tool_calls"] =
            turn.calls.iter().enumerate().map(|(at, call)| tool_call(call, &state["calls"][at])).collect();
    }
    message
}

/// Servers refuse a history with an illegal name or with arguments that are not an object.
fn tool_call(call: &ToolCall, extra: &Value) -> Value {
    let name: String = call.name.chars().map(|c| if is_name_char(c) { c } else { '_' }).take(MAX_NAME_LEN).collect();
    let name = if name.is_empty() { "_" } else { &name };
    let is_object = serde_json::from_str::<Map<_, _>>(&call.arguments).is_ok();
    let arguments = if is_object { &call.arguments } else { "{}" };
    let mut wire = json!({"id": call.id, "type": "function", "function": {"name": name, "arguments": arguments}});
    if !extra.is_null() {
        wire["extra_content"] = extra.clone();
    }
    wire
}
