//! One call's arguments, from pieces that each hold either the next part or all of them so far.

use serde::de::IgnoredAny;

use crate::{Error, model::provider::SizeLimit};

#[derive(Default)]
pub(super) struct Arguments {
    text: String,
    /// The length of each piece, for as long as each has begun with the one before. `text` is then the latest.
    restated: Vec<usize>,
    /// Some piece has not, so the pieces are parts.
    is_in_parts: bool,
    nesting: Nesting,
}

impl Arguments {
    pub(super) fn add(&mut self, piece: &str, limit: &mut SizeLimit) -> Result<(), Error> {
        if piece.is_empty() {
            return Ok(());
        }
        let may_restate = !self.is_in_parts && piece.trim_start().starts_with('{');
        let rest = piece.strip_prefix(&self.text).filter(|_| may_restate);
        if rest.is_some() {
            self.restated.push(piece.len());
        } else {
            self.join_parts(limit)?;
        }
        let rest = rest.unwrap_or(piece);
        limit.count_text(rest)?;
        self.nesting.read(rest);
        self.text.push_str(rest);
        Ok(())
    }

    /// Takes the pieces so far for parts after all, as in `{"a":` and `{"a":` of a nested object.
    fn join_parts(&mut self, limit: &mut SizeLimit) -> Result<(), Error> {
        self.is_in_parts = true;
        let lengths = std::mem::take(&mut self.restated);
        if lengths.len() > 1 {
            let latest = std::mem::take(&mut self.text);
            for length in lengths {
                limit.count_text(&latest[..length])?;
                self.text.push_str(&latest[..length]);
            }
            self.nesting = Nesting::default();
            self.nesting.read(&self.text);
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Whether an object has been opened and closed.
    pub(super) fn is_closed(&self) -> bool {
        self.nesting.has_opened && self.nesting.depth == 0
    }

    /// Whether one has been opened and not closed.
    pub(super) fn is_open(&self) -> bool {
        self.nesting.depth > 0
    }

    pub(super) fn into_text(self) -> String {
        let is_json = |text: &str| serde_json::from_str::<IgnoredAny>(text).is_ok();
        // Few parts can look like restatements, and joining many restatements would take quadratic memory.
        if (2..=8).contains(&self.restated.len()) && !is_json(&self.text) {
            let joined: String = self.restated.iter().map(|length| &self.text[..*length]).collect();
            if is_json(&joined) {
                return joined;
            }
        }
        self.text
    }
}

/// How deep in braces JSON text has got. It reads each byte once.
#[derive(Default)]
struct Nesting {
    depth: usize,
    has_opened: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    fn read(&mut self, text: &str) {
        for byte in text.bytes() {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'\\' => self.is_escaped = self.is_in_string,
                b'"' => self.is_in_string = !self.is_in_string,
                b'{' if !self.is_in_string => (self.depth, self.has_opened) = (self.depth + 1, true),
                b'}' if !self.is_in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }
}
