use std::collections::HashSet;

use serde_json::Value;

use crate::{
    Error,
    model::{
        Finish, Turn, Usage,
        chat::usage::usage_of,
        fields::text_of,
        provider::{Decoder, Payload, SeenCalls, SizeLimit, broke_off, error_in_reply, finish_of, malformed},
    },
    plan::ToolCall,
    util::items_of,
};

#[derive(Default)]
pub(super) struct Reply {
    turn: Turn,
    items: Vec<Value>,
    seen: SeenCalls,
    /// How many items a stream has begun, and the places of those that have one.
    begun: usize,
    places: HashSet<u64>,
    /// How many calls came again, and are not among the items.
    repeats: usize,
    is_finished: bool,
    limit: SizeLimit,
    /// A stream gives its text twice, in pieces and then in the items.
    text_limit: SizeLimit,
}

pub(super) fn is_call(item: &Value) -> bool {
    item["type"] == "function_call"
}

pub(super) fn text_in(item: &Value) -> impl Iterator<Item = &str> {
    let parts = if item["type"] == "message" { items_of(&item["content"]) } else { &[] };
    parts.iter().flat_map(|part| [text_of(&part["text"]), text_of(&part["refusal"])])
}

/// Some servers never change an item's status from `in_progress`, so that counts only for a call with no arguments yet.
fn is_unfinished(item: &Value) -> bool {
    match text_of(&item["status"]) {
        "incomplete" => is_call(item) || item["type"] == "message",
        "in_progress" => is_call(item) && (item["arguments"].is_null() || item["arguments"] == ""),
        _ => false,
    }
}

impl Reply {
    fn take_item(&mut self, payload: &Payload<'_>, pointer: &str) -> Result<(), Error> {
        let item = payload.json.pointer(pointer).unwrap_or(&Value::Null);
        self.limit.count_part()?;
        self.limit.count_value(item)?;
        if is_call(item) {
            let arguments = payload.arguments_at(&format!("{pointer}/arguments"))?;
            let call = ToolCall::new(text_of(&item["call_id"]), text_of(&item["name"]), arguments);
            if !self.seen.is_new(&call) {
                self.repeats += 1;
                return Ok(());
            }
            self.turn.calls.push(call);
        }
        self.items.push(item.clone());
        Ok(())
    }

    /// Takes in the finished response at `pointer`.
    fn take_response(&mut self, payload: &Payload<'_>, pointer: &str) -> Result<(), Error> {
        let response = payload.json.pointer(pointer).unwrap_or(&Value::Null);
        self.turn.usage = usage_of(&response["usage"], "input_tokens", "output_tokens");
        let status = text_of(&response["status"]);
        if !response["error"].is_null()
            || matches!(status, "failed" | "cancelled")
            || payload.json["type"] == "response.failed"
        {
            return Err(error_in_reply(&response["error"]));
        }
        if matches!(status, "queued" | "in_progress") {
            return Err(malformed("is not finished; background responses are not supported"));
        }
        if !matches!(status, "" | "incomplete") {
            self.turn.finish = finish_of(status)?;
        }
        // A stream's own items come first, as some servers leave them out here.
        let output = items_of(&response["output"]);
        if output.len() > self.items.len() {
            (self.items, self.turn.calls, self.seen, self.repeats, self.limit) = Default::default();
            (0..output.len()).try_for_each(|at| self.take_item(payload, &format!("{pointer}/output/{at}")))?;
        }
        let is_cut_off = status == "incomplete"
            || payload.json["type"] == "response.incomplete"
            || self.items.len() + self.repeats < self.begun
            || self.items.iter().any(is_unfinished);
        let is_refusal = |item: &Value| items_of(&item["content"]).iter().any(|part| part["type"] == "refusal");
        let reason = response["incomplete_details"]["reason"].as_str().filter(|reason| !reason.is_empty());
        self.turn.finish = match reason.map(finish_of).transpose()?.unwrap_or(self.turn.finish) {
            Finish::Complete if is_cut_off => Finish::CutOff,
            Finish::Complete if self.items.iter().any(is_refusal) => Finish::Refused,
            finish => finish,
        };
        let text: String = self.items.iter().flat_map(text_in).collect();
        if !text.is_empty() {
            self.turn.text = text;
        }
        self.is_finished = true;
        Ok(())
    }
}

impl Decoder for Reply {
    fn whole(&mut self, reply: &Payload<'_>) -> Result<(), Error> {
        self.take_response(reply, "")?;
        if reply.json["output"].is_array() { Ok(()) } else { Err(malformed("holds no output")) }
    }

    fn event(&mut self, event: &Payload<'_>) -> Result<bool, Error> {
        let json = &event.json;
        match text_of(&json["type"]) {
            // A gateway that tries again in mid-stream begins another reply, whose calls have other ids.
            "response.created" if !self.items.is_empty() => return Err(broke_off()),
            "response.output_text.delta" | "response.refusal.delta" => {
                self.text_limit.count_value(&json["delta"])?;
                self.turn.text.push_str(text_of(&json["delta"]));
            }
            "response.output_item.added" => {
                self.text_limit.count_part()?;
                self.begun += usize::from(json["output_index"].as_u64().is_none_or(|place| self.places.insert(place)));
            }
            "response.output_item.done" => self.take_item(event, "/item")?,
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.take_response(event, "/response")?
            }
            _ if !json["error"].is_null() => return Err(error_in_reply(&json["error"])),
            "error" => return Err(error_in_reply(json)),
            _ => {}
        }
        Ok(self.is_finished)
    }

    fn usage(&self) -> Usage {
        self.turn.usage
    }

    fn text(&self) -> &str {
        &self.turn.text
    }

    fn finish(self: Box<Self>, _: bool) -> Result<(Turn, Value), Error> {
        // Items that were cut off would be refused.
        let items = if self.turn.finish == Finish::Complete { self.items.into() } else { Value::Null };
        if self.is_finished { Ok((self.turn, items)) } else { Err(broke_off()) }
    }
}
