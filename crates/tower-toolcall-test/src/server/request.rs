//! Reads a Chat Completions request back into a prompt.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use tower_toolcall::{
    Definition, Envelope, Error, ErrorKind, Reply,
    message::{Attachment, UserMessage},
    model::{Effort, Entry, Prompt, ToolChoice, Turn},
    plan::{ToolCall, ToolResult},
};

pub(super) fn prompt(body: &Value) -> Result<Prompt, Error> {
    let messages = body["messages"].as_array().ok_or_else(|| refusal("is not JSON with a list of messages"))?;
    let mut prompt = Prompt::default();
    let (mut instructions, mut unanswered) = (Vec::new(), Vec::<ToolCall>::new());
    for message in messages {
        let text = content(message);
        let entry = match text_of(&message["role"]) {
            "tool" => {
                let at = unanswered.iter().position(|call| message["tool_call_id"] == call.id);
                let call = unanswered.remove(at.ok_or_else(|| refusal("has a result that answers no call"))?);
                Entry::Result(result(&call, text))
            }
            _ if !unanswered.is_empty() => break,
            "system" | "developer" => {
                instructions.push(text);
                continue;
            }
            "user" => Entry::User(user_message(message)?),
            "assistant" => {
                let mut turn = Turn::text(text);
                turn.calls = items_of(&message["tool_calls"]).iter().map(call).collect();
                unanswered.clone_from(&turn.calls);
                Entry::Model(turn)
            }
            _ => return Err(refusal("has a message with an unknown role")),
        };
        prompt.conversation.push(entry);
    }
    if !unanswered.is_empty() {
        return Err(refusal("has a call that is not followed by its result"));
    }
    prompt.instructions = (!instructions.is_empty()).then(|| instructions.join("\n\n").into());
    prompt.tools = items_of(&body["tools"]).iter().map(|tool| definition(&tool["function"])).collect();
    prompt.output = body.pointer("/response_format/json_schema/schema").cloned().map(Arc::new);
    prompt.tool_choice = match (text_of(&body["tool_choice"]), body["tool_choice"]["function"]["name"].as_str()) {
        (_, Some(name)) => ToolChoice::Function(name.into()),
        ("none", _) => ToolChoice::None,
        ("required", _) => ToolChoice::Required,
        _ => ToolChoice::Auto,
    };
    let max_tokens = body["max_completion_tokens"].as_u64().or(body["max_tokens"].as_u64());
    prompt.settings.max_tokens = max_tokens.and_then(|tokens| tokens.try_into().ok());
    (prompt.settings.temperature, prompt.settings.top_p) = (body["temperature"].as_f64(), body["top_p"].as_f64());
    let efforts = [Effort::None, Effort::Low, Effort::Medium, Effort::High];
    prompt.settings.effort = efforts.into_iter().find(|effort| body["reasoning_effort"] == effort.name());
    Ok(prompt)
}

fn user_message(message: &Value) -> Result<UserMessage, Error> {
    items_of(&message["content"]).iter().try_fold(UserMessage::new(text_of(&message["content"])), |message, part| {
        let url = part["image_url"]["url"].as_str().or(part["file"]["file_data"].as_str());
        // Another library may send an address in place of the data.
        let Some((media_type, data)) = url.and_then(|url| url.strip_prefix("data:")?.split_once(";base64,")) else {
            return Ok(message.with_text(url.unwrap_or(text_of(&part["text"]))));
        };
        let bytes = STANDARD.decode(data).map_err(|_| refusal("has an image or a file that is not base64"))?;
        Ok(message.with_attachment(Attachment::new(media_type, bytes).named(text_of(&part["file"]["filename"]))))
    })
}

fn content(message: &Value) -> String {
    let parts = items_of(&message["content"]).iter().map(|part| &part["text"]);
    parts.chain([&message["content"]]).map(text_of).collect()
}

fn call(call: &Value) -> ToolCall {
    let function = &call["function"];
    ToolCall::new(text_of(&call["id"]), text_of(&function["name"]), text_of(&function["arguments"]))
}

/// The text is kept, as it has notes that an envelope does not: on what was cut or attached, and a text file's content.
fn result(call: &ToolCall, text: String) -> ToolResult {
    match serde_json::Deserializer::from_str(&text).into_iter::<Envelope>().next() {
        Some(Ok(envelope)) => ToolResult::new(call, envelope).with_text(text),
        // Another library's loop may send any text as a result.
        _ => ToolResult::new(call, Ok(Reply::new(text.into())).into()),
    }
}

fn definition(function: &Value) -> Definition {
    Definition::new(text_of(&function["name"]), text_of(&function["description"]), function["parameters"].clone())
}

fn refusal(why: &str) -> Error {
    Error::new(ErrorKind::UpstreamError, format!("The request {why}."))
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
