//! AG-UI 1.0. A stream opens with a snapshot of the stored messages, which replaces the client's own.

use std::{collections::HashSet, fmt::Write};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    input::{Choice, Input, List, Repeat, malformed, parse, upload, upload_in_url},
    protocol::{Change, Held, Out, Protocol, Scene, Stage, Writer, failure_text},
    transcript::{CallState, Phase, Piece, ShownCall, Transcript, question},
};
use crate::{
    Error,
    message::{Attachment, UserMessage},
    util::random_id,
};

/// The client fails on an event of over 10 MiB.
const MAX_SNAPSHOT_BYTES: usize = 9 << 20;

pub(super) struct AgUi;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    thread_id: String,
    run_id: String,
    #[serde(borrow)]
    messages: List<Message<'a>>,
    #[serde(borrow)]
    resume: Option<List<Resume<'a>>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(default)]
    id: String,
    role: String,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Part<'a> {
    r#type: String,
    text: Option<String>,
    source: Option<Source>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    r#type: String,
    value: String,
    mime_type: Option<String>,
}

#[derive(Deserialize)]
struct Named {
    filename: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resume<'a> {
    interrupt_id: String,
    status: String,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

/// A client that sent edited arguments must not have the original ones approved.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Payload {
    approved: bool,
    reason: Option<String>,
}

struct Events {
    thread: String,
    run: String,
    /// The ids of the client's messages, in its order.
    held: Vec<String>,
    /// The request began the exchange.
    is_new: bool,
    status: Value,
}

impl Protocol for AgUi {
    fn read(&self, body: &str) -> Result<(Input, Box<dyn Writer>), Error> {
        let Request { thread_id, run_id, messages: List(messages), resume } = parse(body)?;
        let is_instruction = |message: &&Message<'_>| matches!(&*message.role, "system" | "developer");
        let message = messages.iter().rfind(|message| !is_instruction(message)).filter(|last| last.role == "user");
        let message = message.map(|message| (message.id.clone(), content_of(message)));
        // A client has to cancel its interrupts before it can send a message. That decides nothing.
        let choices =
            resume.into_iter().flat_map(|list| list.0).filter(|entry| entry.status == "resolved").map(|entry| {
                let Payload { approved, reason } = parse(entry.payload.map_or("null", RawValue::get))?;
                Ok(Choice { ticket: entry.interrupt_id, is_approved: approved, reason })
            });
        let choices = choices.collect::<Result<_, Error>>()?;
        let input =
            Input { conversation: thread_id.clone(), message, repeat: Repeat::Reload, choices, continues: None };
        let held = messages.into_iter().map(|message| message.id).collect();
        Ok((input, Box::new(Events::new(thread_id, run_id, held))))
    }

    fn follower(&self, conversation: &str) -> Box<dyn Writer> {
        Box::new(Events::new(conversation.into(), random_id(), Vec::new()))
    }

    fn history(&self, transcript: &Transcript) -> Vec<Value> {
        messages(transcript, |_, _| true)
    }
}

fn content_of(message: &Message<'_>) -> Result<UserMessage, Error> {
    let content = message.content.map_or("null", RawValue::get);
    if content.starts_with('"') {
        return parse::<String>(content).map(UserMessage::new);
    }
    parse::<List<Part<'_>>>(content)?.0.into_iter().try_fold(UserMessage::default(), |message, part| {
        let named = part.metadata.and_then(|metadata| parse::<Named>(metadata.get()).ok());
        let name = named.as_ref().map(|named| named.filename.as_str());
        Ok(match part.source {
            _ if part.r#type == "text" => message.with_text(part.text.unwrap_or_default()),
            Some(source) if source.r#type == "data" => {
                message.with_attachment(upload(&source.mime_type.unwrap_or_default(), &source.value, name)?)
            }
            Some(source) => message.with_attachment(upload_in_url(&source.value, source.mime_type.as_deref(), name)?),
            None => return Err(malformed("A part of the message has neither text nor a source.")),
        })
    })
}

/// The messages for the steps that `keep` picks, by the places of their exchange and their own.
fn messages(transcript: &Transcript, keep: impl Fn(usize, usize) -> bool) -> Vec<Value> {
    let mut messages = Vec::new();
    for (place, exchange) in transcript.exchanges.iter().enumerate() {
        let content = match &exchange.message[..] {
            [] => None,
            [Piece::Text(text)] => Some(json!(text)),
            pieces => Some(Value::from_iter(pieces.iter().map(|piece| match piece {
                Piece::Text(text) => json!({"type": "text", "text": text}),
                Piece::File(file) => file_part(file),
            }))),
        };
        messages.extend(content.map(|content| json!({"id": exchange.id, "role": "user", "content": content})));
        for (number, step) in exchange.steps.iter().enumerate().filter(|(number, _)| keep(place, *number)) {
            let mut message = json!({"id": exchange.step_id(number), "role": "assistant"});
            if !step.text.is_empty() {
                message["content"] = json!(step.text);
            } else if step.calls.is_empty() {
                continue;
            }
            if !step.calls.is_empty() {
                message["toolCalls"] = Value::from_iter(transcript.calls_of(step).map(|call| {
                    let function = json!({"name": call.name, "arguments": call.input().to_string()});
                    json!({"id": call.id, "type": "function", "function": function})
                }));
            }
            messages.push(message);
            messages.extend(transcript.calls_of(step).filter_map(|call| {
                let (id, content) = result_of(call)?;
                Some(json!({"id": id, "role": "tool", "toolCallId": call.id, "content": content}))
            }));
        }
    }
    messages
}

/// The id and the content of the message that has the call's result.
fn result_of(call: &ShownCall) -> Option<(String, Value)> {
    let CallState::Ended(envelope, _) = &call.state else { return None };
    let text = call.output(envelope).to_string();
    let content = match &call.files[..] {
        [] => text.into(),
        files => [json!({"type": "text", "text": text})].into_iter().chain(files.iter().map(file_part)).collect(),
    };
    Some((format!("{}-result", call.id), content))
}

fn file_part(file: &Attachment) -> Value {
    let kind = file.media_type().split('/').next().filter(|kind| ["image", "audio", "video"].contains(kind));
    let source = json!({"type": "data", "value": file.to_base64(), "mimeType": file.media_type()});
    let mut part = json!({"type": kind.unwrap_or("document"), "source": source});
    if let Some(name) = file.name() {
        part["metadata"] = json!({"filename": name});
    }
    part
}

/// The newest messages that fit in a snapshot, with only the first `steps` of the reply.
fn messages_up_to(reply: Scene<'_>, steps: usize) -> Vec<Value> {
    let (all, mut bytes) = (messages(reply.transcript, |exchange, step| exchange != reply.place || step < steps), 0);
    let too_old = all.iter().rposition(|message| {
        bytes += message.to_string().len() + ",".len();
        bytes > MAX_SNAPSHOT_BYTES
    });
    let newest = all.into_iter().skip(too_old.map_or(0, |place| place + 1));
    // A result is of no use without its call.
    newest.skip_while(|message| message["role"] == "tool").collect()
}

fn snapshot(messages: &[Value]) -> Value {
    json!({"type": "MESSAGES_SNAPSHOT", "messages": messages})
}

/// Only a call that this user may decide is an interrupt, as a client sends nothing more until it has answered each.
fn interrupt(call: &ShownCall) -> Option<Value> {
    let waiting = call.asking()?;
    let schema = json!({
        "type": "object",
        "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
        "required": ["approved"],
        "additionalProperties": false,
    });
    let mut interrupt = json!({
        "id": waiting.ticket, "reason": "tool_call", "toolCallId": call.id, "message": waiting.call.reason,
        "responseSchema": schema, "metadata": question(waiting),
    });
    // A time after the year 9999 cannot be written.
    let mut expiry = String::new();
    if write!(expiry, "{}", humantime::format_rfc3339_seconds(waiting.expires_at)).is_ok() {
        interrupt["expiresAt"] = expiry.into();
    }
    Some(interrupt)
}

impl Events {
    fn new(thread: String, run: String, held: Vec<String>) -> Self {
        Self { thread, run, held, is_new: false, status: Value::Null }
    }

    fn of_run(&self, kind: &str) -> Value {
        json!({"type": kind, "threadId": self.thread, "runId": self.run})
    }

    /// Whether the client ends up with `messages` in order. It keeps those that it has in place, and appends the rest.
    fn keeps_order_of(&self, messages: &[Value]) -> bool {
        let ids = Vec::from_iter(messages.iter().filter_map(|message| message["id"].as_str()));
        let known = HashSet::<&str>::from_iter(ids.iter().copied());
        let kept = Vec::from_iter(self.held.iter().map(String::as_str).filter(|id| known.contains(id)));
        ids.starts_with(&kept)
    }
}

impl Writer for Events {
    fn write_nothing(&self, out: &mut Out) {
        for event in [self.of_run("RUN_STARTED"), snapshot(&[]), self.of_run("RUN_FINISHED")] {
            out.send(event);
        }
    }

    fn begin(&mut self, reply: Scene<'_>, is_new: bool, out: &mut Out) -> Held {
        self.is_new = is_new;
        let mut held = Held::default();
        if !is_new {
            held.steps = reply.exchange().steps.len();
            held.calls = reply.calls().map(|call| (call.id.clone(), Some(Stage::of(call)))).collect();
        }
        let messages = messages_up_to(reply, held.steps);
        out.send(self.of_run("RUN_STARTED"));
        if !self.keeps_order_of(&messages) {
            out.send(snapshot(&[]));
        }
        out.send(snapshot(&messages));
        held
    }

    fn write(&mut self, reply: Scene<'_>, change: Change<'_>, out: &mut Out) {
        let id = |step| reply.exchange().step_id(step);
        let text_end = |step| json!({"type": "TEXT_MESSAGE_END", "messageId": id(step)});
        match change {
            Change::StepStarted => {}
            Change::TextStarted(step) => {
                out.send(json!({"type": "TEXT_MESSAGE_START", "messageId": id(step), "role": "assistant"}));
            }
            Change::Text(step, text) => {
                out.send(json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": id(step), "delta": text}));
            }
            Change::TextEnded(step) => out.send(text_end(step)),
            Change::TextDiscarded(step) => {
                out.send(text_end(step));
                out.send(snapshot(&messages_up_to(reply, step)));
            }
            Change::Call { step, call, is_new, .. } => {
                // Sent again, the arguments replace those that the client has.
                if is_new || call.asking().is_some() {
                    out.send(json!({
                        "type": "TOOL_CALL_START", "toolCallId": call.id, "toolCallName": call.name,
                        "parentMessageId": id(step),
                    }));
                    out.send(
                        json!({"type": "TOOL_CALL_ARGS", "toolCallId": call.id, "delta": call.input().to_string()}),
                    );
                    out.send(json!({"type": "TOOL_CALL_END", "toolCallId": call.id}));
                }
                if let Some((message, content)) = result_of(call) {
                    out.send(json!({
                        "type": "TOOL_CALL_RESULT", "messageId": message, "toolCallId": call.id, "role": "tool",
                        "content": content,
                    }));
                }
            }
            Change::Progress(value) => out.send(json!({"type": "CUSTOM", "name": "progress", "value": value})),
            Change::Status(status, _) => {
                if *status != self.status {
                    self.status = status.clone();
                    out.send(json!({"type": "CUSTOM", "name": "status", "value": status}));
                }
            }
            Change::Finished(phase) => {
                let interrupts = Vec::from_iter(reply.calls().filter_map(interrupt));
                let mut finished = self.of_run("RUN_FINISHED");
                finished["outcome"] = match phase {
                    _ if !interrupts.is_empty() => json!({"type": "interrupt", "interrupts": interrupts}),
                    Phase::Cancelled | Phase::Superseded => json!({"type": "cancelled"}),
                    _ => json!({"type": "success"}),
                };
                out.send(finished);
            }
            // An error has no room for interrupts, so only the stream that answers the message ends in one.
            Change::Failed(code)
                if !self.is_new && reply.calls().any(|call| call.asking().is_some()) && self.status["code"] == code =>
            {
                self.write(reply, Change::Finished(&Phase::Waiting), out);
            }
            Change::Failed(code) => self.write_failure(code, out),
        }
    }

    fn write_failure(&mut self, code: &str, out: &mut Out) {
        out.send(json!({"type": "RUN_ERROR", "message": failure_text(code), "code": code}));
    }
}
