use serde_json::{Value, json};

use super::reply::{Reply, is_call, text_in};
use crate::{
    model::{
        Dialect, Message, ToolChoice, Turn,
        chat::file_name,
        fields::{object, set_given, text_of},
        provider::{Content, Encoded, Request, legal_arguments, legal_name},
    },
    util::items_of,
};

pub(super) fn encode(request: &Request<'_>) -> Encoded {
    let Request { prompt, profile, settings, streaming, .. } = *request;
    let strict = request.strict.unwrap_or(profile.strict);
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
    let mut body = object([("model", request.model.into()), ("input", input(request).into()), ("store", false.into())]);
    set_given(
        &mut body,
        [
            ("instructions", prompt.instructions.as_deref().into()),
            ("tool_choice", choice),
            ("text", text.into()),
            ("max_output_tokens", settings.max_tokens.into()),
            ("temperature", settings.temperature.into()),
            ("top_p", settings.top_p.into()),
            ("reasoning", settings.effort.map(|effort| json!({"effort": effort.name()})).into()),
            ("stream", streaming.then_some(true).into()),
        ],
    );
    Encoded::new(body, Reply::default()).tools(Dialect::Responses.tools_as_text(&prompt.tools, strict, None))
}

fn input(request: &Request<'_>) -> Vec<Value> {
    let mut input = Vec::new();
    for message in request.prompt.conversation.messages() {
        let said = match message {
            Message::User(message) => request.content_of(&message),
            Message::Model(turn, results) => {
                input.extend(items(request, turn));
                let mut attached = Vec::new();
                for (call, result) in turn.calls.iter().zip(results) {
                    let (id, (text, media)) = (request.id_of(turn, call), request.result_of(&result));
                    let mut output = vec![Content::Text(text)];
                    if request.profile.attachments_in_results {
                        output.extend(media.into_iter().map(Content::Media));
                    } else {
                        attached.extend(Content::after_result(&id, media));
                    }
                    input.push(json!({"type": "function_call_output", "call_id": id, "output": content(&output)}));
                }
                attached
            }
        };
        input.extend((!said.is_empty()).then(|| json!({"role": "user", "content": content(&said)})));
    }
    input
}

fn content(parts: &[Content]) -> Value {
    let part = |part: &Content| match part {
        Content::Text(text) => json!({"type": "input_text", "text": text}),
        Content::Media(pdf) if pdf.is_pdf() => {
            json!({"type": "input_file", "filename": file_name(pdf), "file_data": pdf.to_data_url()})
        }
        Content::Media(image) => json!({"type": "input_image", "image_url": image.to_data_url(), "detail": "auto"}),
    };
    if let [Content::Text(text)] = parts { text.as_str().into() } else { parts.iter().map(part).collect() }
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
