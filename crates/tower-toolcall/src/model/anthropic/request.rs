use serde_json::{Value, json, value::RawValue};

use super::is_call;
use crate::{
    model::{
        Dialect, Effort, Message, ToolChoice, Turn,
        fields::{object, set_given, text_of},
        provider::{Content, Request, legal_arguments, legal_name},
    },
    util::{digest, items_of},
};

/// Gives the body but for its model and its tools, those tools, and a digest of all that the reply's thinking will be bound to.
pub(super) fn encode(request: &Request<'_>) -> (Value, Option<Box<RawValue>>, String) {
    let Request { prompt, profile, settings, streaming, .. } = *request;
    // The API refuses some strict schemas that keep to its limits as too complex.
    let strict = request.strict.unwrap_or(false);
    let output = prompt.output.as_ref().filter(|_| strict && profile.json_schema);
    let schema = output.and_then(|schema| Dialect::Anthropic.output_schema(schema));
    let tools = Dialect::Anthropic.tools_as_text(&prompt.tools, strict, schema.as_ref());
    let system = prompt.instructions.as_deref().filter(|text| !text.trim().is_empty());
    let overrides: Value = request
        .extra_body
        .iter()
        .flat_map(|extra| [extra.get("system"), extra.get("tools")])
        .flatten()
        .cloned()
        .collect();
    let prefix =
        digest([system.unwrap_or_default(), tools.as_deref().map_or("[]", RawValue::get), &overrides.to_string()]);
    let mut log = Log { messages: Vec::new(), prefix };
    for message in prompt.conversation.messages() {
        match message {
            Message::User(message) => {
                let mut said: Vec<_> = request.content_of(&message).iter().filter_map(block).collect();
                // A conversation that does not end with the user is refused too.
                said.extend(said.is_empty().then(|| json!({"type": "text", "text": "(empty)"})));
                said.into_iter().for_each(|block| log.add("user", block));
            }
            Message::Model(turn, results) => {
                for block in blocks(request, turn, &log.prefix) {
                    log.add("assistant", block);
                }
                let mut attached = Vec::new();
                for (call, result) in turn.calls.iter().zip(results) {
                    let (id, (text, media)) = (request.id_of(turn, call), request.result_of(&result));
                    let content: Value = if media.is_empty() || !profile.attachments_in_results {
                        attached.extend(Content::after_result(&id, media));
                        text.into()
                    } else {
                        let parts = [Content::Text(text)].into_iter().chain(media.into_iter().map(Content::Media));
                        parts.filter_map(|part| block(&part)).collect()
                    };
                    let is_error = !result.envelope.is_success();
                    log.add(
                        "user",
                        json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error}),
                    );
                }
                attached.iter().filter_map(block).for_each(|block| log.add("user", block));
            }
        }
    }
    let messages: Value = log
        .messages
        .into_iter()
        .map(|(role, content)| object([("role", role.into()), ("content", content.into())]))
        .collect();
    let choice = match request.tool_choice() {
        ToolChoice::None => json!({"type": "none"}),
        ToolChoice::Required => json!({"type": "any"}),
        ToolChoice::Function(name) => json!({"type": "tool", "name": name}),
        _ => Value::Null,
    };
    let effort = settings.effort.map(|effort| if effort == Effort::None { Effort::Low } else { effort }.name());
    let (mut config, format) = (Value::Null, schema.map(|schema| json!({"type": "json_schema", "schema": schema})));
    set_given(&mut config, [("format", format.into()), ("effort", effort.into())]);
    let mut body = object([("max_tokens", settings.max_tokens.unwrap_or(8192).into()), ("messages", messages)]);
    set_given(
        &mut body,
        [
            ("system", system.into()),
            ("tool_choice", choice),
            ("output_config", config),
            // At the top it marks the last block, so no message changes from one request to the next.
            ("cache_control", profile.prompt_cache.then(|| json!({"type": "ephemeral"})).into()),
            ("stream", streaming.then_some(true).into()),
        ],
    );
    (body, tools, log.prefix)
}

/// Blank text is refused, and so has no block.
fn block(content: &Content) -> Option<Value> {
    let media = match content {
        Content::Text(text) => return (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text})),
        Content::Media(media) => media,
    };
    let source = json!({"type": "base64", "media_type": media.media_type(), "data": media.to_base64()});
    let mut block = json!({"type": if media.is_pdf() { "document" } else { "image" }, "source": source});
    set_given(&mut block, [("title", media.name().filter(|_| media.is_pdf()).into())]);
    Some(block)
}

/// Messages that alternate in role, and a running digest of them.
struct Log {
    messages: Vec<(&'static str, Vec<Value>)>,
    prefix: String,
}

impl Log {
    fn add(&mut self, role: &'static str, block: Value) {
        self.prefix = digest([&*self.prefix, role, &block.to_string()]);
        match self.messages.last_mut() {
            Some((last, blocks)) if *last == role => blocks.push(block),
            _ => self.messages.push((role, vec![block])),
        }
    }
}

/// The turn's blocks as they came, or else made from its text and calls.
fn blocks(request: &Request<'_>, turn: &Turn, prefix: &str) -> Vec<Value> {
    let text_in = |blocks: &[Value]| blocks.iter().map(|block| text_of(&block["text"])).collect::<String>();
    let received = request.state_of(turn).filter(|state| {
        let blocks = items_of(&state["content"]);
        blocks.iter().filter(|block| is_call(block)).count() == turn.calls.len() && text_in(blocks) == turn.text
    });
    let mut blocks = match received {
        Some(state) => items_of(&state["content"]).to_vec(),
        None => [json!({"type": "text", "text": turn.text})]
            .into_iter()
            .chain(turn.calls.iter().map(|_| json!({"type": "tool_use"})))
            .collect(),
    };
    // Thinking is signed with all that came before it, and is refused for good once any of that has changed.
    let is_unchanged = received.is_some_and(|state| state["prefix"] == prefix);
    blocks.retain(|block| match text_of(&block["type"]) {
        "thinking" | "redacted_thinking" => is_unchanged,
        "text" => !text_of(&block["text"]).trim().is_empty(),
        _ => true,
    });
    for (block, call) in blocks.iter_mut().filter(|block| is_call(block)).zip(&turn.calls) {
        let input = serde_json::from_str(&legal_arguments(call)).unwrap_or_else(|_| json!({}));
        set_given(
            block,
            [("id", request.id_of(turn, call).into()), ("name", legal_name(call).into()), ("input", input)],
        );
    }
    blocks
}
