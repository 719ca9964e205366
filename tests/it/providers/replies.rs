//! A turn in each API's format, whole or as the events of a stream.

use serde_json::{Value, json};

use super::{Anthropic, Api, Chat, FIND, Gemini, Responses, items, text};

pub const THOUGHT: &str = "Let me think…";

#[derive(Clone, Default)]
pub struct Say {
    pub text: String,
    /// The id, name and arguments of each.
    pub calls: Vec<[String; 3]>,
    pub is_cut_off: bool,
    /// Responses' reasoning comes without its encrypted content.
    pub is_hollow: bool,
}

pub fn says(text: &str) -> Say {
    Say { text: text.into(), ..Say::default() }
}

pub fn finds(id: &str, user: u32) -> Say {
    says("Looking… 🔎").calling(id, FIND, &json!({"id": user}).to_string())
}

impl Say {
    pub fn calling(mut self, id: &str, name: &str, arguments: &str) -> Self {
        self.calls.push([id, name, arguments].map(String::from));
        self
    }

    pub fn whole(&self, api: Api, signature: &str) -> Value {
        let ending = |[cut_off, calling, done]: [&'static str; 3]| match self.calls.is_empty() {
            _ if self.is_cut_off => cut_off,
            false => calling,
            true => done,
        };
        let calls = self.calls.iter();
        match api {
            Chat => {
                let calls = calls.map(|[id, name, arguments]| {
                    let (function, signed) =
                        (json!({"name": name, "arguments": arguments}), json!({"thought_signature": signature}));
                    json!({"id": id, "type": "function", "function": function, "extra_content": {"google": signed}})
                });
                let message =
                    json!({"content": self.text, "reasoning_content": THOUGHT, "tool_calls": calls.collect::<Value>()});
                let choice = json!({"message": message, "finish_reason": ending(["length", "tool_calls", "stop"])});
                json!({"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}})
            }
            Responses => {
                let (encrypted, part) =
                    ((!self.is_hollow).then_some(signature), json!({"type": "output_text", "text": self.text}));
                let mut output = vec![
                    json!({"type": "reasoning", "id": format!("rs_{signature}"), "summary": [], "encrypted_content": encrypted}),
                    json!({"type": "message", "id": format!("msg_{signature}"), "role": "assistant", "phase": "commentary", "content": [part]}),
                ];
                output.extend(calls.map(|[id, name, arguments]| {
                    json!({"type": "function_call", "id": format!("fc_{signature}"), "call_id": id, "name": name, "arguments": arguments})
                }));
                let status = ending(["incomplete", "completed", "completed"]);
                json!({"status": status, "error": null, "output": output, "usage": {"input_tokens": 10, "output_tokens": 5}})
            }
            Anthropic => {
                let mut content = vec![
                    json!({"type": "thinking", "thinking": THOUGHT, "signature": signature}),
                    json!({"type": "text", "text": self.text}),
                ];
                content.extend(calls.map(|[id, name, arguments]| {
                    let input = serde_json::from_str(arguments).unwrap_or_else(|_| json!(arguments));
                    json!({"type": "tool_use", "id": id, "name": name, "input": input})
                }));
                let usage = json!({"input_tokens": 3, "cache_read_input_tokens": 7, "output_tokens": 5});
                json!({"content": content, "stop_reason": ending(["max_tokens", "tool_use", "end_turn"]), "usage": usage})
            }
            Gemini => {
                let mut parts = vec![json!({"text": THOUGHT, "thought": true}), json!({"text": self.text})];
                parts.extend(calls.map(|[id, name, arguments]| {
                    let args = serde_json::from_str(arguments).unwrap_or_else(|_| json!(arguments));
                    json!({"functionCall": {"id": id, "name": name, "args": args}})
                }));
                parts.extend(self.calls.is_empty().then(|| json!({"text": ""})));
                parts[2]["thoughtSignature"] = signature.into();
                let candidate = json!({"content": {"role": "model", "parts": parts}, "finishReason": ending(["MAX_TOKENS", "STOP", "STOP"])});
                json!({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5}})
            }
        }
    }

    pub fn events(&self, api: Api, signature: &str) -> Vec<Value> {
        let whole = self.whole(api, signature);
        match api {
            Chat => chat_events(&whole),
            Responses => responses_events(&whole),
            Anthropic => anthropic_events(&whole),
            Gemini => gemini_events(&whole),
        }
    }
}

/// Events as a stream's body. A string is sent as it is.
pub fn sse(events: &[Value]) -> String {
    let event = |event: &Value| match (event, event["type"].as_str()) {
        (Value::String(data), _) => format!("data: {data}\n\n"),
        (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        _ => format!(": keep-alive\n\ndata: {event}\n\n"),
    };
    events.iter().map(event).collect()
}

pub fn chunk(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

fn pieces(text: &str) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(5).map(String::from_iter).collect()
}

fn chat_events(whole: &Value) -> Vec<Value> {
    let (choice, mut deltas) = (&whole["choices"][0], Vec::new());
    for key in ["reasoning_content", "content"] {
        deltas.extend(pieces(text(&choice["message"][key])).iter().map(|piece| json!({key: piece})));
    }
    for (index, call) in items(&choice["message"]["tool_calls"]).iter().enumerate() {
        let mut first = call.clone();
        first["index"] = index.into();
        let arguments = pieces(text(&first["function"]["arguments"].take()));
        let rest = arguments.iter().map(|piece| json!({"index": index, "function": {"arguments": piece}}));
        deltas.extend([first].into_iter().chain(rest).map(|call| json!({"tool_calls": [call]})));
    }
    let finish = json!({"choices": [{"delta": {}, "finish_reason": choice["finish_reason"]}]});
    deltas
        .into_iter()
        .map(chunk)
        .chain([finish, json!({"choices": [], "usage": whole["usage"]}), "[DONE]".into()])
        .collect()
}

fn responses_events(whole: &Value) -> Vec<Value> {
    let mut events = vec![json!({"type": "response.created", "response": {"status": "in_progress"}})];
    for item in items(&whole["output"]) {
        events.push(
            json!({"type": "response.output_item.added", "item": {"type": item["type"], "encrypted_content": "par"}}),
        );
        for (kind, all) in
            [("output_text", &item["content"][0]["text"]), ("function_call_arguments", &item["arguments"])]
        {
            events.extend(
                pieces(text(all)).iter().map(|piece| json!({"type": format!("response.{kind}.delta"), "delta": piece})),
            );
        }
        events.push(json!({"type": "response.output_item.done", "item": item}));
    }
    events.push(json!({"type": format!("response.{}", text(&whole["status"])), "response": whole}));
    events
}

fn gemini_events(whole: &Value) -> Vec<Value> {
    let (mut last, mut parts) = (whole.clone(), Vec::new());
    for part in items(&last["candidates"][0]["content"]["parts"].take()) {
        let piece = |piece: &String| json!({"text": piece, "thought": part["thought"]});
        match text(&part["text"]) {
            "" => parts.push(part.clone()),
            all if part["thought"] == true => parts.extend(pieces(all).iter().map(piece)),
            all => parts.extend(pieces(all).iter().map(|piece| json!({"text": piece}))),
        }
    }
    let event = |part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
    last["candidates"][0]["content"]["parts"] = json!([{"text": ""}]);
    parts.into_iter().map(event).chain([last]).collect()
}

fn anthropic_events(whole: &Value) -> Vec<Value> {
    let mut usage = whole["usage"].clone();
    let written = std::mem::replace(&mut usage["output_tokens"], 1.into());
    let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "ping"})];
    for (index, block) in items(&whole["content"]).iter().enumerate() {
        let (mut start, mut deltas) = (block.clone(), Vec::new());
        for key in ["text", "thinking", "signature", "input"].into_iter().filter(|key| block.get(key).is_some()) {
            let all = block[key].as_str().map_or_else(|| block[key].to_string(), String::from);
            let (kind, field, empty) =
                if key == "input" { ("input_json", "partial_json", json!({})) } else { (key, key, json!("")) };
            let pieces = if key == "signature" { vec![all] } else { pieces(&all) };
            start[key] = empty;
            deltas.extend(pieces.iter().map(|piece| json!({"type": format!("{kind}_delta"), field: piece})));
        }
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": written}}));
    events.push(json!({"type": "message_stop"}));
    events
}
