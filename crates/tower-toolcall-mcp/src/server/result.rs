//! An outcome as an MCP result. Clients show a model the text or the structured content, so each is whole.

use jsonschema::Validator;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rmcp::model::{CallToolResult, ContentBlock, MetaObject, ResourceContents};
use serde::Deserialize;
use serde_json::{Value, json};
use tower_toolcall::{CallContext, Envelope, Error, Reply, Source, message::Attachment};

use crate::{ENVELOPE, NOTHING_WRITTEN, content};

/// The key that marks structured content as stale or a fallback.
pub(super) const DEGRADED: &str = "$degraded";

/// The key that marks structured content as the result of an earlier call.
const EARLIER: &str = "$earlier";

const NOT_IN_A_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub(super) fn failure(error: Error, call: &CallContext) -> CallToolResult {
    #[cfg(feature = "client")]
    if error.kind() == tower_toolcall::ErrorKind::UpstreamError
        && crate::ToolError::find(&error).is_some_and(|answer| answer.is_passed_on)
    {
        return CallToolResult::error(vec![ContentBlock::text(error.message())]);
    }
    let wrote_nothing = call.may_retry(&error) && !call.write_state().may_have_written();
    let mut result = enveloped(&Err(error).into());
    if wrote_nothing {
        result.meta.get_or_insert_default().0.insert(NOTHING_WRITTEN.into(), true.into());
    }
    result
}

/// `schema` is the `outputSchema` that was listed.
pub(super) fn success(reply: Reply, schema: Option<&Validator>) -> CallToolResult {
    let is_earlier = reply.is_earlier();
    let mut result = of_reply(reply, schema);
    if is_earlier {
        result.content.push(ContentBlock::text(Reply::EARLIER));
        // Where the schema has no room for the note, the data stays as it is: an error would invite another write.
        if let Some(Value::Object(data)) = &result.structured_content {
            let noted =
                Value::Object(data.clone().into_iter().chain([(EARLIER.into(), Reply::EARLIER.into())]).collect());
            if schema.is_none_or(|schema| schema.is_valid(&noted)) {
                result.structured_content = Some(noted);
            }
        }
    }
    result
}

fn of_reply(reply: Reply, schema: Option<&Validator>) -> CallToolResult {
    let source = reply.source();
    let attached: Vec<_> = reply.attachments().iter().map(block).collect();
    let mut data = reply.into_data();
    let blocks = take_blocks(&mut data);
    let envelope = |data| Envelope::from(Ok(Reply::new(data).served_from(source)));

    let structured = schema.map(|schema| Some(marked(data.clone(), source)).filter(|data| schema.is_valid(data)));
    let mut result = match structured {
        // A client throws away a success that does not fit, and shows its model an error's text.
        Some(None) => {
            let mut result = enveloped(&envelope(data));
            result.content.push(ContentBlock::text("This is the call's result. It does not fit the output schema."));
            result.is_error = Some(true);
            result
        }
        _ if source != Source::Live => with_structure(enveloped(&envelope(data)), structured.flatten()),
        None if blocks.is_some() && data == json!({}) => CallToolResult::success(Vec::new()),
        None if !attached.is_empty() && data.is_null() => CallToolResult::success(Vec::new()),
        _ if blocks.iter().flatten().filter_map(ContentBlock::as_text).any(|it| content::repeats(&it.text, &data)) => {
            with_structure(CallToolResult::success(Vec::new()), Some(data))
        }
        _ => match data {
            Value::String(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            data => with_structure(CallToolResult::success(vec![ContentBlock::text(data.to_string())]), Some(data)),
        },
    };
    result.content.extend(blocks.into_iter().flatten().chain(attached));
    result
}

fn block(attachment: &Attachment) -> ContentBlock {
    let (data, media_type) = (attachment.to_base64(), attachment.media_type());
    match media_type.split('/').next() {
        Some("image") => ContentBlock::image(data, media_type),
        Some("audio") => ContentBlock::audio(data, media_type),
        _ => {
            let name = utf8_percent_encode(attachment.name().unwrap_or("file"), NOT_IN_A_NAME);
            ContentBlock::resource(
                ResourceContents::blob(data, format!("attachment:///{name}")).with_mime_type(media_type),
            )
        }
    }
}

fn enveloped(envelope: &Envelope) -> CallToolResult {
    let mut result = CallToolResult::success(vec![ContentBlock::text(envelope.to_string())]);
    result.is_error = Some(!envelope.is_success());
    result.meta = Some(MetaObject([(ENVELOPE.to_owned(), true.into())].into_iter().collect()));
    result
}

fn with_structure(mut result: CallToolResult, structured: Option<Value>) -> CallToolResult {
    result.structured_content = structured;
    result
}

fn marked(mut data: Value, source: Source) -> Value {
    let mark = match source {
        Source::Live => return data,
        Source::Stale { age } => json!({"source": "stale", "ageSeconds": age.as_secs()}),
        _ => json!({"source": "fallback"}),
    };
    if let Value::Object(members) = &mut data {
        members.insert(DEGRADED.into(), mark);
    }
    data
}

fn take_blocks(data: &mut Value) -> Option<Vec<ContentBlock>> {
    let blocks = Vec::deserialize(data.get(content::KEY)?).ok()?;
    data.as_object_mut()?.retain(|key, _| key != content::KEY);
    Some(blocks)
}
