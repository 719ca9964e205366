//! The idempotency key that a client sends.

use std::str::FromStr;

use http::HeaderMap;

use crate::{Error, ErrorKind};

const MAX_BYTES: usize = 255;

/// A client's key for a call: 1 to 255 printable ASCII characters.
///
/// [`HttpTools`](super::HttpTools) reads it for you. Use this in a server of your own.
///
/// ```
/// use tower_toolcall::{Call, serve::IdempotencyKey};
///
/// let request = http::Request::post("/").header("Idempotency-Key", r#""k1""#).body(())?;
/// let key = IdempotencyKey::from_headers(request.headers())?.expect("there is one");
/// assert_eq!(Call::new(()).with_idempotency_key(key).idempotency_key(), Some("k1"));
/// # Ok::<(), tower::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct IdempotencyKey(String);

impl IdempotencyKey {
    /// The key in the `Idempotency-Key` header, bare or as a quoted string, if there is such a header.
    ///
    /// # Errors
    ///
    /// `INVALID_ARGUMENTS` if a header is malformed, or two headers differ.
    pub fn from_headers(headers: &HeaderMap) -> Result<Option<Self>, Error> {
        let values = headers.get_all("idempotency-key").iter();
        let mut keys = values.map(|value| Self::new(unquoted(value.to_str().ok()?)?));
        match keys.next() {
            None => Ok(None),
            Some(Some(key)) if keys.all(|other| other.as_ref() == Some(&key)) => Ok(Some(key)),
            Some(_) => Err(malformed("Idempotency-Key")),
        }
    }

    fn new(key: String) -> Option<Self> {
        let is_printable = key.bytes().all(|byte| byte.is_ascii_graphic() || matches!(byte, b' ' | b'\t'));
        (is_printable && (1..=MAX_BYTES).contains(&key.len())).then_some(Self(key))
    }
}

impl FromStr for IdempotencyKey {
    type Err = Error;

    /// Takes the text as it is, with no quoting.
    fn from_str(key: &str) -> Result<Self, Error> {
        Self::new(key.to_owned()).ok_or_else(|| malformed("An idempotency key"))
    }
}

impl From<IdempotencyKey> for String {
    fn from(key: IdempotencyKey) -> Self {
        key.0
    }
}

fn malformed(what: &str) -> Error {
    Error::new(ErrorKind::InvalidArguments, format!("{what} must be one key of 1 to {MAX_BYTES} ASCII characters."))
}

/// A structured field's string, or bare text. A bare comma is how a proxy joins two headers.
fn unquoted(text: &str) -> Option<String> {
    let text = text.trim();
    let Some(quoted) = text.strip_prefix('"') else { return (!text.contains([',', '"'])).then(|| text.to_owned()) };
    let (mut characters, mut key) = (quoted.strip_suffix('"')?.chars(), String::new());
    while let Some(character) = characters.next() {
        key.push(match character {
            '"' => return None,
            '\\' => characters.next().filter(|escaped| matches!(escaped, '"' | '\\'))?,
            plain => plain,
        });
    }
    Some(key)
}
