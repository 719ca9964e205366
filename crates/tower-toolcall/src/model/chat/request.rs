use serde_json::{Value, json};

use super::{file_name, reply::Reply};
use crate::{
    Error, ErrorKind,
    model::{
        Dialect, Effort, Message, ToolChoice, Turn,
        fields::{object, set_given, text_of},
        provider::{Content, Encoded, Request, legal_arguments, legal_name},
    },
};

pub(super) fn encode(request: &Request<'_>, reply: Reply) -> Result<Encoded, Error> {
    let Request { prompt, profile, settings, streaming, .. } = *request;
    let strict = request.strict.unwrap_or(profile.strict);
    let takes_format = profile.json_schema && (profile.json_schema_beside_functions || prompt.tools.is_empty());
    let output = prompt.output.as_ref().filter(|_| strict && takes_format);
    let format = output.and_then(|schema| Dialect::ChatCompletions.output_schema(schema)).map(
        |schema| json!({"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": schema}}),
    );
    let choice = match request.tool_choice() {
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Function(name) => json!({"type": "function", "function": {"name": name}}),
        _ => Value::Null,
    };
    let limit = if profile.max_completion_tokens { "max_completion_tokens" } else { "max_tokens" };
    let mut body = object([("model", request.model.into()), ("messages", messages(request).into())]);
    set_given(
        &mut body,
        [
            ("tool_choice", choice),
            ("response_format", format.into()),
            (limit, settings.max_tokens.into()),
            ("temperature", settings.temperature.into()),
            ("top_p", settings.top_p.into()),
            ("reasoning_effort", effort(request)?.map(Effort::name).into()),
            ("stream", streaming.then_some(true).into()),
            ("stream_options", streaming.then(|| json!({"include_usage": true})).into()),
        ],
    );
    Ok(Encoded::new(body, reply).tools(Dialect::ChatCompletions.tools_as_text(&prompt.tools, strict, None)))
}

fn effort(request: &Request<'_>) -> Result<Option<Effort>, Error> {
    if !request.profile.functions_without_reasoning || request.prompt.tools.is_empty() {
        return Ok(request.settings.effort);
    }
    let extra = request.extra_body.iter().rev().find_map(|extra| extra.get("reasoning_effort"));
    match extra.and_then(Value::as_str).or(request.settings.effort.map(Effort::name)) {
        None | Some("none") => Ok(Some(Effort::None)),
        Some(_) => Err(Error::new(
            ErrorKind::Misconfigured,
            "On Chat Completions this model takes functions only with reasoning off. \
             Use the Responses API: `Client::responses`.",
        )),
    }
}

fn messages(request: &Request<'_>) -> Vec<Value> {
    let system = request.prompt.instructions.iter().map(|text| json!({"role": "system", "content": text}));
    let mut messages = Vec::from_iter(system);
    // Chat Completions may take less than the same server's other API.
    let (mut profile, mut narrowed) = (request.profile.clone(), *request);
    profile.pdfs &= profile.pdfs_in_chat;
    narrowed.profile = &profile;
    for message in request.prompt.conversation.messages() {
        let content = match message {
            Message::User(message) => narrowed.content_of(&message),
            Message::Model(turn, results) => {
                messages.push(assistant(request, turn));
                let mut attached = Vec::new();
                for (call, result) in turn.calls.iter().zip(results) {
                    let (id, (text, media)) = (request.id_of(turn, call), narrowed.result_of(&result));
                    messages.push(object([
                        ("role", "tool".into()),
                        ("tool_call_id", (*id).into()),
                        ("content", text.into()),
                    ]));
                    attached.extend(Content::after_result(&id, media));
                }
                attached
            }
        };
        let content = match &content[..] {
            [] => continue,
            [Content::Text(text)] => text.as_str().into(),
            parts => parts.iter().map(part).collect::<Value>(),
        };
        if profile.turn_after_results && messages.last().is_some_and(|last| last["role"] == "tool") {
            messages.push(json!({"role": "assistant", "content": "I have the results."}));
        }
        messages.push(object([("role", "user".into()), ("content", content)]));
    }
    messages
}

fn part(content: &Content) -> Value {
    match content {
        Content::Text(text) => json!({"type": "text", "text": text}),
        Content::Media(pdf) if pdf.is_pdf() => {
            json!({"type": "file", "file": {"filename": file_name(pdf), "file_data": pdf.to_data_url()}})
        }
        Content::Media(image) => json!({"type": "image_url", "image_url": {"url": image.to_data_url()}}),
    }
}

fn assistant(request: &Request<'_>, turn: &Turn) -> Value {
    let state = request.state_of(turn).unwrap_or(&Value::Null);
    let calls = turn.calls.iter().enumerate().map(|(at, call)| {
        let function = object([("name", legal_name(call).into()), ("arguments", legal_arguments(call).into())]);
        let mut call =
            object([("id", request.id_of(turn, call).into()), ("type", "function".into()), ("function", function)]);
        let extra = match &state["calls"][at] {
            // Gemini refuses a turn whose first call is unsigned, and has this value for one that it did not make.
            Value::Null if at == 0 && request.profile.signed_calls => {
                json!({"google": {"thought_signature": "skip_thought_signature_validator"}})
            }
            extra => extra.clone(),
        };
        set_given(&mut call, [("extra_content", extra)]);
        call
    });
    let mut message = Value::from(state["message"].as_object().cloned().unwrap_or_default());
    set_given(
        &mut message,
        [("role", "assistant".into()), ("content", turn.text.clone().into()), ("tool_calls", calls.collect())],
    );
    let needs_reasoning = request.profile.reasoning_with_calls && !turn.calls.is_empty();
    if needs_reasoning && text_of(&message["reasoning_content"]).is_empty() {
        // Some servers take an empty string for none.
        message["reasoning_content"] = " ".into();
    }
    message
}
