//! The headers in which a request repeats parts of its body, so that a proxy can route it.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

/// A header for each argument whose schema has `x-mcp-header`.
pub(in crate::client) fn of_arguments(schema: &Value, arguments: &Value) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let text = match &arguments[name] {
            Value::Null | Value::Array(_) => continue,
            members @ Value::Object(_) => {
                headers.extend(of_arguments(property, members));
                continue;
            }
            Value::String(text) => text.clone(),
            plain => plain.to_string(),
        };
        let header = property["x-mcp-header"].as_str().map(|mark| HeaderName::try_from(format!("mcp-param-{mark}")));
        if let Some(Ok(header)) = header {
            headers.insert(header, value(&text));
        }
    }
    headers
}

/// Text that a header would not carry unchanged is wrapped as base64.
pub(super) fn value(text: &str) -> HeaderValue {
    let looks_wrapped = text.starts_with("=?base64?") && text.ends_with("?=");
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text && !looks_wrapped;
    let text = if is_plain { text.to_owned() } else { format!("=?base64?{}?=", STANDARD.encode(text)) };
    HeaderValue::try_from(text).expect("it is printable ASCII")
}
