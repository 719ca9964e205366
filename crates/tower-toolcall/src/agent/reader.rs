//! The function with which a model reads a result that was cut or dropped. It reads the conversation, and runs nothing.

use std::{future::ready, sync::Arc};

use serde_json::{Value, json};

use crate::{
    Call, Definition, Effect, Envelope, Error, Reply, Tool,
    conversation::{Conversation, Entry, Journal},
    message::Attachment,
    plan::{ReaderName, ToolResult, part_of},
    util::text::{quoted, start_in_json, text_of},
};

/// A page has this much text however low the limit on results is, so that reading always moves on.
const LEAST_TEXT_BYTES: usize = 64;

/// With a place after it, the pointer to one of a result's text files.
const FILES: &str = "$attachments/";

/// What it gives is at most `max_bytes`, and so is not cut in its turn.
pub(super) fn reader(name: ReaderName, journal: Arc<Journal>, max_bytes: usize) -> Tool {
    let description = "Reads an earlier result that was cut or left out, without calling its function again.";
    let parameters = json!({"type": "object", "required": ["ref"], "properties": {
        "ref": {"type": "string", "description": "The ref that the result names."},
        "pointer": {"type": "string", "description": "A JSON Pointer to one part of its data, such as /items/3."},
        "offset": {"type": "integer", "minimum": 0, "description": "The byte at which the page begins."},
    }});
    let service = tower::service_fn(move |call: Call| {
        let (arguments, context) = call.into_parts();
        let (given, conversation) = (arguments.into_value(), journal.read(|state| state.conversation().clone()));
        let text = |name: &str| given[name].as_str().unwrap_or_default();
        let offset = usize::try_from(given["offset"].as_u64().unwrap_or(0)).unwrap_or(usize::MAX);
        ready(find(&conversation, text("ref").trim()).and_then(|found| {
            if found.envelope.is_untrusted() {
                context.declare_untrusted();
            }
            read(found, text("pointer"), offset, max_bytes)
        }))
    });
    Tool::new(Definition::new(name.to_string(), description, parameters).with_effect(Effect::ReadOnly), service)
}

fn find<'c>(conversation: &'c Conversation, reference: &str) -> Result<&'c ToolResult, Error> {
    let mut results = conversation.iter().rev().filter_map(Entry::own_result).filter(|result| !result.is_hidden());
    results.find(|result| result.has_reference(reference)).ok_or_else(|| {
        let reference = quoted(reference);
        Error::not_found(format!("No result of this conversation has the ref {reference}. Copy it from the result."))
    })
}

/// Gives the part as it is if it fits, and else a page of its text.
fn read(result: &ToolResult, pointer: &str, offset: usize, max_bytes: usize) -> Result<Reply, Error> {
    let (content, original) = (result.envelope.content(), result.envelope.result().ok());
    let file = file_at(result, pointer);
    let part = file.as_ref().map_or_else(|| part_at(&content, pointer), Ok)?;
    let is_from_the_start = offset == 0 && std::ptr::eq(part, &*content);
    let long_files = long_files(result, max_bytes).filter(|_| is_from_the_start);
    let reply = |data| {
        let mut attachments = if is_from_the_start { result.attachments() } else { Vec::new() };
        attachments.retain(|attachment| long_files.is_none() || attachment.as_text().is_none());
        Reply::new(data).served_from(original.map(Reply::source).unwrap_or_default()).with_attachments(attachments)
    };
    let size = |reply: &Reply| Envelope::from(Ok(reply.clone())).to_string().len();
    let text = text_of(part);
    if offset == 0 && text.len() <= max_bytes && long_files.is_none() {
        let whole = original.filter(|_| is_from_the_start).cloned().unwrap_or_else(|| reply(part.clone()));
        if size(&whole) <= max_bytes {
            return Ok(whole);
        }
    }
    let total = text.len();
    if offset > total {
        return Err(Error::rejected(format!("The offset is past the end: there are {total} bytes.")));
    }
    let page = |text: &str, next: Option<usize>| {
        let mut page = json!({"text": text, "nextOffset": next, "totalBytes": total});
        long_files.iter().for_each(|files| page["files"] = files.clone());
        reply(page)
    };
    let room = max_bytes.saturating_sub(size(&page("", Some(usize::MAX)))).max(LEAST_TEXT_BYTES);
    let start = text.floor_char_boundary(offset);
    let shown = start_in_json(&text[start..], room);
    Ok(page(shown, Some(start + shown.len()).filter(|next| *next < total)))
}

/// The pointers to a result's text files, if those are too long to give whole: they would only be dropped again.
fn long_files(result: &ToolResult, max_bytes: usize) -> Option<Value> {
    const MOST_LISTED: usize = 20;
    let all = result.envelope.attachments();
    let files = || all.iter().enumerate().filter(|(_, attachment)| attachment.as_text().is_some());
    let listed =
        |(place, file): (usize, &Attachment)| json!({"file": file.to_string(), "pointer": format!("/{FILES}{place}")});
    let bytes: usize = files().map(|(_, file)| file.bytes().len()).sum();
    (bytes > max_bytes).then(|| files().take(MOST_LISTED).map(listed).collect())
}

fn file_at(result: &ToolResult, pointer: &str) -> Option<Value> {
    let place: usize = pointer.trim_start_matches(['#', '/']).strip_prefix(FILES)?.parse().ok()?;
    result.envelope.attachments().get(place)?.as_text().map(Value::from)
}

/// Models leave out the first slash, write a lone one for the whole, and begin at the envelope's `data`.
fn part_at<'v>(data: &'v Value, pointer: &str) -> Result<&'v Value, Error> {
    let path = pointer.trim_start_matches(['#', '/']);
    let at = |path: &str| if path.is_empty() { Ok(data) } else { part_of(data, &format!("/{path}")) };
    let in_envelope = path.strip_prefix("data/").or((path == "data").then_some(""));
    at(in_envelope.filter(|_| data.get("data").is_none()).unwrap_or(path))
        .map_err(|instead| Error::not_found(format!("The result {instead}.")))
}
