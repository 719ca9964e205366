use std::cell::OnceCell;

use serde_json::Value;

use super::malformed;
use crate::{Error, call::Reading, check::Written};

/// A whole reply or one event of a stream, parsed as JSON.
///
/// ```
/// use tower_toolcall::model::provider::Payload;
///
/// let reply = Payload::parse(r#"{"name": "refund", "arguments": {"order":7}}"#)?;
/// assert_eq!(reply.json["name"], "refund");
/// assert_eq!(reply.arguments_at("/arguments")?, r#"{"order":7}"#);
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Debug)]
pub struct Payload<'a> {
    /// The parsed JSON.
    pub json: Value,
    raw: &'a str,
    written: OnceCell<Option<Written>>,
}

impl<'a> Payload<'a> {
    /// Parses JSON text. The client does this, so you need it only to test a decoder.
    ///
    /// # Errors
    ///
    /// If `raw` is not JSON.
    pub fn parse(raw: &'a str) -> serde_json::Result<Self> {
        Ok(Self { json: serde_json::from_str(raw)?, raw, written: OnceCell::new() })
    }

    /// Returns the text of a call's arguments at a JSON Pointer. It is empty if nothing is there.
    ///
    /// Where the server sent an object, its numbers keep the digits that [`json`](Self::json) may have rounded.
    ///
    /// # Errors
    ///
    /// `UPSTREAM_ERROR` if the arguments are not a string, and the reply is ambiguous because it gives a key twice.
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
