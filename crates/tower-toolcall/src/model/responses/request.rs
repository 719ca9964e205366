use serde_json::{Value, json};

use super::reply::{is_call, text_in};
use crate::model::{
    Dialect, Message, ToolChoice, Turn,
    fields::{items_of, set_given, text_of},
    provider::{Request, legal_arguments, legal_name},
};

pub(super) fn encode(request: &Request<'_>) -> Value {
    let Request { prompt, profile, settings, streaming, .. } = *request;
    let strict = request.strict.unwrap_or(profile.strict);
    let mut input = Vec::new();
    for message in prompt.conversation.messages() {
        match message {
            Message::User(text) => input.push(json!({"role": "user", "content": text.text()})),
            Message::Model(turn, results) => {
                input.extend(items(request, turn));
                input.extend(turn.calls.iter().zip(results).map(|(call, result)| {
                    json!({"type": "function_call_output", "call_id": request.id_of(turn, call), "output": result.text()})
                }));
            }
            _ => {}
        }
    }
    let schema = prompt
        .output
        .as_ref()
        .filter(|_| strict && profile.json_schema)
        .and_then(|schema| Dialect::Responses.output_schema(schema));
    let text = schema
        .map(|schema| json!({"format": {"type": "json_schema", "name": "answer", "strict": true, "schema": schema}}));
    let choice = match request.tool_choice() {
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Function(name) => json!({"type": "function", "name": name}),
        _ => Value::Null,
    };
    let mut body = json!({"model": request.model, "input": input, "store": false});
    set_given(
        &mut body,
        [
            ("instructions", prompt.instructions.as_deref().into()),
            ("tools", Dialect::Responses.tools_with(&prompt.tools, strict, None).into()),
            ("tool_choice", choice),
            ("text", text.into()),
            ("max_output_tokens", settings.max_tokens.into()),
            ("temperature", settings.temperature.into()),
            ("top_p", settings.top_p.into()),
            ("reasoning", settings.effort.map(|effort| json!({"effort": effort.name()})).into()),
            ("stream", streaming.then_some(true).into()),
        ],
    );
    body
}

/// The turn's output items as they came, or else made from its text and calls.
fn items(request: &Request<'_>, turn: &Turn) -> Vec<Value> {
    let received = request.state_of(turn).map(items_of).filter(|items| {
        items.iter().filter(|item| is_call(item)).count() == turn.calls.len()
            && items.iter().flat_map(text_in).collect::<String>() == turn.text
    });
    let mut items = received.map_or_else(|| made_up(turn), <[_]>::to_vec);
    // Reasoning that holds nothing is known only by an id that was not stored, as are the items bound to it.
    let is_hollow = |item: &Value| {
        item["type"] == "reasoning"
            && text_of(&item["encrypted_content"]).is_empty()
            && items_of(&item["content"]).is_empty()
    };
    if items.iter().any(is_hollow) {
        items.retain(|item| !is_hollow(item));
        for item in &mut items {
            if item["type"] == "message" {
                let mut plain = message(&text_in(item).collect::<String>());
                set_given(&mut plain, [("phase", item["phase"].take())]);
                *item = plain;
            } else if is_call(item) {
                *item = json!({"type": "function_call"});
            }
        }
    }
    for (item, call) in items.iter_mut().filter(|item| is_call(item)).zip(&turn.calls) {
        let (id, arguments) = (request.id_of(turn, call), legal_arguments(call));
        set_given(item, [("call_id", id.into()), ("name", legal_name(call).into()), ("arguments", arguments.into())]);
    }
    items
}

fn made_up(turn: &Turn) -> Vec<Value> {
    let text = (!turn.text.is_empty()).then(|| message(&turn.text));
    text.into_iter().chain(turn.calls.iter().map(|_| json!({"type": "function_call"}))).collect()
}

fn message(text: &str) -> Value {
    json!({"type": "message", "role": "assistant", "content": text})
}
