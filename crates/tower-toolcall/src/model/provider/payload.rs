use std::cell::OnceCell;

use serde_json::Value;

use super::malformed;
use crate::{Error, call::Reading, check::Written};

/// A reply or one event of a stream, parsed.
#[derive(Debug)]
pub struct Payload<'a> {
    /// All of it.
    pub json: Value,
    raw: &'a str,
    written: OnceCell<Option<Written>>,
}

impl<'a> Payload<'a> {
    /// Parses JSON text. The client does this, so you need it only to test a decoder.
    pub fn parse(raw: &'a str) -> serde_json::Result<Self> {
        Ok(Self { json: serde_json::from_str(raw)?, raw, written: OnceCell::new() })
    }

    /// A call's arguments at a JSON Pointer, as text. They are empty if nothing is there.
    ///
    /// Where the server sent an object, its numbers keep the digits that [`json`](Self::json) may have rounded.
    pub fn arguments_at(&self, pointer: &str) -> Result<String, Error> {
        match self.json.pointer(pointer) {
            None | Some(Value::Null) => Ok(String::new()),
            Some(Value::String(text)) => Ok(text.clone()),
            Some(_) => {
                let reading = Reading { strict: true, max_bytes: usize::MAX, max_depth: Reading::DEEPEST };
                let written = self.written.get_or_init(|| Written::from_text(self.raw, reading).ok());
                written
                    .as_ref()
                    .and_then(|written| written.text_at(pointer))
                    .ok_or_else(|| malformed("gives a key twice"))
            }
        }
    }
}
