//! An MCP result as a reply or an error. Blocks stay JSON, so one of a kind that is not known here is kept.

use serde_json::{Value, json};
use tower_toolcall::{Envelope, Error, ErrorKind, Reply};

use super::{effects::Effects, failure};
use crate::{ENVELOPE, NOTHING_WRITTEN, content};

/// The source of an error that the tool itself reported, in a result with `isError`. An error of the connection or the
/// protocol does not have it. Nor does an error from this crate's own server whose code the client
/// [believes](crate::Client::trust_annotations).
///
/// ```
/// use tower_toolcall_mcp::ToolError;
///
/// fn was_answered(error: &tower_toolcall::Error) -> bool {
///     ToolError::find(error).is_some()
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolError {
    /// What the tool said.
    pub text: String,
    pub(crate) is_passed_on: bool,
}

impl ToolError {
    /// Returns the tool's own error, if it is among the sources of `error`.
    pub fn find(error: &Error) -> Option<&Self> {
        let first: &(dyn std::error::Error + 'static) = error;
        std::iter::successors(Some(first), |error| error.source()).find_map(|error| error.downcast_ref())
    }
}

impl std::fmt::Display for ToolError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the MCP tool reported a failure")
    }
}

impl std::error::Error for ToolError {}

/// `redact` is for the text of an error.
pub(super) fn read(mut result: Value, effects: &Effects, redact: impl Fn(Error) -> Error) -> Result<Reply, Error> {
    let (is_trusted, mut is_passed_on) = (effects.is_trusted, effects.passes_on_errors);
    if !result.is_object() || !matches!(result["content"], Value::Null | Value::Array(_)) {
        return Err(failure::unreadable("it is not the result of a tool"));
    }
    if result["resultType"].as_str().is_some_and(|kind| kind != "complete") || result["task"].is_object() {
        let message = "The tool asked for more input or started a task, and neither is supported.";
        return Err(Error::new(ErrorKind::UpstreamError, message));
    }
    let structured = Some(result["structuredContent"].take()).filter(|data| !data.is_null());
    let (blocks, is_error) = (result["content"].as_array().map_or(&[][..], Vec::as_slice), is_error(&result));
    match envelope(&result).map(Envelope::into_result) {
        Some(Ok(reply)) => {
            let blocks = blocks.iter().skip(if is_error { 2 } else { 1 });
            return Ok(reply.map(|data| beside(data, blocks.collect())));
        }
        Some(Err(error)) if is_trusted && result["_meta"][NOTHING_WRITTEN] == true => {
            return Err(redact(error).nothing_written());
        }
        Some(Err(error)) if is_trusted => return Err(redact(error)),
        // It takes no trust to believe that a write may have happened.
        Some(Err(error)) => is_passed_on &= !error.is_open_ended() && error.kind() != ErrorKind::ResultLost,
        None => {}
    }
    if is_error {
        let error = redact(failure(blocks, structured));
        let text = error.message().to_owned();
        let error = error.with_source(ToolError { text, is_passed_on });
        return Err(if is_passed_on { error.refused() } else { error });
    }
    let data = match (structured, blocks) {
        (Some(data @ Value::Object(_)), blocks) if effects.keeps_blocks => beside(data, blocks.iter().collect()),
        (None, blocks @ [_, _, ..]) if effects.keeps_blocks => json!({content::KEY: blocks}),
        (Some(data), blocks) => {
            let others =
                blocks.iter().filter(|block| !text(block).is_some_and(|text| content::repeats(text, &data))).collect();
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

/// A failure must not pass for a success because its server spells the flag loosely.
fn is_error(result: &Value) -> bool {
    let is_set = |flag: &Value| match flag {
        Value::String(text) => text.eq_ignore_ascii_case("true"),
        flag => *flag == true || *flag == 1,
    };
    is_set(&result["isError"]) || is_set(&result["is_error"])
}

fn envelope(result: &Value) -> Option<Envelope> {
    result["_meta"].get(ENVELOPE)?;
    serde_json::from_str(text(&result["content"][0])?).ok()
}

/// The text is written for the model. Nothing says how far the tool got, so this is no refusal.
fn failure(blocks: &[Value], structured: Option<Value>) -> Error {
    let mut texts: Vec<_> = blocks.iter().filter_map(text).map(str::to_owned).collect();
    if texts.is_empty() {
        texts.push(structured.map_or_else(|| "The tool failed, and did not say why.".into(), |data| data.to_string()));
    }
    Error::new(ErrorKind::UpstreamError, texts.join("\n"))
}

fn text(block: &Value) -> Option<&str> {
    block["text"].as_str().filter(|_| block["type"] == "text")
}

fn beside(data: Value, blocks: Vec<&Value>) -> Value {
    if blocks.is_empty() {
        return data;
    }
    let mut data = if data.is_object() && data.get(content::KEY).is_none() { data } else { json!({"data": data}) };
    data[content::KEY] = json!(blocks);
    data
}
