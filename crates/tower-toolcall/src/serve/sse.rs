//! A run as server-sent events.

use std::{future::ready, time::Duration};

use bytes::Bytes;
use futures_util::StreamExt;
use http::Response;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    body::{KEEP_ALIVE, SseBody},
    summary::{with_outcome, with_status},
};
use crate::{
    Envelope, Event,
    agent::{Answer, Run, RunError},
    definition::name::check_name,
    envelope::whole_seconds,
};

impl<T: DeserializeOwned + Send + 'static> Run<T> {
    /// Streams the run as server-sent events: its text, and the name and status of each call.
    ///
    /// Dropping the body, as a server does when the connection closes, cancels the run, unless that is in a store.
    /// [`Sse`] has the settings.
    pub fn into_sse(self) -> Response<SseBody> {
        Sse::new().respond(self)
    }
}

/// Streams a run as server-sent events, with other settings than those of [`Run::into_sse`].
///
/// ```
/// use tower_toolcall::{Agent, serve::{Sse, SseBody}};
///
/// fn debug_console(agent: &Agent, question: String) -> http::Response<SseBody> {
///     Sse::new().with_details().respond(agent.run(question))
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Sse {
    has_details: bool,
    keep_alive: Duration,
}

impl Sse {
    /// Creates the default settings, which send no arguments, results or error messages.
    pub fn new() -> Self {
        Self { has_details: false, keep_alive: KEEP_ALIVE }
    }

    /// Adds arguments, results, items, and the messages of errors and of progress.
    ///
    /// The reader then sees all that the model does. An error's source is never sent.
    pub fn with_details(self) -> Self {
        Self { has_details: true, ..self }
    }

    /// Sets the silence after which a comment is sent, so that a proxy keeps the connection.
    /// The default is 15 s, and it is at least 1 ms.
    pub fn keep_alive(self, interval: Duration) -> Self {
        Self { keep_alive: interval, ..self }
    }

    /// Starts `run`, and gives the response that streams it.
    pub fn respond<T: DeserializeOwned + Send + 'static>(self, run: Run<T>) -> Response<SseBody> {
        self.respond_then(run, |_| async {})
    }

    /// Starts `run` and streams it, and hands its result to `then` before the reader is told that it is done.
    ///
    /// The hook is called even if the reader has left, with a conversation that has the result of each write.
    pub fn respond_then<T, F>(
        self,
        run: Run<T>,
        then: impl FnOnce(Result<Answer<T>, RunError>) -> F + Send + 'static,
    ) -> Response<SseBody>
    where
        T: DeserializeOwned + Send + 'static,
        F: Future<Output = ()> + Send,
    {
        let events = run.stream().start_then(then).filter_map(move |event| ready(self.encode(event)));
        SseBody::response(events, self.keep_alive)
    }

    fn encode(self, event: Event) -> Option<Bytes> {
        let (kind, mut data) = self.summary(&event)?;
        if self.has_details
            && let Some((key, detail)) = detail(event)
        {
            data[key] = detail;
        }
        // JSON has no raw line break, so nothing in `data` can end this event or start another.
        Some(format!("event: {kind}\ndata: {data}\n\n").into())
    }

    /// The event's name, and what any reader may know of it.
    fn summary(self, event: &Event) -> Option<(&'static str, Value)> {
        // A confused model writes the arguments into the name.
        let shown = |name: &str| json!((self.has_details || check_name(name).is_ok()).then_some(name));
        Some(match event {
            Event::Text(text) => ("text", json!({"text": text})),
            Event::TextDiscarded(text) => ("text_discarded", json!({"text": text})),
            Event::CallRequested { id, name, .. } => ("call_requested", json!({"id": id, "name": shown(name)})),
            Event::CallRefused { id, name, error } => {
                ("call_refused", with_status(json!({"id": id, "name": shown(name)}), Some(error)))
            }
            Event::CallWaiting { id, name, reason } => {
                ("call_waiting", json!({"id": id, "name": shown(name), "needsApproval": reason.is_some()}))
            }
            Event::Retrying { id, name, attempt, cause, wait } => (
                "retrying",
                json!({"id": id, "name": name, "attempt": attempt, "code": cause, "waitSeconds": whole_seconds(*wait)}),
            ),
            Event::Progress { id, progress } => {
                ("progress", json!({"id": id, "done": progress.done, "total": progress.total}))
            }
            Event::CallFinished { id, name, envelope } => {
                ("call_finished", with_outcome(json!({"id": id, "name": name}), envelope))
            }
            Event::Done { error } => ("done", with_status(json!({}), error.as_ref())),
            Event::Item { id, .. } if self.has_details => ("item", json!({"id": id})),
            Event::Item { .. } | Event::CallRepaired { .. } => return None,
        })
    }
}

impl Default for Sse {
    fn default() -> Self {
        Self::new()
    }
}

/// What only a trusted reader is told, and under which key.
fn detail(event: Event) -> Option<(&'static str, Value)> {
    match event {
        Event::CallRequested { arguments, .. } => Some(("arguments", arguments.into())),
        Event::CallWaiting { reason, .. } => Some(("reason", reason?.into())),
        Event::Progress { progress, .. } => Some(("message", progress.message?.into())),
        Event::Item { item, .. } => Some(("item", item)),
        Event::CallFinished { envelope, .. } => Some(("result", json!(envelope))),
        Event::CallRefused { error, .. } | Event::Done { error: Some(error) } => {
            Some(("result", json!(Envelope::from(Err(error)))))
        }
        _ => None,
    }
}
