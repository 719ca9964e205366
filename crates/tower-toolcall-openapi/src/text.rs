//! Small helpers for text and for JSON that holds it.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

/// All but RFC 3986's unreserved characters.
pub(crate) const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// A scalar as text. YAML makes a number of a name such as `2024`.
pub(crate) fn scalar(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

/// A flag, which some documents put in quotes.
pub(crate) fn flag(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.to_ascii_lowercase().parse().ok())
}

/// The items of a list, or else a lone value in its place.
pub(crate) fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        lone => std::slice::from_ref(lone),
    }
}

/// At most `most` bytes, ending in `…` if there was more.
pub(crate) fn shortened(mut text: String, most: usize) -> String {
    if text.len() > most {
        text.truncate(text.floor_char_boundary(most.saturating_sub('…'.len_utf8())));
        text.push('…');
    }
    text
}

/// A description on one line and without HTML, in at most `most` bytes. It ends with a sentence where it can.
pub(crate) fn prose(text: &str, most: usize) -> String {
    const TAGS: [&str; 13] = ["a", "b", "br", "code", "div", "em", "i", "li", "ol", "p", "span", "strong", "ul"];
    let mut pieces = text[..text.floor_char_boundary(4 * most)].split('<');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let name = piece.trim_start_matches('/').split([' ', '>', '/']).next().unwrap_or_default();
        match piece.split_once('>').filter(|_| TAGS.contains(&name)) {
            Some((_, rest)) => plain.extend([if matches!(name, "br" | "div" | "li" | "p") { " " } else { "" }, rest]),
            None => plain.extend(["<", piece]),
        }
    }
    let mut line = plain.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.len() > most
        && let Some(end) = line[..line.floor_char_boundary(most)].rfind(". ").filter(|end| *end > most / 8)
    {
        line.truncate(end + 1);
    }
    shortened(line, most)
}
