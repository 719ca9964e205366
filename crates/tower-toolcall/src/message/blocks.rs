//! Binary data that a result holds as MCP's content blocks, under the key `$content`.
//!
//! Programs and MCP clients get those blocks as they are. A model gets their data as attachments.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use foldhash::HashSet;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::Attachment;

pub(crate) const KEY: &str = "$content";
const ATTACHED: &str = "(attached)";

/// Shorter text may equal a block's base64 by chance.
const MIN_COPY_LEN: usize = 32;

/// `data` without the base64 of its blocks, and that as attachments.
pub(crate) fn take_binary_blocks(data: &Value) -> (Cow<'_, Value>, Vec<Attachment>) {
    if !data[KEY].is_array() {
        return (Cow::Borrowed(data), Vec::new());
    }
    let blocks = data[KEY].as_array().into_iter().flatten();
    let encoded = blocks.filter_map(|block| block["data"].as_str().or(block["resource"]["blob"].as_str()));
    let encoded = encoded.filter(|text| text.len() >= MIN_COPY_LEN).collect();
    let mut data = data.clone();
    let attachments = data[KEY].as_array_mut().into_iter().flatten().filter_map(take_binary).collect();
    let beside = data.as_object_mut().into_iter().flatten().filter(|(key, _)| *key != KEY);
    beside.for_each(|(_, member)| replace_copies(member, &encoded));
    (Cow::Owned(data), attachments)
}

/// A server whose tool has an output schema repeats its blocks in the structured content.
fn replace_copies(value: &mut Value, encoded: &HashSet<&str>) {
    match value {
        Value::String(text) if encoded.contains(text.as_str()) => *text = ATTACHED.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_copies(item, encoded)),
        Value::Object(members) => members.values_mut().for_each(|member| replace_copies(member, encoded)),
        _ => {}
    }
}

fn take_binary(block: &mut Value) -> Option<Attachment> {
    let (holder, key) = match block["type"].as_str()? {
        "image" | "audio" => (block, "data"),
        "resource" => (block.get_mut("resource")?, "blob"),
        _ => return None,
    };
    let encoded = holder.get_mut(key)?.take();
    // Some encoders break their lines.
    let encoded: Vec<u8> = encoded.as_str()?.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let bytes = STANDARD_PAD_INDIFFERENT.decode(encoded);
    holder[key] = if bytes.is_ok() { ATTACHED } else { "(left out, as it is not base64)" }.into();
    let name = holder["uri"].as_str().and_then(|uri| uri.rsplit('/').next()).unwrap_or_default();
    let name = percent_decode_str(name).decode_utf8_lossy();
    Some(Attachment::new(holder["mimeType"].as_str().unwrap_or_default(), bytes.ok()?).named(name))
}
