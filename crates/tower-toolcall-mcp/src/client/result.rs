//! An MCP result as a reply or an error.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};
use tower_toolcall::{Envelope, Error, ErrorKind, Reply};

use crate::{ENVELOPE, NOTHING_WRITTEN, content};

pub(super) fn read(result: CallToolResult, is_trusted: bool) -> Result<Reply, Error> {
    match envelope(&result).map(Envelope::into_result) {
        Some(Ok(reply)) => {
            let blocks = result.content.iter().skip(if result.is_error == Some(true) { 2 } else { 1 });
            return Ok(reply.map(|data| beside(data, blocks.collect())));
        }
        Some(Err(error)) if is_trusted && wrote_nothing(&result) => return Err(error.nothing_written()),
        Some(Err(error)) if is_trusted => return Err(error),
        _ => {}
    }
    if result.is_error == Some(true) {
        return Err(failure(&result));
    }
    let data = match (result.structured_content, result.content.as_slice()) {
        (Some(data), blocks) => {
            let others = blocks.iter().filter(|block| !text(block).is_some_and(|text| repeats(text, &data))).collect();
            beside(data, others)
        }
        (None, []) => Value::Null,
        (None, blocks) => match blocks.iter().map(text).collect::<Option<Vec<_>>>() {
            Some(texts) => texts.join("\n").into(),
            None => json!({content::KEY: blocks}),
        },
    };
    Ok(Reply::new(data))
}

fn envelope(result: &CallToolResult) -> Option<Envelope> {
    result.meta.as_ref()?.0.get(ENVELOPE)?;
    serde_json::from_str(text(result.content.first()?)?).ok()
}

fn wrote_nothing(result: &CallToolResult) -> bool {
    result.meta.as_ref().and_then(|meta| meta.0.get(NOTHING_WRITTEN)).is_some_and(|mark| mark == true)
}

/// The text is written for the model. Nothing says how far the tool got, so this is no refusal.
fn failure(result: &CallToolResult) -> Error {
    let mut texts: Vec<_> = result.content.iter().filter_map(text).map(str::to_owned).collect();
    if texts.is_empty() {
        let structured = result.structured_content.as_ref().map(Value::to_string);
        texts.push(structured.unwrap_or_else(|| "The tool failed, and did not say why.".into()));
    }
    Error::new(ErrorKind::UpstreamError, texts.join("\n"))
}

fn text(block: &ContentBlock) -> Option<&str> {
    block.as_text().map(|block| block.text.as_str())
}

/// Whether a text block is only the structured content again, or a value that a server wrapped to make that.
fn repeats(text: &str, data: &Value) -> bool {
    let parsed = serde_json::from_str::<Value>(text).ok();
    let is_same = |value: &Value| value == text || parsed.as_ref() == Some(value);
    let wrapped = data.as_object().filter(|members| members.len() == 1).and_then(|members| members.values().next());
    is_same(data) || wrapped.is_some_and(|value| is_same(value) || value.as_array().into_iter().flatten().any(is_same))
}

fn beside(data: Value, blocks: Vec<&ContentBlock>) -> Value {
    if blocks.is_empty() {
        return data;
    }
    let mut data = if data.is_object() && data.get(content::KEY).is_none() { data } else { json!({"data": data}) };
    data[content::KEY] = json!(blocks);
    data
}
