//! Writes a turn or a failure as Chat Completions does.

use serde_json::{Value, json};
use tower_toolcall::{
    Error, ErrorKind,
    model::{Finish, Turn},
};
use wiremock::ResponseTemplate;

pub(super) fn whole(turn: &Turn) -> ResponseTemplate {
    let mut message = json!({"role": "assistant", "content": null});
    if !text(turn).is_empty() || turn.calls.is_empty() {
        message[text_key(turn)] = text(turn).into();
    }
    if !turn.calls.is_empty() {
        let calls = turn.calls.iter().map(|call| {
            json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}})
        });
        message["tool_calls"] = calls.collect();
    }
    let choice = json!({"index": 0, "message": message, "finish_reason": finish_reason(turn)});
    ResponseTemplate::new(200).set_body_json(completion("chat.completion", choice, usage(turn)))
}

/// Text and arguments come in pieces, so that a client has to put them together.
pub(super) fn streamed(turn: &Turn) -> ResponseTemplate {
    let mut deltas = vec![json!({"role": "assistant"})];
    deltas.extend(text(turn).split_inclusive(' ').map(|word| json!({text_key(turn): word})));
    for (index, call) in turn.calls.iter().enumerate() {
        let function = json!({"name": call.name, "arguments": ""});
        let start = json!({"index": index, "id": call.id, "type": "function", "function": function});
        let pieces = call.arguments.split_inclusive(':');
        let pieces = pieces.map(|piece| json!({"index": index, "function": {"arguments": piece}}));
        deltas.extend([start].into_iter().chain(pieces).map(|fragment| json!({"tool_calls": [fragment]})));
    }
    let event = |delta: Value, finish_reason: Option<&str>, usage: Value| {
        let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
        format!("data: {}\n\n", completion("chat.completion.chunk", choice, usage))
    };
    let end = [event(json!({}), Some(finish_reason(turn)), usage(turn)), "data: [DONE]\n\n".to_owned()];
    let body: String = deltas.into_iter().map(|delta| event(delta, None, Value::Null)).chain(end).collect();
    ResponseTemplate::new(200).set_body_raw(body, "text/event-stream")
}

pub(super) fn failure(error: &Error) -> ResponseTemplate {
    let (status, code) = match error.kind() {
        ErrorKind::RateLimited => (429, Some("rate_limit_exceeded")),
        ErrorKind::QuotaExhausted => (429, Some("insufficient_quota")),
        ErrorKind::Misconfigured => (401, Some("invalid_api_key")),
        ErrorKind::ContextOverflow => (400, Some("context_length_exceeded")),
        kind if kind.is_retryable() => (503, None),
        _ => (400, None),
    };
    let body = json!({"error": {"message": error.message(), "type": "scripted", "param": null, "code": code}});
    let response = ResponseTemplate::new(status).set_body_json(body);
    match error.retry_after() {
        Some(wait) => response.insert_header("retry-after", wait.as_secs_f64().ceil().to_string()),
        None => response,
    }
}

fn completion(object: &str, choice: Value, usage: Value) -> Value {
    json!({"id": "scripted", "object": object, "created": 0, "model": "scripted", "choices": [choice], "usage": usage})
}

/// The format has no refusal without words.
fn text(turn: &Turn) -> &str {
    if turn.finish == Finish::Refused && turn.text.is_empty() { "Refused." } else { &turn.text }
}

fn text_key(turn: &Turn) -> &'static str {
    if turn.finish == Finish::Refused { "refusal" } else { "content" }
}

fn finish_reason(turn: &Turn) -> &'static str {
    match turn.finish {
        Finish::CutOff => "length",
        Finish::Filtered => "content_filter",
        _ if turn.calls.is_empty() => "stop",
        _ => "tool_calls",
    }
}

fn usage(Turn { usage, .. }: &Turn) -> Value {
    json!({
        "prompt_tokens": usage.input_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens},
        "completion_tokens": usage.output_tokens,
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.total(),
    })
}
