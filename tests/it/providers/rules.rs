//! What each API rejects in a request. Chat Completions is Gemini's, which signs its calls.

use serde_json::{Map, Value, json};

use super::{Anthropic, Api, Chat, Gemini, Responses, items, replies::THOUGHT, text};
use crate::dialects::rules::{self, Verdict, ensure};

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
        Gemini => "/generationConfig/responseJsonSchema",
    })
}

pub fn check(api: Api, body: &Value, issued: &[Issued]) -> Verdict {
    let tools = if api == Gemini { &body["tools"][0]["functionDeclarations"] } else { &body["tools"] };
    rules::check(api.dialect(), items(tools), output_schema(api, body))
        .map_err(|why| format!("illegal tool: {why}"))?;
    let mut calls = Calls { longest_id: if api == Chat { 40 } else { 64 }, ..Calls::default() };
    match api {
        Chat => chat(body, issued, &mut calls),
        Responses => responses(body, issued, &mut calls),
        Anthropic => anthropic(body, issued, &mut calls),
        Gemini => gemini(body, issued),
    }?;
    calls.all_answered()
}

fn is_portable(word: &Value) -> bool {
    (1..=64).contains(&text(word).len()) && text(word).chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn holds_object(arguments: &Value) -> bool {
    serde_json::from_str::<Map<_, _>>(text(arguments)).is_ok()
}

/// Each media type, and how its files start in base64.
const PNG: (&str, &str) = ("image/png", "iVBORw0KGg");
const JPEG: (&str, &str) = ("image/jpeg", "/9j/");
const WEBP: (&str, &str) = ("image/webp", "UklGR");
const GIF: (&str, &str) = ("image/gif", "R0lGOD");
const PDF: (&str, &str) = ("application/pdf", "JVBERi");
const IMAGES: &[(&str, &str)] = &[PNG, JPEG, WEBP, GIF];

fn media(taken: &[(&str, &str)], media_type: &str, data: &str) -> Verdict {
    let (_, start) = taken.iter().find(|(known, _)| *known == media_type).ok_or("illegal media type")?;
    let is_base64 = data.len().is_multiple_of(4)
        && data.trim_end_matches('=').chars().all(|c| c.is_ascii_alphanumeric() || "+/".contains(c));
    ensure(is_base64 && data.starts_with(start), "illegal media data")
}

fn data_url(taken: &[(&str, &str)], url: &Value) -> Verdict {
    let parts = text(url).strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    parts.map_or(Err("not a data URL".into()), |(media_type, data)| media(taken, media_type, data))
}

/// A PDF as both of OpenAI's APIs take it.
fn openai_file(file: &Value) -> Verdict {
    ensure(!text(&file["filename"]).is_empty(), "file without a name").and(data_url(&[PDF], &file["file_data"]))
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
        for part in items(&message["content"]) {
            match (text(&message["role"]), text(&part["type"])) {
                (_, "text") => Ok(()),
                ("user", "image_url") => data_url(IMAGES, &part["image_url"]["url"]),
                ("user", "file") => openai_file(&part["file"]),
                _ => Err("illegal part".into()),
            }?;
        }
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
        for part in items(&item[if item["role"] == "user" { "content" } else { "output" }]) {
            match text(&part["type"]) {
                "input_text" => Ok(()),
                "input_image" => data_url(IMAGES, &part["image_url"]),
                "input_file" => openai_file(part),
                _ => Err("illegal part".into()),
            }?;
        }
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
                "tool_result" => {
                    calls.result(&block["tool_use_id"])?;
                    items(&block["content"]).iter().try_for_each(anthropic_content)?;
                }
                _ => calls.all_answered().and(anthropic_content(block))?,
            }
        }
    }
    calls.all_answered().and(ensure(messages.last().is_some_and(|last| last["role"] == "user"), "the user is not last"))
}

fn anthropic_content(block: &Value) -> Verdict {
    let source = |taken| media(taken, text(&block["source"]["media_type"]), text(&block["source"]["data"]));
    match text(&block["type"]) {
        "text" => ensure(!text(&block["text"]).trim().is_empty(), "blank text"),
        "image" => source(IMAGES),
        "document" => source(&[PDF]),
        _ => Err("illegal part".into()),
    }
}

/// The rules of Gemini 3. A result is paired with its call by its place.
fn gemini(body: &Value, issued: &[Issued]) -> Verdict {
    const FIELDS: [&str; 5] = ["contents", "systemInstruction", "tools", "toolConfig", "generationConfig"];
    ensure(body.as_object().is_some_and(|body| body.keys().all(|key| FIELDS.contains(&&**key))), "illegal setting")?;
    let (mut open, mut last_role) = (Vec::<&Value>::new(), "");
    for content in items(&body["contents"]) {
        let (role, parts) = (text(&content["role"]), items(&content["parts"]));
        ensure(["user", "model"].contains(&role) && !parts.is_empty(), "illegal message")?;
        let results: Vec<_> = parts.iter().filter_map(|part| part.get("functionResponse")).collect();
        ensure(results.len() <= open.len(), "result without a call")?;
        ensure(results.len() == open.len(), "call without a result")?;
        ensure(results.is_empty() || (results.len() == parts.len() && role == "user"), "results among other parts")?;
        for (result, call) in results.into_iter().zip(open.drain(..)) {
            ensure(result["name"] == call["name"] && result["id"] == call["id"], "result without a call")?;
            ensure(result["response"].is_object() && !has_reference(&result["response"]), "illegal response")?;
            items(&result["parts"]).iter().try_for_each(gemini_media)?;
        }
        for part in parts {
            let signature = &part["thoughtSignature"];
            // `skip_thought_signature_validator`
            let is_signed = signature == "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="
                || issued.iter().any(|turn| *signature == turn.signature);
            ensure(is_signed || signature.is_null(), "invalid signature")?;
            if let Some(call) = part.get("functionCall") {
                ensure(role == "model" && last_role == "user", "call that does not follow the user")?;
                ensure(is_signed || !open.is_empty(), "missing signature")?;
                ensure(rules::is_gemini_name(text(&call["name"])), "illegal name")?;
                ensure(call["args"].is_object(), "arguments are not an object")?;
                open.push(call);
            } else if let Some(words) = part.get("text") {
                ensure(is_signed || words != "", "blank text")?;
            } else if part.get("functionResponse").is_none() {
                gemini_media(part)?;
            }
        }
        last_role = role;
    }
    ensure(open.is_empty(), "call without a result").and(ensure(last_role == "user", "the user is not last"))
}

fn gemini_media(part: &Value) -> Verdict {
    media(&[PNG, JPEG, WEBP, PDF], text(&part["inlineData"]["mimeType"]), text(&part["inlineData"]["data"]))
}

/// Gemini takes a `$ref` in a response for the name of one of its parts.
fn has_reference(value: &Value) -> bool {
    let mut held = value.as_object().into_iter().flat_map(Map::values).chain(items(value));
    value.get("$ref").is_some() || held.any(has_reference)
}
