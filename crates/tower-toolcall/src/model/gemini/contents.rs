//! A conversation as Gemini's `contents`.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{answer_in, is_call};
use crate::{
    message::Attachment,
    model::{
        Dialect, Message, Turn,
        fields::set_given,
        provider::{Content, Request, legal_arguments, legal_name},
    },
    plan::{ToolCall, ToolResult},
};

/// `skip_thought_signature_validator` in base64, which Gemini takes as the signature of a call that it did not make.
const UNSIGNED: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

pub(super) fn contents(request: &Request<'_>) -> Value {
    let mut contents = Vec::<(&str, Vec<Value>)>::new();
    for message in request.prompt.conversation.messages() {
        match message {
            Message::User(message) => contents.push(("user", user_parts(&request.content_of(&message)))),
            Message::Model(turn, results) => {
                // A call has to follow the user or a result.
                match (model_parts(request, turn), contents.last_mut()) {
                    (parts, _) if parts.is_empty() => {}
                    (parts, Some(("model", earlier))) => earlier.extend(parts),
                    (parts, Some(_)) => contents.push(("model", parts)),
                    (parts, None) => contents.extend([("user", vec![blank()]), ("model", parts)]),
                }
                let results = result_parts(request, turn, &results).into_iter();
                contents.extend(results.filter(|parts| !parts.is_empty()).map(|parts| ("user", parts)));
            }
        }
    }
    contents.into_iter().map(|(role, parts)| json!({"role": role, "parts": parts})).collect()
}

/// An empty text is refused, and so is a message with no parts.
fn blank() -> Value {
    json!({"text": "(empty)"})
}

fn user_parts(content: &[Content]) -> Vec<Value> {
    let parts: Vec<_> = content.iter().filter_map(part).collect();
    if parts.is_empty() { vec![blank()] } else { parts }
}

fn part(content: &Content) -> Option<Value> {
    match content {
        Content::Text(text) => (!text.trim().is_empty()).then(|| json!({"text": text})),
        Content::Media(media) if is_refused(media) => Some(json!({"text": media.left_out()})),
        Content::Media(media) => Some(inline(media)),
    }
}

fn inline(media: &Attachment) -> Value {
    json!({"inlineData": {"mimeType": media.media_type(), "data": media.to_base64()}})
}

/// Of the images that other APIs take, Gemini does not take this kind.
fn is_refused(media: &Attachment) -> bool {
    media.media_type() == "image/gif"
}

/// The turn's parts as they came, or else made from its text and calls.
fn model_parts(request: &Request<'_>, turn: &Turn) -> Vec<Value> {
    let received = request.state_of(turn).and_then(Value::as_array);
    let received = received.filter(|parts| parts.iter().filter(|part| is_call(part)).count() == turn.calls.len());
    let text = Some(&turn.text).filter(|text| !text.trim().is_empty()).map(|text| json!({"text": text})).into_iter();
    let mut parts: Vec<_> = match received {
        Some(parts) if parts.iter().map(answer_in).collect::<String>() == turn.text => parts.clone(),
        // The text has changed since, and the signatures of the calls still hold.
        Some(parts) => text.chain(parts.iter().filter(|part| is_call(part)).cloned()).collect(),
        None => text
            .chain((0..turn.calls.len()).map(|at| match at {
                0 => json!({"functionCall": {}, "thoughtSignature": UNSIGNED}),
                _ => json!({"functionCall": {}}),
            }))
            .collect(),
    };
    for (part, call) in parts.iter_mut().filter(|part| is_call(part)).zip(&turn.calls) {
        let args = serde_json::from_str(&legal_arguments(call)).unwrap_or_else(|_| json!({}));
        part["functionCall"] = json!({"id": request.id_of(turn, call), "name": name_of(call), "args": args});
    }
    parts
}

fn name_of(call: &ToolCall) -> String {
    Dialect::Gemini.function_name(&legal_name(call)).into_owned()
}

/// The responses to a turn's calls, which nothing else may stand among, and the attachments that have to follow them.
fn result_parts(request: &Request<'_>, turn: &Turn, results: &[Cow<'_, ToolResult>]) -> [Vec<Value>; 2] {
    let (mut responses, mut following) = (Vec::new(), Vec::new());
    for (call, result) in turn.calls.iter().zip(results) {
        let (id, (mut text, mut media)) = (request.id_of(turn, call), request.result_of(result));
        media.extract_if(.., |media| is_refused(media)).for_each(|media| text.extend(["\n", &media.left_out()]));
        // As text, since Gemini refuses a result that has a `$ref` key anywhere in it.
        let key = if result.envelope.is_success() { "output" } else { "error" };
        let mut response = json!({"id": id, "name": name_of(call), "response": {key: text}});
        if request.profile.attachments_in_results {
            set_given(&mut response, [("parts", media.iter().map(inline).collect())]);
        } else {
            following.extend(Content::after_result(&id, media).iter().filter_map(part));
        }
        responses.push(json!({"functionResponse": response}));
    }
    [responses, following]
}
