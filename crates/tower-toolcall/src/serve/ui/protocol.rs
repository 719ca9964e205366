//! What a protocol has to supply. All that it does is translate.

use std::{
    collections::HashMap,
    fmt::{Display, Write},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::HeaderMap;
use serde::Deserialize;
use serde_json::Value;

use super::transcript::{CallState, Exchange, Phase, ShownCall, Transcript};
use crate::{
    Error, ErrorKind,
    conversation::Ticket,
    message::{Attachment, UserMessage},
    util::text::shortened,
};

pub(super) trait Protocol: Sync {
    /// Reads a request's body, and gives the writer of its response.
    fn read(&self, body: &str) -> Result<(Input, Box<dyn Writer>), Error>;

    /// The writer for a page that only follows `conversation`.
    fn follower(&self, conversation: &str) -> Box<dyn Writer>;

    /// The protocol's messages for a whole conversation.
    fn history(&self, transcript: &Transcript) -> Vec<Value>;
}

/// All that is taken from a request.
pub(super) struct Input {
    pub(super) conversation: String,
    /// The last message, if that is the user's. Its content matters only if its id is new.
    pub(super) message: Option<(String, Result<UserMessage, Error>)>,
    pub(super) choices: Vec<Choice>,
    /// The id of the reply to which the page will add the stream, if it has no say in that.
    pub(super) continues: Option<String>,
}

/// What the page says that its user decided.
pub(super) struct Choice {
    pub(super) ticket: String,
    pub(super) is_approved: bool,
    pub(super) reason: Option<String>,
}

/// Writes one response.
pub(super) trait Writer: Send {
    fn add_headers(&self, _: &mut HeaderMap) {}

    /// Writes all that there is to say of a conversation that does not exist. That may be nothing.
    fn write_nothing(&self, _: &mut Out) {}

    /// Opens the stream, and says how much of the reply the page then has. `is_new` if the request began the exchange.
    fn begin(&mut self, reply: Scene<'_>, is_new: bool, out: &mut Out) -> Held;

    fn write(&mut self, reply: Scene<'_>, change: Change<'_>, out: &mut Out);
}

/// The reply that a stream is about.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub(super) transcript: &'a Transcript,
    pub(super) place: usize,
}

/// What a page has of a reply.
#[derive(Default)]
pub(super) struct Held {
    /// The number of steps whose text it has whole.
    pub(super) steps: usize,
    /// Each call by its id, with the stage that the page shows if that is known.
    pub(super) calls: HashMap<String, Option<Stage>>,
}

/// Tells one state of a call from the next.
#[derive(Clone, PartialEq)]
pub(super) enum Stage {
    Open,
    Asking(Ticket),
    Ended(usize),
}

/// One thing that a page has yet to be told. A number is the place of a step in the reply.
pub(super) enum Change<'a> {
    StepStarted,
    TextStarted(usize),
    Text(usize, &'a str),
    TextEnded(usize),
    /// All the text of the step is taken back. The step goes on.
    TextDiscarded(usize),
    /// A call is new to the page, or its stage is. `is_current` unless a later step has started.
    Call {
        step: usize,
        call: &'a ShownCall,
        is_new: bool,
        is_current: bool,
    },
    Progress(Value),
    /// The status of the reply, and how many steps the page has whole.
    Status(&'a Value, usize),
    /// The stream ends, as the reply is at rest.
    Finished(&'a Phase),
    /// The stream ends, and this is the code of the reason.
    Failed(&'a str),
}

/// Server-sent events that are ready to be sent.
#[derive(Default)]
pub(super) struct Out(pub(super) String);

impl Out {
    /// Adds an event. JSON has no raw line break, so no text inside it can end this event or start another.
    pub(super) fn send(&mut self, json: impl Display) {
        write!(self.0, "data: {json}\n\n").expect("a string takes any text");
    }
}

impl<'a> Scene<'a> {
    pub(super) fn exchange(self) -> &'a Exchange {
        &self.transcript.exchanges[self.place]
    }

    pub(super) fn calls(self) -> impl Iterator<Item = &'a ShownCall> {
        self.transcript.calls_in(self.place)
    }
}

impl Stage {
    pub(super) fn of(call: &ShownCall) -> Self {
        match &call.state {
            CallState::Open | CallState::Waiting => Self::Open,
            CallState::Asking(waiting) => Self::Asking(waiting.ticket.clone()),
            CallState::Ended(_, place) => Self::Ended(*place),
        }
    }
}

/// What a page is told of a failure. An error's message may quote a provider, or a function's arguments.
pub(super) fn failure_text(code: &str) -> String {
    format!("The reply is not complete ({code}).")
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
pub(super) fn upload_in_url(url: &str, name: Option<&str>) -> Result<Attachment, Error> {
    let data = url.strip_prefix("data:").and_then(|data| data.split_once(";base64,"));
    let (media_type, base64) =
        data.ok_or_else(|| malformed("An upload must be sent with its message, in base64. No URL is fetched."))?;
    upload(media_type, base64, name)
}
