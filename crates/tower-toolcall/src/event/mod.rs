mod sink;
mod text;

use std::time::Duration;

use serde_json::Value;

pub use self::sink::Events;
pub(crate) use self::{sink::Sink, text::Screen};
use crate::{Envelope, Error, ErrorKind, Repair};

/// Something that happened in a call or a run, reported as it happens.
///
/// [`Run::stream`](crate::agent::Run::stream) gives the events of a run, and [`Call::with_events`](crate::Call::with_events)
/// those of one call. A reader that shows text must handle both of its events:
///
/// ```
/// use tower_toolcall::Event;
///
/// fn show(text: &mut String, event: Event) {
///     match event {
///         Event::Text(more) => text.push_str(&more),
///         Event::TextDiscarded(end) => text.truncate(text.len() - end.len()),
///         _ => {}
///     }
/// }
///
/// let mut text = String::from("Let me see. It is lost");
/// show(&mut text, Event::TextDiscarded("It is lost".into()));
/// assert_eq!(text, "Let me see. ");
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// More of the model's text.
    Text(String),
    /// The turn failed or has to be corrected. Remove this text from the end of what has been shown.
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
    /// A call's name or arguments were repaired before it ran.
    #[non_exhaustive]
    CallRepaired {
        /// The call's id.
        id: String,
        /// What was repaired.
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
        /// The function's name. There is none if the attempt was a request to the model.
        name: Option<String>,
        /// The number of the attempt that failed, from 1.
        attempt: u32,
        /// How it failed.
        cause: ErrorKind,
        /// The wait before the next attempt.
        wait: Duration,
    },
    /// A function says how far it has got.
    #[non_exhaustive]
    Progress {
        /// The call's id.
        id: String,
        /// How far it has got.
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

/// How far a function has got, for [`CallContext::report_progress`](crate::CallContext::report_progress).
///
/// ```
/// let progress = tower_toolcall::Progress::new(3).of(10).with_message("Reading page 3");
/// assert_eq!((progress.done, progress.total), (3.0, Some(10.0)));
/// ```
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[must_use]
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
    /// Says how much of the work is done, in any unit.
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
