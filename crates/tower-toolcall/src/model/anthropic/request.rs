use serde_json::{Value, json};

use super::is_call;
use crate::{
    model::{
        Dialect, Message, Turn,
        client::wire::{Request, items_of, legal_arguments, legal_name, set_given, text_of},
    },
    util::digest,
};

/// Gives the body, and a digest of all that the reply's thinking will be bound to.
pub(super) fn encode(request: &Request<'_>) -> (Value, String) {
    let Request { prompt, options, streaming, .. } = *request;
    let schema =
        prompt.output.as_ref().filter(|_| options.strict).and_then(|schema| Dialect::Anthropic.output_schema(schema));
    let tools = Value::from(Dialect::Anthropic.tools_beside(&prompt.tools, options.strict, schema.as_ref()));
    let system = prompt.instructions.as_deref().filter(|text| !text.trim().is_empty());
    let overrides: Value =
        request.extra.iter().flat_map(|extra| [extra.get("system"), extra.get("tools")]).flatten().cloned().collect();
    let prefix = digest([system.unwrap_or_default(), &tools.to_string(), &overrides.to_string()]);
    let mut log = Log { messages: Vec::new(), prefix };
    for message in prompt.conversation.messages() {
        match message {
            // Blank text is refused, and so is a conversation that does not end with the user.
            Message::User(text) if text.trim().is_empty() => {
                log.add("user", json!({"type": "text", "text": "(empty)"}))
            }
            Message::User(text) => log.add("user", json!({"type": "text", "text": text.text()})),
            Message::Model(turn, results) => {
                for block in blocks(request, turn, &log.prefix) {
                    log.add("assistant", block);
                }
                for (call, result) in turn.calls.iter().zip(results) {
                    let (id, is_error) = (request.id_of(turn, call), !result.envelope.is_success());
                    log.add("user", json!({"type": "tool_result", "tool_use_id": id, "content": result.text(), "is_error": is_error}));
                }
            }
        }
    }
    let messages: Value =
        log.messages.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect();
    let mut body =
        json!({"model": options.model, "max_tokens": options.max_tokens.unwrap_or(8192), "messages": messages});
    set_given(
        &mut body,
        [
            ("system", system.into()),
            ("tools", tools),
            ("output_config", schema.map(|schema| json!({"format": {"type": "json_schema", "schema": schema}})).into()),
            ("stream", streaming.then_some(true).into()),
        ],
    );
    (body, log.prefix)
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
