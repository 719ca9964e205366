//! Reads and writes the fields of JSON in which anything may be missing.

use serde_json::{Map, Value};

/// An object of these fields. Unlike `json!`, it does not copy their values.
pub(super) fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    fields.into_iter().collect()
}

/// Sets the fields that have a value.
pub(super) fn set_given<const N: usize>(body: &mut Value, fields: [(&str, Value); N]) {
    for (key, value) in fields {
        if !value.is_null() && !value.as_array().is_some_and(Vec::is_empty) {
            body[key] = value;
        }
    }
}

pub(super) fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Adds a streamed piece to a string field.
pub(super) fn append(object: &mut Map<String, Value>, key: &str, piece: &str) {
    match object.get_mut(key) {
        Some(Value::String(text)) => text.push_str(piece),
        _ => drop(object.insert(key.to_owned(), piece.into())),
    }
}
