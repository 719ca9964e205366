//! Bounds the memory that a reply takes.
//!
//! Its length alone does not: parsed, `[0,0,…]` is 16 times as large, and `[{"":0},…]` 90 times. So
//! JSON is weighed before it is parsed, and so is each piece that is kept from a stream.

use serde_json::Value;

use super::malformed;
use crate::Error;

/// The length of a reply, or of one event, that holds nothing but text.
pub(in crate::model) const MAX_BYTES: usize = 16 << 20;

// What each part takes once it is parsed, with room to grow.
const BYTE: usize = 2;
const ITEM: usize = 64;
const CONTAINER: usize = 640;
const PART: usize = 2048;

/// Limits the memory of one turn to 16 MiB of text, or JSON that takes as much memory.
///
/// A stream can go on for ever, so a decoder counts everything that it keeps, and stops at the first error.
///
/// ```
/// use tower_toolcall::model::provider::SizeLimit;
///
/// let mut limit = SizeLimit::default();
/// limit.count_part()?;
/// limit.count_text("Hello.")?;
/// assert!(limit.count_text(&"a".repeat(16 << 20)).is_err());
/// # Ok::<_, tower_toolcall::Error>(())
/// ```
#[derive(Debug)]
pub struct SizeLimit(usize);

impl Default for SizeLimit {
    fn default() -> Self {
        Self(MAX_BYTES * BYTE)
    }
}

impl SizeLimit {
    /// Counts `text`, and what it would take as JSON, since a call's arguments are parsed later.
    ///
    /// # Errors
    ///
    /// `UPSTREAM_ERROR` if that takes the turn past the limit.
    pub fn count_text(&mut self, text: &str) -> Result<(), Error> {
        self.count(weight_of_text(text))
    }

    /// Counts a copy of `value`.
    ///
    /// # Errors
    ///
    /// `UPSTREAM_ERROR` if that takes the turn past the limit.
    pub fn count_value(&mut self, value: &Value) -> Result<(), Error> {
        self.count(weight_of(value))
    }

    /// Counts one more call, block or item, however little it holds.
    ///
    /// # Errors
    ///
    /// `UPSTREAM_ERROR` if that takes the turn past the limit.
    pub fn count_part(&mut self) -> Result<(), Error> {
        self.count(PART)
    }

    fn count(&mut self, weight: usize) -> Result<(), Error> {
        self.0 = self.0.checked_sub(weight).ok_or_else(too_large)?;
        Ok(())
    }
}

pub(in crate::model) fn too_large() -> Error {
    malformed("is larger than the limit of 16 MiB of text, or of JSON that takes as much memory")
}

fn weight_of_text(text: &str) -> usize {
    let escaped = |at: usize| u8::from_str_radix(text[at..].strip_prefix("\\u00")?.get(..2)?, 16).ok();
    let structure = text.bytes().enumerate().map(|(at, byte)| {
        match if byte == b'\\' { escaped(at).unwrap_or(byte) } else { byte } {
            b'{' | b'[' => CONTAINER,
            b',' | b':' => ITEM,
            _ => 0,
        }
    });
    structure.fold(text.len().saturating_mul(BYTE), usize::saturating_add)
}

fn weight_of(value: &Value) -> usize {
    match value {
        Value::String(text) => weight_of_text(text),
        Value::Array(items) => CONTAINER + items.iter().map(|item| ITEM + weight_of(item)).sum::<usize>(),
        Value::Object(fields) => {
            CONTAINER + fields.iter().map(|(key, field)| 2 * ITEM + key.len() * BYTE + weight_of(field)).sum::<usize>()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    }
}
