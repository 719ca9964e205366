//! Small pieces of the messages that a model reads.

use std::{borrow::Cow, io};

use serde_json::Value;

/// How much of a given value a message repeats.
const SHOWN_BYTES: usize = 60;

/// `text`, cut to `max` bytes and marked if it was longer.
pub(crate) fn shortened(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(max)]).into() }
}

/// The start of `value` as JSON. It takes the same time however large the value is.
pub(crate) fn shown(value: &Value) -> String {
    if let Value::String(text) = value {
        return quoted(text);
    }
    let mut start = io::Cursor::new([0; SHOWN_BYTES + 4]);
    // The error of a full buffer is what stops the writing.
    let _ = serde_json::to_writer(&mut start, value);
    let written = &start.get_ref()[..start.position() as usize];
    shortened(&String::from_utf8_lossy(written), SHOWN_BYTES).into_owned()
}

/// The start of `text` as a JSON string.
pub(crate) fn quoted(text: &str) -> String {
    Value::from(shortened(text, SHOWN_BYTES + 4)).to_string()
}

/// Adds a key or an index to a JSON Pointer.
pub(crate) fn push_segment(pointer: &mut String, segment: &str) {
    pointer.push('/');
    pointer.push_str(&segment.replace('~', "~0").replace('/', "~1"));
}

/// `a, b, c`, or the first of them and how many more there are.
pub(crate) fn listed(items: impl IntoIterator<Item = String>, max: usize) -> String {
    let mut items = items.into_iter();
    let list = items.by_ref().take(max).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => list,
        more => format!("{list} and {more} more"),
    }
}

/// A string as it is, and any other value as JSON.
pub(crate) fn text_of(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

/// The longest start of `text` that takes at most `room` bytes inside a JSON string.
pub(crate) fn start_in_json(text: &str, mut room: usize) -> &str {
    let is_over = |c: char| {
        let bytes = match c {
            '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => 2,
            ..' ' => 6,
            c => c.len_utf8(),
        };
        room.checked_sub(bytes).map(|left| room = left).is_none()
    };
    &text[..text.find(is_over).unwrap_or(text.len())]
}
