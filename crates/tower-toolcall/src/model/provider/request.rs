//! What a provider writes its request from.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value};

use crate::{
    call::Reading,
    check::Written,
    definition::name::{MAX_NAME_LEN, is_name_char, with_name_chars},
    model::{Profile, Prompt, Settings, ToolChoice, Turn},
    plan::ToolCall,
    util::digest,
};

/// A prompt with the client's model, profile and settings, from which a provider writes its request.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Request<'a> {
    /// What the model is given.
    pub prompt: &'a Prompt,
    /// The model's name.
    pub model: &'a str,
    /// What this server and model need.
    pub profile: &'a Profile,
    /// The prompt's settings, and the client's where the prompt has none.
    pub settings: Settings,
    /// The client's `strict` setting, if the host has given one.
    pub strict: Option<bool>,
    /// Whether to ask for a stream.
    pub streaming: bool,
    /// What the client will merge into the body, in order.
    pub extra_body: &'a [Value],
    /// Stands for the API, the server and the model.
    pub(in crate::model) origin: &'a str,
}

impl std::fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Request").field("model", &self.model).finish_non_exhaustive()
    }
}

impl<'a> Request<'a> {
    /// Returns the state that [`Decoder::finish`](super::Decoder::finish) gave with `turn`, if the turn came from this
    /// same API, server and model.
    ///
    /// A layer may have changed the turn's text or calls since, so check that the state still fits them.
    pub fn state_of<'t>(&self, turn: &'t Turn) -> Option<&'t Value> {
        turn.native.as_ref().filter(|native| native.origin == self.origin).map(|native| &native.state)
    }

    /// Returns the id of one of `turn`'s calls, in a form that this server takes even if another server made it.
    pub fn id_of<'c>(&self, turn: &Turn, call: &'c ToolCall) -> Cow<'c, str> {
        const LONGEST: usize = 40;
        const SHORT: usize = 9;
        let id = call.id.as_str();
        if self.profile.short_call_ids {
            let is_short = id.len() == SHORT && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
            return if is_short { id.into() } else { digest([id])[..SHORT].to_owned().into() };
        }
        let is_portable = (1..=LONGEST).contains(&id.len()) && id.chars().all(is_name_char);
        if is_portable || self.state_of(turn).is_some() { id.into() } else { format!("call_{}", digest([id])).into() }
    }

    /// Returns the prompt's tool choice, or `Auto` if it has no functions or this model refuses to be forced.
    pub fn tool_choice(&self) -> &'a ToolChoice {
        let choice = &self.prompt.tool_choice;
        let is_taken = *choice == ToolChoice::None || self.profile.forced_calls;
        if is_taken && !self.prompt.tools.is_empty() { choice } else { &ToolChoice::Auto }
    }

    /// Returns the model's name, escaped as one segment of a URL's path.
    pub fn model_in_path(&self) -> Cow<'a, str> {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'@').remove(b':');
        utf8_percent_encode(self.model, ESCAPED).into()
    }
}

/// Returns a call's name with `_` for each illegal character, since servers refuse a history that holds one.
pub fn legal_name(call: &ToolCall) -> String {
    let name: String = with_name_chars(&call.name).chars().take(MAX_NAME_LEN).collect();
    if name.is_empty() { "_".into() } else { name }
}

/// Returns a call's arguments as the text of a JSON object: as they came, or repaired if they were malformed, or else
/// `{}`.
pub fn legal_arguments(call: &ToolCall) -> Cow<'_, str> {
    if serde_json::from_str::<Map<_, _>>(&call.arguments).is_ok() {
        return (&call.arguments).into();
    }
    let written =
        Written::from_text(&call.arguments, Reading::default()).ok().map(|read| read.unquoted(Reading::default()));
    written.filter(|written| written.value.is_object()).map_or("{}".into(), |written| written.value.to_string().into())
}
