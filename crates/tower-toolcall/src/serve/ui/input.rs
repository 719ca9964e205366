//! What is taken from a page's request, and what the protocols share in reading it.

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{
    Deserialize, Deserializer,
    de::{self, SeqAccess, Visitor},
};

use crate::{
    Error, ErrorKind,
    message::{Attachment, UserMessage},
    util::text::shortened,
};

const MAX_ITEMS: usize = 100_000;

/// All that is taken from a request.
pub(super) struct Input {
    pub(super) conversation: String,
    /// The last message, if that is the user's. Its content matters only if its id is new.
    pub(super) message: Option<(String, Result<UserMessage, Error>)>,
    /// What the page means by that message, if the conversation has its id already.
    pub(super) repeat: Repeat,
    pub(super) choices: Vec<Choice>,
    /// The id of the reply to which the page will add the stream, if it has no say in that.
    pub(super) continues: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeat {
    /// Its user asks for the reply again, so one that has failed goes on.
    Retry,
    /// It may only be loading the conversation, which happens to end in that message.
    Reload,
    Edit,
}

/// What the page says that its user decided.
pub(super) struct Choice {
    pub(super) ticket: String,
    pub(super) is_approved: bool,
    pub(super) reason: Option<String>,
}

/// An array of limited length. An item can take many times its bytes in memory, so a limit on the body is not enough.
pub(super) struct List<T>(pub(super) Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            if self.0.len() == MAX_ITEMS {
                return Err(de::Error::custom(format_args!("an array has more than {MAX_ITEMS} items")));
            }
            self.0.push(item);
        }
        Ok(self)
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Error> {
    serde_json::from_str(json)
        .map_err(|error| malformed(format!("The request is malformed: {}", shortened(&error.to_string(), 200))))
}

pub(super) fn malformed(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArguments, message.into())
}

pub(super) fn upload(media_type: &str, base64: &str, name: Option<&str>) -> Result<Attachment, Error> {
    let bytes = STANDARD.decode(base64).map_err(|_| malformed("An upload is not in base64."))?;
    Ok(Attachment::new(media_type, bytes).named(shortened(name.unwrap_or_default(), 255)))
}

/// Any other URL is refused, as fetching it would let a client make requests from inside the host's network.
pub(super) fn upload_in_url(url: &str, media_type: Option<&str>, name: Option<&str>) -> Result<Attachment, Error> {
    let data = url.strip_prefix("data:").and_then(|data| data.split_once(";base64,"));
    let (in_url, base64) =
        data.ok_or_else(|| malformed("An upload must be sent with its message, in base64. No URL is fetched."))?;
    // A browser writes `application/octet-stream` into the URL for a type that it does not know.
    upload(media_type.filter(|given| !given.is_empty()).unwrap_or(in_url), base64, name)
}
