mod sink;
mod text;

use std::time::Duration;

use serde_json::Value;

pub use self::sink::Events;
pub(crate) use self::{sink::Sink, text::Screen};
use crate::{Envelope, Error, ErrorKind, Repair};

/// Something that happened in a call or a run, as it happened. An `id` is a call's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// More of the model's text.
    Text(String),
    /// The turn failed or has to be corrected, so this, the end of the text so far, is to be taken back.
    TextDiscarded(String),
    /// The model asked for a call.
    #[non_exhaustive]
    CallRequested {
        /// The call's id.
        id: String,
        /// The name, as the model wrote it.
        name: String,
        /// The arguments, as the model wrote them.
        arguments: String,
    },
    /// A call was misspelt, and runs as repaired.
    #[non_exhaustive]
    CallRepaired {
        /// The call's id.
        id: String,
        /// What was put right.
        repairs: Vec<Repair>,
    },
    /// A call, or another in its turn, failed a check or a rule. It is that call's last event.
    #[non_exhaustive]
    CallRefused {
        /// The call's id.
        id: String,
        /// The name, as the model wrote it.
        name: String,
        /// What the model is told.
        error: Error,
    },
    /// A call waits for a person. It is that call's last event in this run.
    #[non_exhaustive]
    CallWaiting {
        /// The call's id.
        id: String,
        /// The function's name.
        name: String,
        /// Why it needs approval. There is no reason if it only waits for another call of its turn.
        reason: Option<String>,
    },
    /// An attempt failed, and another follows.
    #[non_exhaustive]
    Retrying {
        /// The call's id.
        id: String,
        /// The function's name. A model has none.
        name: Option<String>,
        /// The number of the attempt that failed, from 1.
        attempt: u32,
        /// How it failed.
        cause: ErrorKind,
        /// The wait before the next.
        wait: Duration,
    },
    /// A function says how far it has got.
    #[non_exhaustive]
    Progress {
        /// The call's id.
        id: String,
        /// How far.
        progress: Progress,
    },
    /// A function that returns a stream gave an item.
    #[non_exhaustive]
    Item {
        /// The call's id.
        id: String,
        /// The item.
        item: Value,
    },
    /// A call that was accepted has ended.
    #[non_exhaustive]
    CallFinished {
        /// The call's id.
        id: String,
        /// The function's name.
        name: String,
        /// Its outcome.
        envelope: Envelope,
    },
    /// The run has ended. It is the last event.
    #[non_exhaustive]
    Done {
        /// Why there is no answer, if there is none.
        error: Option<Error>,
    },
}

/// How far a function has got.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// The work that is done, in any unit.
    pub done: f64,
    /// The work that there is in all, if that is known.
    pub total: Option<f64>,
    /// What is happening, for a person.
    pub message: Option<String>,
}

impl Progress {
    /// This much is done.
    pub fn new(done: impl Into<f64>) -> Self {
        Self { done: done.into(), total: None, message: None }
    }

    /// Says how much there is in all.
    pub fn of(self, total: impl Into<f64>) -> Self {
        Self { total: Some(total.into()), ..self }
    }

    /// Says what is happening.
    pub fn with_message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }
}
