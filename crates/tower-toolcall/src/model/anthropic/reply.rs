use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::is_call;
use crate::{
    Error, ErrorKind,
    model::{
        Finish, Turn, Usage,
        client::{
            failure,
            room::Room,
            wire::{Decoder, Payload, append, broke_off, items_of, malformed, text_of},
        },
    },
    plan::ToolCall,
};

const USAGE: [&str; 4] = ["output_tokens", "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];

#[derive(Default)]
pub(super) struct Reply {
    prefix: String,
    blocks: BTreeMap<u64, Block>,
    text: String,
    /// The counts that [`USAGE`] names. A later one replaces an earlier one.
    usage: [u64; 4],
    stop_reason: Option<String>,
    room: Room,
}

struct Block {
    fields: Map<String, Value>,
    /// The `input` that the block started with, and the fragments that replace it.
    input: String,
    fragments: String,
    is_open: bool,
}

impl Reply {
    pub(super) fn after(prefix: String) -> Self {
        Self { prefix, ..Self::default() }
    }

    fn start_block(&mut self, index: u64, payload: &Payload<'_>, pointer: &str, is_open: bool) -> Result<(), Error> {
        let block = payload.json.pointer(pointer).unwrap_or(&Value::Null);
        self.room.take_part()?;
        self.room.take_value(block)?;
        let fields = block.as_object().cloned().unwrap_or_default();
        self.text.push_str(fields.get("text").map_or("", text_of));
        let input = payload.arguments_at(&format!("{pointer}/input"))?;
        self.blocks.insert(index, Block { fields, input, fragments: String::new(), is_open });
        Ok(())
    }

    fn add_delta(&mut self, index: u64, delta: &Value) -> Result<(), Error> {
        let block = self.blocks.get_mut(&index).ok_or_else(|| malformed("adds to a block that it never started"))?;
        ["partial_json", "text", "thinking", "signature"]
            .iter()
            .try_for_each(|key| self.room.take_value(&delta[key]))?;
        match text_of(&delta["type"]).strip_suffix("_delta") {
            Some("input_json") => block.fragments.push_str(text_of(&delta["partial_json"])),
            Some(key @ ("text" | "thinking")) => append(&mut block.fields, key, text_of(&delta[key])),
            Some(key @ "signature") => drop(block.fields.insert(key.into(), delta[key].clone())),
            _ => {}
        }
        self.text.push_str(text_of(&delta["text"]));
        Ok(())
    }

    fn take_end(&mut self, stop_reason: &Value, usage: &Value) {
        self.stop_reason = stop_reason.as_str().map(str::to_owned).or(self.stop_reason.take());
        for (count, key) in self.usage.iter_mut().zip(USAGE) {
            *count = usage[key].as_u64().unwrap_or(*count);
        }
    }
}

impl Decoder for Reply {
    fn whole(&mut self, reply: &Payload<'_>) -> Result<(), Error> {
        let json = &reply.json;
        if !json["content"].is_array() {
            return Err(json.get("error").map_or_else(|| malformed("holds no content"), failure::in_reply));
        }
        self.take_end(&json["stop_reason"], &json["usage"]);
        (0..items_of(&json["content"]).len())
            .try_for_each(|at| self.start_block(at as u64, reply, &format!("/content/{at}"), false))
    }

    fn event(&mut self, event: &Payload<'_>) -> Result<bool, Error> {
        let json = &event.json;
        let index = json["index"].as_u64().unwrap_or(0);
        match text_of(&json["type"]) {
            "message_start" => self.take_end(&Value::Null, &json["message"]["usage"]),
            "content_block_start" => self.start_block(index, event, "/content_block", true)?,
            "content_block_delta" => self.add_delta(index, &json["delta"])?,
            "content_block_stop" => self.blocks.get_mut(&index).into_iter().for_each(|block| block.is_open = false),
            "message_delta" => self.take_end(&json["delta"]["stop_reason"], &json["usage"]),
            "message_stop" => return Ok(true),
            "error" => return Err(failure::in_reply(&json["error"])),
            _ => {}
        }
        Ok(false)
    }

    fn text(&self) -> &str {
        &self.text
    }

    fn finish(self: Box<Self>, saw_end: bool) -> Result<(Turn, Value), Error> {
        let finish = match self.stop_reason.as_deref() {
            Some("max_tokens" | "model_context_window_exceeded" | "pause_turn") => Finish::CutOff,
            Some("refusal") => Finish::Refused,
            Some("schema_enforcement_failed") => {
                return Err(Error::new(
                    ErrorKind::Transient,
                    "The model's reply did not fit its schema, and may on another try.",
                ));
            }
            None if !saw_end => return Err(broke_off()),
            _ if self.blocks.values().any(|block| block.is_open && block.fields.contains_key("input")) => {
                return Err(broke_off());
            }
            _ => Finish::Complete,
        };
        let (mut calls, mut content) = (Vec::new(), Vec::new());
        for Block { fields, input, fragments, .. } in self.blocks.into_values() {
            let mut block = Value::from(fields);
            let input = if fragments.trim().is_empty() { input } else { fragments };
            if is_call(&block) {
                calls.push(ToolCall::new(text_of(&block["id"]), text_of(&block["name"]), input));
                // The call holds it.
                block["input"] = Value::Null;
            } else if let Ok(input) = serde_json::from_str(&input) {
                // A tool that the provider runs itself.
                block["input"] = input;
            }
            content.push(block);
        }
        let [written, read @ ..] = self.usage;
        let usage = Usage::new(read.into_iter().fold(0, u64::saturating_add), written);
        // Thinking that was cut off is not signed, and would be refused.
        let state = (finish == Finish::Complete).then(|| json!({"prefix": self.prefix, "content": content}));
        Ok((Turn { text: self.text, calls, finish, usage, ..Turn::default() }, state.into()))
    }
}
