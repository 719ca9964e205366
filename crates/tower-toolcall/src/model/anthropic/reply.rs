use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::is_call;
use crate::{
    Error,
    model::{
        Finish, Turn, Usage,
        fields::{append, text_of},
        fragments::Arguments,
        provider::{Decoder, Payload, SeenCalls, SizeLimit, broke_off, error_in_reply, finish_of, malformed},
    },
    plan::ToolCall,
    util::items_of,
};

const USAGE: [&str; 5] = [
    "/output_tokens",
    "/output_tokens_details/thinking_tokens",
    "/input_tokens",
    "/cache_creation_input_tokens",
    "/cache_read_input_tokens",
];

#[derive(Default)]
pub(super) struct Reply {
    prefix: String,
    blocks: Vec<Block>,
    /// The latest block with each index. Some servers give them all the same one.
    places: HashMap<u64, usize>,
    text: String,
    /// The counts that [`USAGE`] names. A later one replaces an earlier one.
    usage: [u64; 5],
    stop_reason: Option<String>,
    limit: SizeLimit,
}

struct Block {
    fields: Map<String, Value>,
    /// The `input` that the block started with, and the fragments that replace it.
    input: String,
    fragments: Arguments,
    is_open: bool,
}

impl Reply {
    pub(super) fn after(prefix: String) -> Self {
        Self { prefix, ..Self::default() }
    }

    fn start_block(&mut self, index: u64, payload: &Payload<'_>, pointer: &str, is_open: bool) -> Result<(), Error> {
        let block = payload.json.pointer(pointer).unwrap_or(&Value::Null);
        self.limit.count_part()?;
        self.limit.count_value(block)?;
        let fields = block.as_object().cloned().unwrap_or_default();
        self.text.push_str(fields.get("text").map_or("", text_of));
        let input = payload.arguments_at(&format!("{pointer}/input"))?;
        // A call that starts again before it has stopped is the same one.
        let restarts =
            |last: &mut Block| last.is_open && block["id"].is_string() && last.fields.get("id") == block.get("id");
        self.blocks.pop_if(restarts);
        self.places.insert(index, self.blocks.len());
        self.blocks.push(Block { fields, input, fragments: Arguments::default(), is_open });
        Ok(())
    }

    fn add_delta(&mut self, index: u64, delta: &Value) -> Result<(), Error> {
        let block = self.places.get(&index).map(|at| &mut self.blocks[*at]);
        let block = block.ok_or_else(|| malformed("adds to a block that it never started"))?;
        ["text", "thinking", "signature"].iter().try_for_each(|key| self.limit.count_value(&delta[key]))?;
        match text_of(&delta["type"]).strip_suffix("_delta") {
            Some("input_json") => block.fragments.add(text_of(&delta["partial_json"]), &mut self.limit)?,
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
            *count = usage.pointer(key).and_then(Value::as_u64).unwrap_or(*count);
        }
    }
}

impl Decoder for Reply {
    fn whole(&mut self, reply: &Payload<'_>) -> Result<(), Error> {
        let json = &reply.json;
        if !json["content"].is_array() {
            return Err(json.get("error").map_or_else(|| malformed("holds no content"), error_in_reply));
        }
        self.take_end(&json["stop_reason"], &json["usage"]);
        (0..items_of(&json["content"]).len())
            .try_for_each(|at| self.start_block(at as u64, reply, &format!("/content/{at}"), false))
    }

    fn event(&mut self, event: &Payload<'_>) -> Result<bool, Error> {
        let json = &event.json;
        let index = json["index"].as_u64().unwrap_or(0);
        match text_of(&json["type"]) {
            // A gateway that tries again in mid-stream begins another reply, whose calls have other ids.
            "message_start" if !self.blocks.is_empty() => return Err(broke_off()),
            "message_start" => self.take_end(&Value::Null, &json["message"]["usage"]),
            "content_block_start" => self.start_block(index, event, "/content_block", true)?,
            "content_block_delta" => self.add_delta(index, &json["delta"])?,
            "content_block_stop" => self.places.get(&index).into_iter().for_each(|at| self.blocks[*at].is_open = false),
            "message_delta" => self.take_end(&json["delta"]["stop_reason"], &json["usage"]),
            "message_stop" => return Ok(true),
            "error" => return Err(error_in_reply(&json["error"])),
            _ => {}
        }
        Ok(false)
    }

    fn usage(&self) -> Usage {
        usage_of(self.usage)
    }

    fn text(&self) -> &str {
        &self.text
    }

    fn finish(self: Box<Self>, _: bool) -> Result<(Turn, Value), Error> {
        let finish = finish_of(self.stop_reason.as_deref().ok_or_else(broke_off)?)?;
        let has_open_call = self.blocks.iter().any(|block| block.is_open && block.fields.contains_key("input"));
        if finish == Finish::Complete && has_open_call {
            return Err(broke_off());
        }
        let (mut turn, mut content, mut seen) = (Turn::text(self.text), Vec::new(), SeenCalls::default());
        for Block { fields, input, fragments, .. } in self.blocks {
            let mut block = Value::from(fields);
            let fragments = fragments.into_text();
            let input = if fragments.trim().is_empty() { input } else { fragments };
            if is_call(&block) {
                let call = ToolCall::new(text_of(&block["id"]), text_of(&block["name"]), input);
                if !seen.is_new(&call) {
                    continue;
                }
                turn.calls.push(call);
                // The call holds it.
                block["input"] = Value::Null;
            } else if let Ok(input) = serde_json::from_str(&input) {
                // A tool that the provider runs itself.
                block["input"] = input;
            }
            content.push(block);
        }
        (turn.finish, turn.usage) = (finish, usage_of(self.usage));
        // Thinking that was cut off is not signed, and would be refused.
        let state = (finish == Finish::Complete).then(|| json!({"prefix": self.prefix, "content": content}));
        Ok((turn, state.into()))
    }
}

fn usage_of([written, thought, fresh, stored, cached]: [u64; 5]) -> Usage {
    let read = fresh.saturating_add(stored).saturating_add(cached);
    Usage::new(read, written).with_cache(cached, stored).with_reasoning(thought)
}
