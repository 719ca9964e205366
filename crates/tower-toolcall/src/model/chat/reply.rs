use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{
    calls::{Calls, Fragment},
    usage::usage_of,
};
use crate::{
    Definition, Error,
    model::{
        Finish, Turn, Usage,
        fields::{append, text_of},
        provider::{Decoder, Payload, SizeLimit, broke_off, error_in_reply, finish_of, malformed},
    },
    plan::ToolCall,
    util::items_of,
};

#[derive(Default)]
pub(super) struct Reply {
    turn: Turn,
    calls: Calls,
    /// What came as `function_call`. A server may give one call in both styles, so it counts only if no other came.
    old_style: Calls,
    /// The fields of the message that have to go back with it.
    reasoning: Map<String, Value>,
    /// Whether a finish reason has come, and nothing of the turn since.
    is_finished: bool,
    /// Whether `n` asked for several replies, of which the first is read. Otherwise a choice's index means nothing.
    has_alternatives: bool,
    limit: SizeLimit,
}

impl Reply {
    pub(super) fn new(functions: Arc<[Definition]>, has_alternatives: bool) -> Self {
        let (calls, old_style) = (Calls::offering(functions.clone()), Calls::offering(functions));
        Self { calls, old_style, has_alternatives, ..Self::default() }
    }

    /// Takes in a whole reply or a chunk, whose message is under `part`.
    fn take(&mut self, payload: &Payload<'_>, part: &str) -> Result<(), Error> {
        let json = &payload.json;
        let choices = items_of(&json["choices"]);
        let is_read = |choice: &Value| !self.has_alternatives || choice["index"].as_u64().unwrap_or(0) == 0;
        let place = choices.iter().position(is_read).unwrap_or(choices.len());
        let choice = &json["choices"][place];
        if let usage @ Value::Object(_) = &json["usage"] {
            self.turn.usage = usage_of(usage, "prompt_tokens", "completion_tokens");
        }
        if let Some(error) = error_in(json, choice) {
            return Err(error_in_reply(error));
        }
        let message = &choice[part];
        let texts = [&message["content"], &message["function_call"]["name"], &message["function_call"]["arguments"]];
        let says_more =
            texts.iter().any(|text| !text_of(text).is_empty()) || !items_of(&message["tool_calls"]).is_empty();
        let finish = finish_in(choice)?;
        self.is_finished = finish.is_some() || (self.is_finished && !says_more);
        self.turn.finish = finish.filter(|finish| *finish != Finish::Complete).unwrap_or(self.turn.finish);

        let parts =
            items_of(&message["content"]).iter().filter(|part| part["type"] == "text").map(|part| &part["text"]);
        for piece in [&message["content"], &message["refusal"]].into_iter().chain(parts).map(text_of) {
            self.limit.count_text(piece)?;
            self.turn.text.push_str(piece);
        }
        if !text_of(&message["refusal"]).is_empty() {
            self.turn.finish = Finish::Refused;
        }
        self.keep_reasoning(message, part == "delta")?;

        let add = if part == "delta" { Calls::add } else { Calls::add_whole };
        let fragment = |call: &Value, function: &Value, path: &str| {
            let arguments = payload.arguments_at(&format!("/choices/{place}/{part}/{path}/arguments"))?;
            let whole = ToolCall::new(text_of(&call["id"]), text_of(&function["name"]), arguments);
            Ok::<_, Error>(Fragment {
                index: call["index"].as_u64(),
                call: whole,
                extra: call["extra_content"].clone(),
            })
        };
        for (at, call) in items_of(&message["tool_calls"]).iter().enumerate() {
            add(
                &mut self.calls,
                fragment(call, &call["function"], &format!("tool_calls/{at}/function"))?,
                &mut self.limit,
            )?;
        }
        if let call @ Value::Object(_) = &message["function_call"] {
            add(&mut self.old_style, fragment(call, call, "function_call")?, &mut self.limit)?;
        }
        Ok(())
    }

    fn keep_reasoning(&mut self, message: &Value, is_streamed: bool) -> Result<(), Error> {
        for key in ["reasoning_content", "reasoning", "reasoning_details", "extra_content"] {
            match (&message[key], self.reasoning.get_mut(key)) {
                (Value::Null, _) => {}
                (Value::String(piece), _) => {
                    self.limit.count_text(piece)?;
                    append(&mut self.reasoning, key, piece);
                }
                (Value::Array(pieces), Some(Value::Array(details))) if is_streamed => {
                    pieces.iter().try_for_each(|piece| add_detail(details, piece, &mut self.limit))?;
                }
                (value, _) => set(&mut self.reasoning, key, value, &mut self.limit)?,
            }
        }
        Ok(())
    }
}

/// Groq says in a field of its own why it stopped a stream, and a server built on FastAPI gives only a `detail`.
fn error_in<'j>(json: &'j Value, choice: &'j Value) -> Option<&'j Value> {
    let is_error = json["object"] == "error"
        || choice["finish_reason"] == "error"
        || (json["choices"].is_null() && !json["detail"].is_null());
    let fields = [&json["error"], &choice["error"], &json["x_groq"]["error"]];
    fields.into_iter().find(|error| !error.is_null()).or(is_error.then_some(json))
}

/// How a choice says that it ended, if it does.
fn finish_in(choice: &Value) -> Result<Option<Finish>, Error> {
    let finish = match &choice["finish_reason"] {
        Value::Null => return Ok(None),
        Value::String(reason) if reason.is_empty() => return Ok(None),
        Value::String(reason) => finish_of(reason)?,
        other => finish_of(&other.to_string())?,
    };
    // OpenRouter may say `tool_calls` of a turn that its own upstream says was cut off, or failed.
    let native = text_of(&choice["native_finish_reason"]).to_ascii_lowercase();
    match finish_of(&native) {
        Ok(native) if finish == Finish::Complete => Ok(Some(native)),
        Err(error)
            if ["error", "malformed", "unexpected", "abort", "fail"].iter().any(|sign| native.contains(sign)) =>
        {
            Err(error)
        }
        _ => Ok(Some(finish)),
    }
}

/// OpenRouter streams the text of one detail in pieces, and its signature last.
fn add_detail(details: &mut Vec<Value>, piece: &Value, limit: &mut SizeLimit) -> Result<(), Error> {
    let continues =
        |last: &&mut Value| last["type"] == piece["type"] && last["index"] == piece["index"] && piece["data"].is_null();
    let (Some(Value::Object(last)), Value::Object(fields)) = (details.last_mut().filter(continues), piece) else {
        limit.count_part()?;
        limit.count_value(piece)?;
        details.push(piece.clone());
        return Ok(());
    };
    for (key, value) in fields.iter().filter(|(_, value)| !value.is_null() && *value != "") {
        match (key.as_str(), value) {
            ("text" | "summary", Value::String(text)) => {
                limit.count_text(text)?;
                append(last, key, text);
            }
            _ => set(last, key, value, limit)?,
        }
    }
    Ok(())
}

/// A field that every chunk repeats is counted only once.
fn set(object: &mut Map<String, Value>, key: &str, value: &Value, limit: &mut SizeLimit) -> Result<(), Error> {
    match object.get(key) {
        Some(known) if known == value => return Ok(()),
        Some(_) => {}
        None => limit.count_part().and_then(|()| limit.count_text(key))?,
    }
    limit.count_value(value)?;
    object.insert(key.to_owned(), value.clone());
    Ok(())
}

impl Decoder for Reply {
    fn whole(&mut self, reply: &Payload<'_>) -> Result<(), Error> {
        self.take(reply, "message")?;
        self.is_finished = true;
        let has_message = reply.json["choices"][0]["message"].is_object();
        if has_message || self.turn.finish != Finish::Complete { Ok(()) } else { Err(malformed("holds no message")) }
    }

    fn event(&mut self, chunk: &Payload<'_>) -> Result<bool, Error> {
        self.take(chunk, "delta")?;
        Ok(false)
    }

    fn usage(&self) -> Usage {
        self.turn.usage
    }

    fn text(&self) -> &str {
        &self.turn.text
    }

    fn finish(mut self: Box<Self>, saw_end: bool) -> Result<(Turn, Value), Error> {
        // A proxy may add `[DONE]` to a stream that broke off.
        if !self.is_finished && (!saw_end || self.calls.has_open() || self.old_style.has_open()) {
            return Err(broke_off());
        }
        // A detail that was cut off is not signed, and would be refused. The rest is still expected back.
        if self.turn.finish != Finish::Complete {
            self.reasoning.remove("reasoning_details");
        }
        let (listed, old_style) = (self.calls.finish(), self.old_style.finish());
        let (calls, extras): (Vec<_>, Vec<_>) = if listed.is_empty() { old_style } else { listed }.into_iter().unzip();
        self.turn.calls = calls;
        Ok((self.turn, json!({"message": self.reasoning, "calls": extras})))
    }
}
