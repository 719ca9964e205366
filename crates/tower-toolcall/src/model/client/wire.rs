//! What each API's format has to provide, and what the formats share.

use std::{borrow::Cow, cell::OnceCell};

use serde_json::{Map, Value};

use crate::{
    Error, ErrorKind,
    call::Reading,
    check::Written,
    definition::{MAX_NAME_LEN, is_name_char},
    model::{Prompt, Turn},
    plan::ToolCall,
    util::digest,
};

/// One provider's API.
pub(in crate::model) struct Api {
    /// OpenTelemetry's name for the provider.
    pub(in crate::model) provider: &'static str,
    pub(in crate::model) base_url: &'static str,
    pub(in crate::model) path: &'static str,
    pub(in crate::model) base_url_var: &'static str,
    pub(in crate::model) key_var: &'static str,
    /// The header for the key, and what goes before it.
    pub(in crate::model) key_header: (&'static str, &'static str),
    pub(in crate::model) headers: &'static [(&'static str, &'static str)],
    /// Gives the request's body, and the decoder for its reply.
    pub(in crate::model) encode: fn(&Request<'_>) -> (Value, Box<dyn Decoder>),
}

pub(in crate::model) struct Request<'a> {
    pub(in crate::model) prompt: &'a Prompt,
    pub(in crate::model) options: &'a Options,
    /// What will be merged into the body.
    #[cfg_attr(not(feature = "anthropic"), allow(dead_code))]
    pub(in crate::model) extra: &'a [Value],
    #[cfg_attr(not(feature = "openai"), expect(dead_code))]
    pub(in crate::model) url: &'a http::Uri,
    /// Stands for the API, the server and the model.
    pub(in crate::model) origin: &'a str,
    pub(in crate::model) streaming: bool,
}

#[derive(Clone)]
pub(in crate::model) struct Options {
    pub(in crate::model) model: String,
    pub(in crate::model) max_tokens: Option<u32>,
    pub(in crate::model) temperature: Option<f64>,
    pub(in crate::model) top_p: Option<f64>,
    pub(in crate::model) strict: bool,
}

/// Puts a turn together from a whole reply, or from the events of a stream.
pub(in crate::model) trait Decoder: Send {
    fn whole(&mut self, reply: &Payload<'_>) -> Result<(), Error>;

    /// Gives `true` if the event was the stream's last.
    fn event(&mut self, event: &Payload<'_>) -> Result<bool, Error>;

    /// The turn's text so far.
    fn text(&self) -> &str;

    /// Gives the turn, and what has to go back with it. `saw_end` is whether the stream said that it ended.
    fn finish(self: Box<Self>, saw_end: bool) -> Result<(Turn, Value), Error>;
}

/// A reply or an event, parsed.
pub(in crate::model) struct Payload<'a> {
    pub(in crate::model) json: Value,
    raw: &'a str,
    written: OnceCell<Option<Written>>,
}

impl<'a> Payload<'a> {
    pub(super) fn parse(raw: &'a str) -> serde_json::Result<Self> {
        Ok(Self { json: serde_json::from_str(raw)?, raw, written: OnceCell::new() })
    }

    /// The arguments at a JSON Pointer, as text. Some servers send an object, whose numbers must keep their digits.
    pub(in crate::model) fn arguments_at(&self, pointer: &str) -> Result<String, Error> {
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

impl Request<'_> {
    /// What came with `turn`, if it came from where this request goes.
    pub(in crate::model) fn state_of<'t>(&self, turn: &'t Turn) -> Option<&'t Value> {
        turn.native.as_ref().filter(|native| native.origin == self.origin).map(|native| &native.state)
    }

    /// A call's id in a form that this server takes, though another may have made it.
    pub(in crate::model) fn id_of<'c>(&self, turn: &Turn, call: &'c ToolCall) -> Cow<'c, str> {
        const LONGEST: usize = 40;
        let is_portable = (1..=LONGEST).contains(&call.id.len()) && call.id.chars().all(is_name_char);
        if is_portable || self.state_of(turn).is_some() {
            (&call.id).into()
        } else {
            format!("call_{}", digest([&call.id])).into()
        }
    }
}

/// Servers refuse a history in which a call has an illegal name.
pub(in crate::model) fn legal_name(call: &ToolCall) -> String {
    let name: String = call.name.chars().map(|c| if is_name_char(c) { c } else { '_' }).take(MAX_NAME_LEN).collect();
    if name.is_empty() { "_".into() } else { name }
}

/// They also refuse one whose arguments are not an object. Those that are go back as they came.
pub(in crate::model) fn legal_arguments(call: &ToolCall) -> Cow<'_, str> {
    if serde_json::from_str::<Map<_, _>>(&call.arguments).is_ok() {
        return (&call.arguments).into();
    }
    let written =
        Written::from_text(&call.arguments, Reading::default()).ok().map(|read| read.unquoted(Reading::default()));
    written.filter(|written| written.value.is_object()).map_or("{}".into(), |written| written.value.to_string().into())
}

/// Sets the fields that have a value.
pub(in crate::model) fn set_given<const N: usize>(body: &mut Value, fields: [(&str, Value); N]) {
    for (key, value) in fields {
        if !value.is_null() && !value.as_array().is_some_and(Vec::is_empty) {
            body[key] = value;
        }
    }
}

pub(in crate::model) fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(in crate::model) fn items_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds a streamed piece to a string field.
pub(in crate::model) fn append(object: &mut Map<String, Value>, key: &str, piece: &str) {
    match object.get_mut(key) {
        Some(Value::String(text)) => text.push_str(piece),
        _ => drop(object.insert(key.to_owned(), piece.into())),
    }
}

pub(in crate::model) fn malformed(how: &str) -> Error {
    Error::new(ErrorKind::UpstreamError, format!("The model's reply {how}."))
}

pub(in crate::model) fn broke_off() -> Error {
    Error::new(ErrorKind::NetworkError, "The model's reply broke off before its end.")
}
