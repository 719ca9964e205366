use serde_json::{Map, Value, json};

use crate::{
    Error, ErrorKind,
    model::{Finish, Turn, Usage, turn::Native},
    plan::ToolCall,
};

pub(in crate::model) fn decode(body: &Value, origin: &str) -> Result<Turn, Error> {
    let choice = &body["choices"][0];
    let message = &choice["message"];
    if !body["error"].is_null() || choice["finish_reason"] == "error" {
        return Err(
            Error::new(ErrorKind::Transient, "The model failed in mid-reply.").with_source(body["error"].to_string())
        );
    }
    if !message.is_object() {
        return Err(Error::new(ErrorKind::UpstreamError, "The model's reply holds no message."));
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let wire_calls = message["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
    let calls = wire_calls.iter().map(|call| {
        let arguments = &call["function"]["arguments"];
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        ToolCall::new(text(&call["id"]), text(&call["function"]["name"]), arguments)
    });
    let finish = match choice["finish_reason"].as_str() {
        Some("length") => Finish::CutOff,
        Some("content_filter") => Finish::Filtered,
        _ if !text(&message["refusal"]).is_empty() => Finish::Refused,
        _ => Finish::Complete,
    };
    let reasoning: Map<_, _> = ["reasoning_content", "reasoning", "reasoning_details"]
        .into_iter()
        .filter(|key| !message[key].is_null())
        .map(|key| (key.to_owned(), message[key].clone()))
        .collect();
    let extras: Vec<_> = wire_calls.iter().map(|call| &call["extra_content"]).collect();
    let tokens = |key| body["usage"][key].as_u64().unwrap_or(0);
    Ok(Turn {
        text: text(&message["content"]) + &text(&message["refusal"]),
        calls: calls.collect(),
        finish,
        usage: Usage::new(tokens("prompt_tokens"), tokens("completion_tokens")),
        native: Some(Native { origin: origin.to_owned(), state: json!({"message": reasoning, "calls": extras}) }),
    })
}
