use serde_json::{Value, json};

use crate::model::{
    Dialect, Message, Turn,
    client::wire::{Request, legal_arguments, legal_name, set_given},
};

pub(super) fn encode(request: &Request<'_>) -> Value {
    let Request { prompt, options, streaming, .. } = *request;
    let mut messages =
        Vec::from_iter(prompt.instructions.iter().map(|text| json!({"role": "system", "content": text})));
    for message in prompt.conversation.messages() {
        match message {
            Message::User(text) => messages.push(json!({"role": "user", "content": text.text()})),
            Message::Model(turn, results) => {
                messages.push(assistant(request, turn));
                messages.extend(turn.calls.iter().zip(results).map(|(call, result)| {
                    json!({"role": "tool", "tool_call_id": request.id_of(turn, call), "content": result.text()})
                }));
            }
        }
    }
    // OpenAI's reasoning models refuse the older name, which is all that some other servers read.
    let is_openai =
        request.url.host().is_some_and(|host| host.ends_with(".openai.com") || host.ends_with(".azure.com"));
    // Beside functions, other servers refuse a format or never call one.
    let output = prompt.output.as_ref().filter(|_| options.strict && (is_openai || prompt.tools.is_empty()));
    let format = output.and_then(|schema| Dialect::ChatCompletions.output_schema(schema)).map(
        |schema| json!({"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": schema}}),
    );
    let mut body = json!({"model": options.model, "messages": messages});
    set_given(
        &mut body,
        [
            ("tools", Dialect::ChatCompletions.tools_in(&prompt.tools, options.strict).into()),
            ("response_format", format.into()),
            (if is_openai { "max_completion_tokens" } else { "max_tokens" }, options.max_tokens.into()),
            ("temperature", options.temperature.into()),
            ("top_p", options.top_p.into()),
            ("stream", streaming.then_some(true).into()),
            ("stream_options", streaming.then(|| json!({"include_usage": true})).into()),
        ],
    );
    body
}

fn assistant(request: &Request<'_>, turn: &Turn) -> Value {
    let state = request.state_of(turn).unwrap_or(&Value::Null);
    let is_gemini = request.url.host().is_some_and(|host| host.ends_with(".googleapis.com"));
    let calls = turn.calls.iter().enumerate().map(|(at, call)| {
        let function = json!({"name": legal_name(call), "arguments": legal_arguments(call)});
        let mut call = json!({"id": request.id_of(turn, call), "type": "function", "function": function});
        let extra = match &state["calls"][at] {
            // Gemini refuses a turn whose first call is unsigned, and has this value for one that it did not make.
            Value::Null if at == 0 && is_gemini => {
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
    message
}
