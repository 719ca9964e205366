//! The specification's table of styles.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{
    operation::parameter::{Format, Style},
    text::{ESCAPED, escaped},
};

/// `allowReserved` spares these. The other reserved characters would end the value, or change it.
const UNLESS_RESERVED: &AsciiSet = &ESCAPED
    .remove(b':')
    .remove(b'/')
    .remove(b'?')
    .remove(b'@')
    .remove(b'!')
    .remove(b'$')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b',')
    .remove(b'=');

/// Whether the text goes where it has to be percent-encoded.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Escape {
    Percent,
    Nothing,
}

struct Writer {
    format: Format,
    escape: Escape,
}

/// A value with no structure of its own on the wire. What a style cannot nest is JSON.
pub(super) fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        // Rust's own form has no exponent, and no `.0`.
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string().into(),
        other => other.to_string().into(),
    }
}

/// The value of a path parameter or a header.
pub(super) fn single(name: &str, value: &Value, format: Format, escape: Escape) -> String {
    let writer = Writer { format, escape };
    match format.style {
        Style::Json | Style::DeepObject => writer.value(&value.to_string()),
        Style::Joined(separator) => writer.joined(value, separator),
        Style::Label => format!(".{}", writer.joined(value, if format.explode { '.' } else { ',' })),
        Style::Matrix => {
            let pairs = pairs(name, value, Format { style: Style::Joined(','), ..format }, escape).into_iter();
            let assignment = |value: String| if value.is_empty() { value } else { format!("={value}") };
            pairs.map(|(name, value)| format!(";{}{}", escaped(&name), assignment(value))).collect()
        }
    }
}

/// The pairs of a query, a cookie or a form. The names are not escaped yet.
pub(super) fn pairs(name: &str, value: &Value, format: Format, escape: Escape) -> Vec<(String, String)> {
    let writer = Writer { format, escape };
    let pair = |name: &str, value: &Value| (name.to_owned(), writer.value(&text(value)));
    match (format.style, value) {
        (Style::Json, _) => vec![(name.to_owned(), writer.value(&value.to_string()))],
        (Style::DeepObject, Value::Array(items)) if name.ends_with("[]") => {
            items.iter().map(|it| pair(name, it)).collect()
        }
        (Style::DeepObject, _) => {
            let mut pairs = Vec::new();
            writer.nest(name.to_owned(), value, &mut pairs);
            pairs
        }
        (_, Value::Array(items)) if format.explode => items.iter().map(|item| pair(name, item)).collect(),
        (_, Value::Object(members)) if format.explode => {
            let each =
                members.iter().flat_map(|(key, member)| crate::text::list(member).iter().map(move |it| (key, it)));
            each.map(|(key, item)| pair(key, item)).collect()
        }
        (Style::Joined(separator), _) => vec![(name.to_owned(), writer.joined(value, separator))],
        (Style::Label | Style::Matrix, _) => vec![(name.to_owned(), writer.joined(value, ','))],
    }
}

/// Whether the value is a list, or has one as a member, of which [`pairs`] leaves no trace.
pub(super) fn loses_a_list(name: &str, value: &Value, format: Format) -> bool {
    let has_no_pairs = |value: &Value| pairs(name, value, format, Escape::Nothing).is_empty();
    match value {
        Value::Object(members) => members.iter().any(|(key, it)| it.is_array() && has_no_pairs(&json!({key: it}))),
        _ => has_no_pairs(value),
    }
}

impl Writer {
    fn value(&self, text: &str) -> String {
        match self.escape {
            Escape::Nothing => text.to_owned(),
            Escape::Percent if self.format.allows_reserved => utf8_percent_encode(text, UNLESS_RESERVED).to_string(),
            Escape::Percent => escaped(text),
        }
    }

    fn joined(&self, value: &Value, separator: char) -> String {
        let separator = if separator == ',' { ",".to_owned() } else { self.value(&separator.to_string()) };
        let between = if self.format.explode { "=" } else { &separator };
        let parts: Vec<_> = match value {
            Value::Array(items) => items.iter().map(|item| self.value(&text(item))).collect(),
            Value::Object(members) => members
                .iter()
                .map(|(key, it)| format!("{}{between}{}", self.value(key), self.value(&text(it))))
                .collect(),
            scalar => vec![self.value(&text(scalar))],
        };
        parts.join(&separator)
    }

    /// An empty list or object is sent as an empty value, which is how such APIs are told to clear one.
    fn nest(&self, name: String, value: &Value, pairs: &mut Vec<(String, String)>) {
        match value {
            Value::Array(items) if !items.is_empty() => {
                items.iter().enumerate().for_each(|(at, item)| self.nest(format!("{name}[{at}]"), item, pairs));
            }
            Value::Object(members) if !members.is_empty() => {
                members.iter().for_each(|(key, member)| self.nest(format!("{name}[{key}]"), member, pairs));
            }
            Value::Array(_) | Value::Object(_) => pairs.push((name, String::new())),
            scalar => pairs.push((name, self.value(&text(scalar)))),
        }
    }
}
