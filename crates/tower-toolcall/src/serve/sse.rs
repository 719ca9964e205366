//! A run as server-sent events.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use http::{
    HeaderValue, Response,
    header::{CACHE_CONTROL, CONTENT_TYPE},
};
use http_body::{Body, Frame};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, Sleep, sleep_until};

use crate::{
    Envelope, Error, Event, Source,
    agent::{Answer, Run, RunError},
    definition::check_name,
    envelope::whole_seconds,
    util::after,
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

/// How a run is streamed, where the defaults of [`Run::into_sse`] do not fit.
///
/// ```
/// use tower_toolcall::{Agent, serve::{Sse, SseBody}};
///
/// fn debug_console(agent: &Agent, question: String) -> http::Response<SseBody> {
///     Sse::new().with_details().respond(agent.run(question))
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Sse {
    has_details: bool,
    keep_alive: Duration,
}

impl Sse {
    /// The defaults.
    pub fn new() -> Self {
        Self { has_details: false, keep_alive: Duration::from_secs(15) }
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
        Self { keep_alive: interval.max(Duration::from_millis(1)), ..self }
    }

    /// Starts `run`, and gives the response that streams it.
    pub fn respond<T: DeserializeOwned + Send + 'static>(self, run: Run<T>) -> Response<SseBody> {
        self.respond_then(run, |_| async {})
    }

    /// The same, and hands the run's result to `then` before the reader is told that it is done.
    ///
    /// It is called even if the reader has left, with a conversation that has the result of each write.
    pub fn respond_then<T, F>(
        self,
        run: Run<T>,
        then: impl FnOnce(Result<Answer<T>, RunError>) -> F + Send + 'static,
    ) -> Response<SseBody>
    where
        T: DeserializeOwned + Send + 'static,
        F: Future<Output = ()> + Send,
    {
        let events = run.stream().start_then(then).boxed();
        let mut response = Response::new(SseBody { events, settings: self, silence: None });
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        // nginx would otherwise hold events back until its buffer is full.
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        response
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
                let mut data = with_status(json!({"id": id, "name": name}), envelope.result().err());
                match envelope.result().map(|reply| reply.source()) {
                    Ok(Source::Stale { .. }) => data["source"] = "stale".into(),
                    Ok(Source::Fallback) => data["source"] = "fallback".into(),
                    Ok(Source::Live) | Err(_) => {}
                }
                ("call_finished", data)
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

fn with_status(mut data: Value, error: Option<&Error>) -> Value {
    data["success"] = error.is_none().into();
    if let Some(error) = error {
        data["code"] = error.kind().code().into();
    }
    data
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

/// The body of [`Run::into_sse`]. Dropping it cancels the run, unless that is in a store.
pub struct SseBody {
    events: BoxStream<'static, Event>,
    settings: Sse,
    /// Runs from the first wait since something was sent.
    silence: Option<Pin<Box<Sleep>>>,
}

impl Body for SseBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Self { events, settings, silence } = &mut *self;
        let bytes = loop {
            match events.poll_next_unpin(cx) {
                Poll::Ready(None) => return Poll::Ready(None),
                Poll::Ready(Some(event)) => match settings.encode(event) {
                    Some(bytes) => break bytes,
                    None => continue,
                },
                Poll::Pending => {
                    let start = || Box::pin(sleep_until(after(Instant::now(), settings.keep_alive)));
                    ready!(silence.get_or_insert_with(start).as_mut().poll(cx));
                    break Bytes::from_static(b": keep-alive\n\n");
                }
            }
        };
        *silence = None;
        Poll::Ready(Some(Ok(Frame::data(bytes))))
    }
}

opaque_debug!(SseBody);
