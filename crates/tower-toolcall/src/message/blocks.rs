//! Binary data that a result holds as MCP's content blocks, under the key `$content`.
//!
//! Programs and MCP clients get those blocks as they are. A model gets their data as attachments.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::Attachment;

const KEY: &str = "$content";

/// `data` without the base64 of its blocks, and that as attachments.
pub(crate) fn take_binary_blocks(data: &Value) -> (Cow<'_, Value>, Vec<Attachment>) {
    if !data[KEY].is_array() {
        return (Cow::Borrowed(data), Vec::new());
    }
    let mut data = data.clone();
    let attachments = data[KEY].as_array_mut().into_iter().flatten().filter_map(take_binary).collect();
    (Cow::Owned(data), attachments)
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
    holder[key] = if bytes.is_ok() { "(attached)" } else { "(left out, as it is not base64)" }.into();
    let name = holder["uri"].as_str().and_then(|uri| uri.rsplit('/').next()).unwrap_or_default();
    let name = percent_decode_str(name).decode_utf8_lossy();
    Some(Attachment::new(holder["mimeType"].as_str().unwrap_or_default(), bytes.ok()?).named(name))
}
