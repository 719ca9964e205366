//! What each API rejects in a request. Chat Completions is Gemini's, which signs its calls.

use serde_json::{Map, Value, json};

use super::{Anthropic, Api, Chat, Responses, items, replies::THOUGHT, text};
use crate::dialects::rules::{self, Verdict};

/// A turn that the server gave.
pub struct Issued {
    pub signature: String,
    pub ids: Vec<String>,
    /// All that came before it in Anthropic's request.
    pub prefix: Value,
}

pub fn prefix(body: &Value, messages: usize) -> Value {
    json!([body["system"], body["tools"], items(&body["messages"])[..messages]])
}

pub fn output_schema(api: Api, body: &Value) -> Option<&Value> {
    body.pointer(match api {
        Chat => "/response_format/json_schema/schema",
        Responses => "/text/format/schema",
        Anthropic => "/output_config/format/schema",
    })
}

pub fn check(api: Api, body: &Value, issued: &[Issued]) -> Verdict {
    rules::check(api.dialect(), items(&body["tools"]), output_schema(api, body))
        .map_err(|why| format!("illegal tool: {why}"))?;
    let mut calls = Calls { longest_id: if api == Chat { 40 } else { 64 }, ..Calls::default() };
    match api {
        Chat => chat(body, issued, &mut calls),
        Responses => responses(body, issued, &mut calls),
        Anthropic => anthropic(body, issued, &mut calls),
    }?;
    calls.all_answered()
}

fn ensure(holds: bool, complaint: &str) -> Verdict {
    if holds { Ok(()) } else { Err(complaint.into()) }
}

fn is_portable(word: &Value) -> bool {
    (1..=64).contains(&text(word).len()) && text(word).chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn holds_object(arguments: &Value) -> bool {
    serde_json::from_str::<Map<_, _>>(text(arguments)).is_ok()
}

#[derive(Default)]
struct Calls {
    longest_id: usize,
    seen: Vec<Value>,
    open: Vec<Value>,
}

impl Calls {
    fn call(&mut self, id: &Value, name: &Value, is_object: bool) -> Verdict {
        ensure((1..=self.longest_id).contains(&text(id).len()) && !self.seen.contains(id), "illegal id")?;
        ensure(is_portable(name), "illegal name")?;
        self.seen.push(id.clone());
        self.open.push(id.clone());
        ensure(is_object, "arguments are not an object")
    }

    fn result(&mut self, id: &Value) -> Verdict {
        self.open.remove(self.open.iter().position(|open| open == id).ok_or("result without a call")?);
        Ok(())
    }

    fn all_answered(&self) -> Verdict {
        ensure(self.open.is_empty(), "call without a result")
    }
}

fn chat(body: &Value, issued: &[Issued], calls: &mut Calls) -> Verdict {
    for message in items(&body["messages"]) {
        if message["role"] == "tool" { calls.result(&message["tool_call_id"]) } else { calls.all_answered() }?;
        for call in items(&message["tool_calls"]) {
            calls.call(&call["id"], &call["function"]["name"], holds_object(&call["function"]["arguments"]))?;
            let signature = &call["extra_content"]["google"]["thought_signature"];
            let is_own = issued.iter().any(|turn| turn.ids.iter().any(|id| call["id"] == *id));
            let is_signed = issued.iter().any(|turn| *signature == turn.signature);
            ensure(is_signed || (!is_own && signature.is_null()), "invalid signature")?;
        }
    }
    Ok(())
}

fn responses(body: &Value, issued: &[Issued], calls: &mut Calls) -> Verdict {
    let mut reasoning = "";
    for item in items(&body["input"]) {
        if item["type"] == "reasoning" {
            reasoning = text(&item["encrypted_content"]);
            ensure(issued.iter().any(|turn| turn.signature == reasoning), "invalid signature")?;
        }
        let bound_to = text(&item["id"]).split_once('_').map(|(_, turn)| turn);
        ensure(bound_to.is_none_or(|turn| turn == reasoning), "item without its reasoning")?;
        match text(&item["type"]) {
            "function_call" => calls.call(&item["call_id"], &item["name"], holds_object(&item["arguments"]))?,
            "function_call_output" => calls.result(&item["call_id"])?,
            _ => {}
        }
    }
    Ok(())
}

fn anthropic(body: &Value, issued: &[Issued], calls: &mut Calls) -> Verdict {
    let messages = items(&body["messages"]);
    ensure(body["max_tokens"].is_u64() && body.get("temperature").or(body.get("top_p")).is_none(), "illegal setting")?;
    for (at, message) in messages.iter().enumerate() {
        for block in items(&message["content"]) {
            match text(&block["type"]) {
                "thinking" => {
                    let turn =
                        issued.iter().find(|turn| block["signature"] == turn.signature).ok_or("invalid signature")?;
                    ensure(block["thinking"] == THOUGHT && turn.prefix == prefix(body, at), "changed thinking")?;
                }
                "tool_use" => {
                    ensure(is_portable(&block["id"]), "illegal id")?;
                    calls.call(&block["id"], &block["name"], block["input"].is_object())?;
                }
                "tool_result" => calls.result(&block["tool_use_id"])?,
                _ => calls.all_answered().and(ensure(!text(&block["text"]).trim().is_empty(), "blank text"))?,
            }
        }
    }
    calls.all_answered().and(ensure(messages.last().is_some_and(|last| last["role"] == "user"), "the user is not last"))
}
