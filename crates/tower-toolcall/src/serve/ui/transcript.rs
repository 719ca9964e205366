//! A conversation as a page shows it, whatever the protocol.

use serde_json::{Value, json};

use super::Show;
use crate::{
    Envelope, ErrorKind,
    conversation::{Ticket, Waiting},
    message::Attachment,
    serve::summary::with_outcome,
    util::text::shortened,
};

/// The most that is sent of one call's arguments or result.
const MAX_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Transcript {
    pub(super) exchanges: Vec<Exchange>,
    /// Every call, in the order in which they were first seen.
    pub(super) calls: Vec<ShownCall>,
    /// Some process is working on the latest exchange, or is due to.
    pub(super) is_going: bool,
}

/// A message of the user, and the reply to it.
#[derive(Default)]
pub(super) struct Exchange {
    /// The id of the message.
    pub(super) id: String,
    /// It is empty only at the start of a conversation that began with the model's words.
    pub(super) message: Vec<Piece>,
    pub(super) steps: Vec<Step>,
    /// How its run ended, if that has.
    pub(super) ended: Option<Phase>,
}

pub(super) enum Piece {
    Text(String),
    File(Attachment),
}

/// One turn of the model, or one plan.
#[derive(Default)]
pub(super) struct Step {
    pub(super) text: String,
    /// Places in [`Transcript::calls`].
    pub(super) calls: Vec<usize>,
}

pub(super) struct ShownCall {
    /// Its id on the page. A model's own id may recur, and may hold anything.
    pub(super) id: String,
    /// Its id in the run's events.
    pub(super) own_id: String,
    pub(super) name: String,
    pub(super) show: Show,
    pub(super) arguments: String,
    /// The id of the request under which a person was asked about it.
    pub(super) request: Option<String>,
    /// The latest decision about it let it run.
    pub(super) is_approved: bool,
    pub(super) state: CallState,
    pub(super) files: Vec<Attachment>,
}

pub(super) enum CallState {
    /// It has been asked for, and has no result yet.
    Open,
    /// It waits for somebody other than this user.
    Waiting,
    /// It waits for a decision that this user may make.
    Asking(Box<Waiting>),
    /// Its outcome, and the place of the entry that has it. A write of unknown outcome may get another.
    Ended(Envelope, usize),
}

/// Where a reply has got to.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Phase {
    Running,
    Waiting,
    Done,
    /// The user wrote again before it was complete, so the rest is in a later reply.
    Superseded,
    Cancelled,
    /// It has the code of its stop.
    Failed(String),
}

impl Transcript {
    pub(super) fn calls_of<'a>(&'a self, step: &'a Step) -> impl Iterator<Item = &'a ShownCall> {
        step.calls.iter().map(|place| &self.calls[*place])
    }

    pub(super) fn calls_in(&self, exchange: usize) -> impl Iterator<Item = &ShownCall> {
        self.exchanges[exchange].steps.iter().flat_map(|step| self.calls_of(step))
    }

    pub(super) fn call_under(&self, ticket: &Ticket) -> Option<&ShownCall> {
        self.calls.iter().find(|call| call.request.as_ref() == Some(&ticket.request))
    }

    pub(super) fn latest(&self) -> Option<usize> {
        self.exchanges.len().checked_sub(1)
    }

    pub(super) fn place_of_message(&self, id: &str) -> Option<usize> {
        self.exchanges.iter().position(|exchange| exchange.id == id)
    }

    pub(super) fn phase(&self, exchange: usize) -> Phase {
        let (ended, mut calls) = (self.exchanges[exchange].ended.clone(), self.calls_in(exchange));
        match ended {
            _ if self.latest() != Some(exchange) => match ended {
                None if self.is_going && calls.any(|call| matches!(call.state, CallState::Open)) => Phase::Running,
                ended => ended.unwrap_or(Phase::Superseded),
            },
            _ if self.is_going => Phase::Running,
            None | Some(Phase::Done) if calls.any(ShownCall::waits) => Phase::Waiting,
            ended => ended.unwrap_or(Phase::Done),
        }
    }

    /// What a page is told of a reply as a whole.
    pub(super) fn status(&self, exchange: usize, phase: &Phase) -> Value {
        let (status, code) = match phase {
            Phase::Running => ("running", None),
            Phase::Waiting => ("waiting", None),
            Phase::Done => ("done", None),
            Phase::Superseded => ("superseded", None),
            Phase::Cancelled => ("cancelled", None),
            Phase::Failed(code) => ("failed", Some(code)),
        };
        let waiting = Vec::from_iter(self.calls_in(exchange).filter(|call| call.waits()).map(|call| &call.id));
        json!({"status": status, "code": code, "waiting": waiting})
    }
}

impl Exchange {
    pub(super) fn reply_id(&self) -> String {
        format!("{}-reply", self.id)
    }

    pub(super) fn step_id(&self, step: usize) -> String {
        format!("{}-{step}", self.reply_id())
    }
}

impl ShownCall {
    pub(super) fn waits(&self) -> bool {
        matches!(self.state, CallState::Waiting | CallState::Asking(_))
    }

    pub(super) fn asking(&self) -> Option<&Waiting> {
        if let CallState::Asking(waiting) = &self.state { Some(waiting) } else { None }
    }

    /// Its arguments, or an empty object if they are not shown. Whoever may decide about it sees them whole.
    pub(super) fn input(&self) -> Value {
        match self.asking() {
            Some(waiting) => waiting.call.arguments.clone(),
            None if self.show < Show::Arguments => json!({}),
            None => json_or_text(&shortened(&self.arguments, MAX_BYTES)),
        }
    }

    /// Its envelope, or as much of that as is shown.
    pub(super) fn output(&self, envelope: &Envelope) -> Value {
        if self.show < Show::Results {
            return with_outcome(json!({}), envelope);
        }
        envelope.cut_to(MAX_BYTES).map_or_else(|| envelope.to_model_json(), |cut| json_or_text(&cut))
    }

    /// The code of its error, with the message if that is shown.
    pub(super) fn error_text(&self, envelope: &Envelope) -> Option<String> {
        let error = envelope.result().err()?;
        let (code, message) = (error.kind().code(), shortened(error.message(), MAX_BYTES));
        Some(if self.show < Show::Results { code.into() } else { format!("{code}: {message}") })
    }

    /// Whether a person refused it, or let the request for approval expire.
    pub(super) fn is_denied(&self, envelope: &Envelope) -> bool {
        self.request.is_some()
            && !self.is_approved
            && envelope.result().is_err_and(|error| error.kind() == ErrorKind::Denied)
    }
}

/// All that a person needs to decide about a call.
pub(super) fn question(Waiting { call, .. }: &Waiting) -> Value {
    json!({
        "reason": call.reason, "arguments": call.arguments, "mayRepeat": call.may_repeat, "untrusted": call.untrusted,
    })
}

fn json_or_text(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}
