use std::collections::HashMap;

use serde_json::Value;

/// How the numbers and booleans in a value were written, where the value does not show it.
#[derive(Debug)]
pub(crate) enum Spelling {
    Plain,
    Token(Box<str>),
    /// By key or index. A part that is not listed is plain.
    Parts(HashMap<String, Spelling>),
}

impl Spelling {
    /// Moves `part` in here, and leaves it plain.
    #[inline]
    pub(super) fn set(&mut self, key: impl FnOnce() -> String, part: &mut Self) {
        if matches!(part, Self::Plain) {
            return;
        }
        match (self, std::mem::replace(part, Self::Plain)) {
            (Self::Parts(parts), part) => drop(parts.insert(key(), part)),
            (whole, part) => *whole = Self::Parts(HashMap::from([(key(), part)])),
        }
    }

    pub(crate) fn take(&mut self, key: &str) -> Self {
        if let Self::Parts(parts) = self { parts.remove(key).unwrap_or(Self::Plain) } else { Self::Plain }
    }

    pub(crate) fn of_key(&self, key: &str) -> &Self {
        if let Self::Parts(parts) = self { parts.get(key).unwrap_or(&Self::Plain) } else { &Self::Plain }
    }

    pub(crate) fn of_index(&self, index: usize) -> &Self {
        if matches!(self, Self::Parts(_)) { self.of_key(&index.to_string()) } else { &Self::Plain }
    }

    pub(crate) fn token(&self) -> Option<&str> {
        if let Self::Token(token) = self { Some(token) } else { None }
    }

    /// The text of a number or boolean as it was written.
    pub(crate) fn text(&self, value: &Value) -> String {
        self.token().map_or_else(|| value.to_string(), str::to_owned)
    }
}
