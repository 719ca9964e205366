//! What a protocol has to supply. All that it does is translate.

use std::{
    collections::HashMap,
    fmt::{Display, Write},
};

use http::HeaderMap;
use serde_json::Value;

use super::{
    input::Input,
    transcript::{CallState, Exchange, Phase, ShownCall, Transcript},
};
use crate::{Error, conversation::Ticket};

pub(super) trait Protocol: Sync {
    /// Reads a request's body, and gives the writer of its response.
    fn read(&self, body: &str) -> Result<(Input, Box<dyn Writer>), Error>;

    /// The writer for a page that only follows `conversation`.
    fn follower(&self, conversation: &str) -> Box<dyn Writer>;

    /// The protocol's messages for a whole conversation.
    fn history(&self, transcript: &Transcript) -> Vec<Value>;
}

/// Writes one response.
pub(super) trait Writer: Send {
    fn add_headers(&self, _: &mut HeaderMap) {}

    /// Writes all that there is to say of a conversation that does not exist. That may be nothing.
    fn write_nothing(&self, _: &mut Out) {}

    /// Opens the stream, and says how much of the reply the page then has. `is_new` if the request began the exchange.
    fn begin(&mut self, reply: Scene<'_>, is_new: bool, out: &mut Out) -> Held;

    fn write(&mut self, reply: Scene<'_>, change: Change<'_>, out: &mut Out);

    /// Ends the stream in the protocol's error.
    fn write_failure(&mut self, code: &str, out: &mut Out);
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
