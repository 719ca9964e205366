//! Repeats what a model wrote, in a message that will itself be escaped as JSON.

use serde_json::Value;

use crate::util::text::{shortened, shown};

/// The start of a value. A string that JSON would escape is shown by its content.
pub(crate) fn as_given(value: &Value) -> String {
    match value.as_str().map(|text| shortened(text, 64)) {
        Some(text) if text.contains(|c: char| matches!(c, '"' | '\\' | ..' ')) => {
            format!("the string {}", verbatim(&text))
        }
        _ => shown(value),
    }
}

/// `text` between backticks, with a visible sign such as `␊` for each control character.
pub(crate) fn verbatim(text: &str) -> String {
    let visible = |c: char| char::from_u32(0x2400 + u32::from(c)).filter(|_| c < ' ').unwrap_or(c);
    format!("`{}`", text.chars().map(visible).collect::<String>())
}
