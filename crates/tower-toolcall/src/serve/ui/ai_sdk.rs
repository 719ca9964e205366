//! The UI message stream of Vercel's AI SDK, which `useChat` reads. A stream is one assistant message.

use std::{
    collections::{HashMap, HashSet},
    mem::replace,
};

use http::{HeaderMap, HeaderValue};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    input::{Choice, Input, List, Repeat, parse, upload_in_url},
    protocol::{Change, Held, Out, Protocol, Scene, Stage, Writer, failure_text},
    transcript::{CallState, Phase, Piece, ShownCall, Step, Transcript, question},
};
use crate::{
    Error,
    message::{Attachment, UserMessage},
};

pub(super) struct AiSdk;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    id: String,
    #[serde(borrow)]
    messages: List<Message<'a>>,
    trigger: Option<String>,
    /// The message that is edited, or the assistant's that is continued.
    message_id: Option<String>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(default)]
    id: String,
    role: String,
    #[serde(borrow)]
    parts: Option<&'a RawValue>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
}

impl Message<'_> {
    fn parts(&self) -> Result<Vec<Part>, Error> {
        Ok(parse::<List<Part>>(self.parts.map_or("[]", RawValue::get))?.0)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    r#type: String,
    text: Option<String>,
    url: Option<String>,
    media_type: Option<String>,
    filename: Option<String>,
    tool_call_id: Option<String>,
    state: Option<String>,
    approval: Option<Approval>,
}

#[derive(Deserialize)]
struct Approval {
    id: String,
    approved: Option<bool>,
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Metadata {
    steps: usize,
}

#[derive(Default)]
struct Chunks {
    /// What the page says that it has of the message that it continues. It decides only what is sent again.
    held_steps: usize,
    /// For each call that it has, whether it has the result.
    held_calls: HashMap<String, bool>,
    /// The tickets of the questions that it shows, and that its user has yet to answer.
    open_questions: HashSet<String>,
    /// The calls that the page shows as answered, and of which this stream has said nothing yet.
    answered: HashSet<String>,
    is_in_step: bool,
    late: LateParts,
}

/// The parts that earlier steps' calls have added to the page's current step. A reset of the step removes them too.
#[derive(Default)]
struct LateParts {
    /// The calls that the page first heard of in this step.
    calls: HashSet<String>,
    /// The chunks that bring the parts back.
    chunks: Out,
}

impl Protocol for AiSdk {
    fn read(&self, body: &str) -> Result<(Input, Box<dyn Writer>), Error> {
        let Request { id, messages: List(messages), trigger, message_id } = parse(body)?;
        let named = message_id.filter(|_| trigger.as_deref() != Some("regenerate-message"));
        let named = messages.iter().rfind(|message| named.as_ref() == Some(&message.id));
        let repeat = if named.is_some() { Repeat::Edit } else { Repeat::Retry };
        let mut input = Input { conversation: id, message: None, repeat, choices: Vec::new(), continues: None };
        let mut chunks = Chunks::default();
        match named.or(messages.last()) {
            Some(message) if message.role == "user" => {
                input.message = Some((message.id.clone(), content_of(message)));
            }
            Some(message) if message.role == "assistant" => {
                let metadata = message.metadata.and_then(|metadata| parse::<Metadata>(metadata.get()).ok());
                (input.continues, chunks.held_steps) = (Some(message.id.clone()), metadata.map_or(0, |it| it.steps));
                for part in message.parts()? {
                    let state = part.state.unwrap_or_default();
                    chunks.held_calls.extend(part.tool_call_id.clone().map(|id| (id, state.starts_with("output-"))));
                    match (&*state, part.approval) {
                        ("approval-requested", Some(approval)) => drop(chunks.open_questions.insert(approval.id)),
                        ("approval-responded", Some(Approval { id, approved: Some(is_approved), reason })) => {
                            chunks.answered.extend(part.tool_call_id);
                            input.choices.push(Choice { ticket: id, is_approved, reason });
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        Ok((input, Box::new(chunks)))
    }

    fn follower(&self, _: &str) -> Box<dyn Writer> {
        Box::new(Chunks::default())
    }

    fn history(&self, transcript: &Transcript) -> Vec<Value> {
        let mut messages = Vec::new();
        for (place, exchange) in transcript.exchanges.iter().enumerate() {
            if !exchange.message.is_empty() {
                let parts = exchange.message.iter().map(|piece| match piece {
                    Piece::Text(text) => json!({"type": "text", "text": text}),
                    Piece::File(file) => file_part(file),
                });
                messages.push(json!({"id": exchange.id, "role": "user", "parts": Vec::from_iter(parts)}));
            }
            let phase = transcript.phase(place);
            if !(exchange.steps.is_empty() && matches!(phase, Phase::Done | Phase::Superseded)) {
                let metadata = metadata(&transcript.status(place, &phase), exchange.steps.len());
                let parts = Vec::from_iter(exchange.steps.iter().flat_map(|step| parts_of(step, transcript)));
                messages.push(
                    json!({"id": exchange.reply_id(), "role": "assistant", "metadata": metadata, "parts": parts}),
                );
            }
        }
        messages
    }
}

fn content_of(message: &Message<'_>) -> Result<UserMessage, Error> {
    message.parts()?.into_iter().try_fold(UserMessage::default(), |message, part| {
        Ok(match part.r#type.as_str() {
            "text" => message.with_text(part.text.unwrap_or_default()),
            "file" => {
                let url = part.url.unwrap_or_default();
                message.with_attachment(upload_in_url(&url, part.media_type.as_deref(), part.filename.as_deref())?)
            }
            // A page's own data is not for the model.
            _ => message,
        })
    })
}

fn parts_of(step: &Step, transcript: &Transcript) -> Vec<Value> {
    let mut parts = vec![json!({"type": "step-start"})];
    parts.extend((!step.text.is_empty()).then(|| json!({"type": "text", "text": step.text, "state": "done"})));
    parts.extend(transcript.calls_of(step).map(tool_part));
    parts.extend(transcript.calls_of(step).flat_map(|call| &call.files).map(file_part));
    parts
}

fn tool_part(call: &ShownCall) -> Value {
    let mut part = json!({
        "type": format!("tool-{}", call.name), "toolCallId": call.id, "input": call.input(), "providerExecuted": true,
    });
    let (state, more) = match &call.state {
        CallState::Open | CallState::Waiting => ("input-available", None),
        CallState::Asking(waiting) => {
            ("approval-requested", Some(("approval", json!({"id": waiting.ticket, "descriptor": question(waiting)}))))
        }
        CallState::Ended(envelope, _) if call.is_denied(envelope) => {
            ("output-denied", Some(("approval", json!({"id": call.id, "approved": false}))))
        }
        CallState::Ended(envelope, _) => match call.error_text(envelope) {
            Some(text) => ("output-error", Some(("errorText", text.into()))),
            None => ("output-available", Some(("output", call.output(envelope)))),
        },
    };
    part["state"] = state.into();
    if let Some((key, value)) = more {
        part[key] = value;
    }
    part
}

/// A chunk has the same form.
fn file_part(file: &Attachment) -> Value {
    let mut part = json!({"type": "file", "mediaType": file.media_type(), "url": file.to_data_url()});
    if let Some(name) = file.name() {
        part["filename"] = name.into();
    }
    part
}

/// A page sends `steps` back with a decision, so that the stream can go on where its message ends.
fn metadata(status: &Value, steps: usize) -> Value {
    let mut metadata = status.clone();
    metadata["steps"] = steps.into();
    metadata
}

impl Writer for Chunks {
    fn add_headers(&self, headers: &mut HeaderMap) {
        headers.insert("x-vercel-ai-ui-message-stream", HeaderValue::from_static("v1"));
    }

    fn begin(&mut self, reply: Scene<'_>, _: bool, out: &mut Out) -> Held {
        out.send(json!({"type": "start", "messageId": reply.exchange().reply_id()}));
        let calls = reply.calls().filter_map(|call| {
            let has_result = *self.held_calls.get(&call.id)? && matches!(call.state, CallState::Ended(..));
            // To ask again would undo an answer that the user has given since this request was sent.
            let has_question = call.asking().is_some_and(|it| self.open_questions.contains(&it.ticket.to_string()));
            Some((call.id.clone(), (has_result || has_question).then(|| Stage::of(call))))
        });
        Held { steps: self.held_steps.min(reply.exchange().steps.len()), calls: calls.collect() }
    }

    fn write(&mut self, reply: Scene<'_>, change: Change<'_>, out: &mut Out) {
        let id = |step| reply.exchange().step_id(step);
        match change {
            Change::StepStarted => {
                self.finish_step(true, out);
                self.late = LateParts::default();
                out.send(json!({"type": "start-step"}));
            }
            Change::TextStarted(step) => out.send(json!({"type": "text-start", "id": id(step)})),
            Change::Text(step, text) => out.send(json!({"type": "text-delta", "id": id(step), "delta": text})),
            Change::TextEnded(step) => out.send(json!({"type": "text-end", "id": id(step)})),
            Change::TextDiscarded(_) => {
                out.send(json!({"type": "reset-step"}));
                out.0.push_str(&self.late.chunks.0);
            }
            Change::Call { call, is_new, is_current, .. } => {
                if is_current || Stage::of(call) != Stage::Open {
                    self.answered.remove(&call.id);
                }
                write_call(call, is_new, is_current, out);
                write_files(call, out);
                if !is_current {
                    self.late.add(call, is_new);
                }
            }
            Change::Progress(data) => out.send(json!({"type": "data-progress", "data": data, "transient": true})),
            Change::Status(status, steps) => {
                out.send(json!({"type": "message-metadata", "messageMetadata": metadata(status, steps)}));
            }
            // After any other ending, a page that sends its answers by itself would send these for ever.
            Change::Finished(phase) if !self.answered.is_empty() => {
                let code = if *phase == Phase::Waiting { "WAITING" } else { "SUPERSEDED" };
                self.write_failure(code, out);
            }
            Change::Finished(phase) => {
                let reason = match phase {
                    Phase::Done => "stop",
                    Phase::Waiting => "tool-calls",
                    _ => "other",
                };
                self.end(json!({"type": "finish", "finishReason": reason}), out);
            }
            Change::Failed(code) => self.write_failure(code, out),
        }
    }

    fn write_failure(&mut self, code: &str, out: &mut Out) {
        self.end(json!({"type": "error", "errorText": failure_text(code)}), out);
    }
}

impl Chunks {
    fn finish_step(&mut self, starts_another: bool, out: &mut Out) {
        if replace(&mut self.is_in_step, starts_another) {
            out.send(json!({"type": "finish-step"}));
        }
    }

    fn end(&mut self, last: Value, out: &mut Out) {
        self.finish_step(false, out);
        out.send(last);
        out.send("[DONE]");
    }
}

impl LateParts {
    fn add(&mut self, call: &ShownCall, is_new: bool) {
        self.calls.extend(is_new.then(|| call.id.clone()));
        // Another call's part outlives a reset, and to ask about it again would undo an answer that was given meanwhile.
        if self.calls.contains(&call.id) {
            write_call(call, is_new, false, &mut self.chunks);
        }
        write_files(call, &mut self.chunks);
    }
}

fn write_files(call: &ShownCall, out: &mut Out) {
    call.files.iter().for_each(|file| out.send(file_part(file)));
}

fn write_call(call: &ShownCall, is_new: bool, is_current: bool, out: &mut Out) {
    let id = &call.id;
    // The client looks for the call only in its current step, and would otherwise add it a second time.
    if is_new || is_current {
        // Unless it is told that the call is executed elsewhere, the client offers it to the page to run.
        out.send(json!({
            "type": "tool-input-available", "toolCallId": id, "toolName": call.name, "input": call.input(),
            "providerExecuted": true,
        }));
    }
    match &call.state {
        CallState::Open | CallState::Waiting => {}
        CallState::Asking(waiting) => out.send(json!({
            "type": "tool-approval-request", "toolCallId": id, "approvalId": waiting.ticket,
            "approvalDescriptor": question(waiting),
        })),
        CallState::Ended(envelope, _) if call.is_denied(envelope) => {
            // A page may count on a denied part having an approval.
            if is_new {
                out.send(json!({"type": "tool-approval-request", "toolCallId": id, "approvalId": id}));
            }
            out.send(json!({"type": "tool-output-denied", "toolCallId": id}));
        }
        CallState::Ended(envelope, _) => out.send(match call.error_text(envelope) {
            Some(text) => json!({"type": "tool-output-error", "toolCallId": id, "errorText": text}),
            None => json!({"type": "tool-output-available", "toolCallId": id, "output": call.output(envelope)}),
        }),
    }
}
