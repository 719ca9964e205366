//! Each event of a stream is a partial reply, so one reader serves both.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{answer_in, is_call};
use crate::{
    Definition, Error,
    model::{
        Dialect, Finish, Turn, Usage,
        fields::{append, text_of},
        provider::{Decoder, Payload, SeenCalls, SizeLimit, broke_off, error_in_reply, finish_of, malformed},
    },
    plan::ToolCall,
    util::items_of,
};

#[derive(Default)]
pub(super) struct Reply {
    /// The functions that were sent under another name, by that name.
    renamed: HashMap<String, String>,
    turn: Turn,
    /// What goes back with the turn.
    parts: Vec<Value>,
    finish: Option<Finish>,
    seen: SeenCalls,
    limit: SizeLimit,
}

impl Reply {
    pub(super) fn to(functions: &[Definition]) -> Self {
        let names = functions.iter().map(|function| (Dialect::Gemini.function_name(function.name()), function.name()));
        let renamed = names.filter(|(sent, name)| sent != name).map(|(sent, name)| (sent.into(), name.into()));
        Self { renamed: renamed.collect(), ..Self::default() }
    }

    /// Reads the partial reply at `pointer`.
    fn read(&mut self, payload: &Payload<'_>, pointer: &str) -> Result<(), Error> {
        let json = payload.json.pointer(pointer).unwrap_or(&Value::Null);
        if !json["error"].is_null() {
            return Err(error_in_reply(&json["error"]));
        }
        self.turn.usage = usage(&json["usageMetadata"]).unwrap_or(self.turn.usage);
        if is_given(&json["promptFeedback"]["blockReason"]) {
            self.finish = Some(Finish::Filtered);
        }
        // Any others were asked for with `candidateCount`.
        let is_first = |(_, candidate): &(_, &Value)| candidate["index"].as_u64().unwrap_or(0) == 0;
        let Some((at, candidate)) = items_of(&json["candidates"]).iter().enumerate().find(is_first) else {
            return Ok(());
        };
        for (place, part) in items_of(&candidate["content"]["parts"]).iter().enumerate() {
            if is_call(part) {
                let arguments = format!("{pointer}/candidates/{at}/content/parts/{place}/functionCall/args");
                self.add_call(part, payload.arguments_at(&arguments)?)?;
            } else {
                self.add_part(part)?;
            }
        }
        if is_given(&candidate["finishReason"]) {
            let finish = finish_of(text_of(&candidate["finishReason"]))?;
            self.finish = self.finish.filter(|earlier| *earlier != Finish::Complete).or(Some(finish));
        }
        Ok(())
    }

    fn add_call(&mut self, part: &Value, arguments: String) -> Result<(), Error> {
        let given = &part["functionCall"];
        if given["willContinue"] == true || !items_of(&given["partialArgs"]).is_empty() {
            return Err(malformed("sends a call in pieces, which `streamFunctionCallArguments` asks for"));
        }
        self.limit.count_part()?;
        self.limit.count_value(part)?;
        let name = text_of(&given["name"]);
        let call = ToolCall::new(text_of(&given["id"]), self.renamed.get(name).map_or(name, String::as_str), arguments);
        if self.seen.is_new(&call) {
            self.go_on();
            self.turn.calls.push(call);
            let mut part = part.clone();
            // The turn's call holds it.
            part["functionCall"] = json!({});
            self.parts.push(part);
        }
        Ok(())
    }

    fn add_part(&mut self, part: &Value) -> Result<(), Error> {
        let is_empty = part["text"].as_str().is_some_and(str::is_empty) || part.get("text").is_none() && is_bare(part);
        if !is_empty {
            self.go_on();
        } else if part["thoughtSignature"].is_null() {
            return Ok(());
        }
        self.turn.text.push_str(answer_in(part));
        // A signed part must go back as it is, and so joins no other.
        let is_plain = |part: &Value| part["text"].is_string() && part["thoughtSignature"].is_null();
        match self
            .parts
            .last_mut()
            .filter(|last| is_plain(last) && is_plain(part) && last["thought"] == part["thought"])
        {
            Some(Value::Object(last)) => {
                self.limit.count_value(&part["text"])?;
                append(last, "text", text_of(&part["text"]));
            }
            _ => {
                self.limit.count_part()?;
                self.limit.count_value(part)?;
                self.parts.push(part.clone());
            }
        }
        Ok(())
    }

    /// `STOP` can come in the middle of a stream. Once more follows it, only another says that the turn is whole.
    fn go_on(&mut self) {
        self.finish.take_if(|finish| *finish == Finish::Complete);
    }
}

impl Decoder for Reply {
    fn whole(&mut self, reply: &Payload<'_>) -> Result<(), Error> {
        // Without `alt=sse`, which a proxy may drop, a stream is a list of its events.
        if let Some(events) = reply.json.as_array().filter(|events| events.first().is_some_and(Value::is_object)) {
            return (0..events.len()).try_for_each(|at| self.read(reply, &format!("/{at}")));
        }
        self.read(reply, "")?;
        if ["candidates", "promptFeedback", "usageMetadata"].iter().all(|key| reply.json[key].is_null()) {
            return Err(malformed("holds no candidates"));
        }
        // All of it came, so with no reason it is the model that did not end its turn.
        self.finish.map_or_else(|| finish_of(""), Ok).map(drop)
    }

    fn event(&mut self, event: &Payload<'_>) -> Result<bool, Error> {
        self.read(event, "").map(|()| false)
    }

    fn usage(&self) -> Usage {
        self.turn.usage
    }

    fn text(&self) -> &str {
        &self.turn.text
    }

    fn finish(self: Box<Self>, saw_end: bool) -> Result<(Turn, Value), Error> {
        let Self { mut turn, parts, finish, .. } = *self;
        turn.finish = finish.ok_or_else(broke_off)?;
        if turn.finish != Finish::Complete {
            return Ok((turn, Value::Null));
        }
        // Gemini also stops before a tool that it runs itself, and then goes on.
        let awaits_own_tool =
            parts.last().is_some_and(|last| last.get("executableCode").or(last.get("toolCall")).is_some());
        if awaits_own_tool && !saw_end { Err(broke_off()) } else { Ok((turn, parts.into())) }
    }
}

/// Whether the part has nothing but a mark of reasoning.
fn is_bare(part: &Value) -> bool {
    part.as_object().into_iter().flatten().all(|(key, _)| key.starts_with("thought"))
}

/// Protocol buffers have a name for a reason that is not set.
fn is_given(reason: &Value) -> bool {
    !text_of(reason).is_empty() && !text_of(reason).ends_with("_UNSPECIFIED")
}

/// `None` if it counts nothing, as in Vertex AI's early events.
fn usage(metadata: &Value) -> Option<Usage> {
    let count = |kind: &str| metadata[format!("{kind}TokenCount")].as_u64().unwrap_or(0);
    let input = count("prompt").saturating_add(count("toolUsePrompt"));
    let output = count("candidates").saturating_add(count("thoughts")).max(count("total").saturating_sub(input));
    let usage = Usage::new(input, output).with_cache(count("cachedContent"), 0).with_reasoning(count("thoughts"));
    (usage.total() > 0).then_some(usage)
}
