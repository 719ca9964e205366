//! One request to a model, and its reply.

use std::{
    future::ready,
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use http::{HeaderValue, Uri, header::CONTENT_TYPE};
use serde_json::Value;
use sse_stream::SseByteStream;
use tracing::Span;

use super::{
    Settings, failure,
    room::{self, Room},
    span::note_response,
    transport,
    wire::{Decoder, Payload, Request, broke_off, malformed},
};
use crate::{
    Call, CallContext, Error, ErrorKind,
    conversation::Native,
    model::{Prompt, Turn},
    util::digest,
};

impl Settings {
    pub(super) async fn exchange(&self, call: &Call<Prompt>, span: &Span) -> Result<Turn, Error> {
        let url = self.url()?;
        let origin = digest([
            url.host().unwrap_or_default(),
            &url.port_u16().unwrap_or(0).to_string(),
            url.path(),
            &self.options.model,
        ]);
        let streaming = self.streaming.unwrap_or(call.wants_text());
        let (mut body, mut decoder) = (self.api.encode)(&Request {
            prompt: call.input(),
            options: &self.options,
            extra: &self.extra,
            url: &url,
            origin: &origin,
            streaming,
        });
        self.extra.iter().for_each(|extra| merge(&mut body, extra));

        // A reply that is not streamed is silent until it is whole.
        let patience = if streaming { self.stall_timeout } else { Duration::MAX };
        let (head, body) = self.transport.send(self.request(url, &body)?, patience).await?.into_parts();
        if !head.status.is_success() {
            // The status stands even if its body breaks off.
            let body = transport::start_of(body, patience, failure::MAX_BYTES).await.unwrap_or_default();
            return Err(failure::of_status(head.status, &head.headers, &body));
        }
        let is_stream = head
            .headers
            .get(CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().to_ascii_lowercase().starts_with(b"text/event-stream"));
        let saw_end = if is_stream {
            read_events(transport::chunks(body, patience), &mut *decoder, call, span).await?
        } else {
            let body = transport::start_of(body, patience, room::MAX_BYTES).await?;
            Room::default().take_text(&body)?;
            // A gateway that gives up may end its body cleanly, in the middle of the JSON.
            let reply =
                Payload::parse(&body).map_err(|error| if error.is_eof() { broke_off() } else { error.into() })?;
            note_response(span, &reply.json);
            decoder.whole(&reply)?;
            true
        };
        let (mut turn, state) = decoder.finish(saw_end)?;
        (turn.model, turn.native) = (Some(self.options.model.clone()), Some(Native { origin, state }));
        Ok(turn)
    }

    pub(super) fn url(&self) -> Result<Uri, Error> {
        let given = self.base_url.trim();
        let (base, query) = given.split_at(given.find('?').unwrap_or(given.len()));
        let base = base.trim_end_matches('/');
        // Azure's portal gives the whole endpoint.
        let mut base = base.strip_suffix(self.api.path).unwrap_or(base);
        // Anthropic's address is given both with its version and without.
        if self.api.path.starts_with("/v1/") {
            base = base.strip_suffix("/v1").unwrap_or(base);
        }
        let url = format!("{base}{}{query}", self.api.path).parse::<Uri>().ok();
        let url = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        url.ok_or_else(|| {
            Error::new(ErrorKind::Misconfigured, "The model's base URL is not a URL such as http://127.0.0.1:8080/v1.")
        })
    }

    fn request(&self, url: Uri, body: &Value) -> Result<transport::Request, Error> {
        let mut request = http::Request::post(url).header(CONTENT_TYPE, "application/json");
        for (name, value) in self.api.headers {
            request = request.header(*name, *value);
        }
        if let Some(key) = self.key() {
            let (name, prefix) = self.api.key_header;
            let mut value = HeaderValue::try_from(format!("{prefix}{key}")).map_err(|_| {
                Error::new(ErrorKind::Misconfigured, "The model's key holds a character that no header can.")
            })?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        let mut request = request.body(Bytes::from(body.to_string()).into()).map_err(Error::internal)?;
        request.headers_mut().extend(self.headers.clone());
        Ok(request)
    }
}

/// Gives whether the stream said that it had ended.
async fn read_events(
    chunks: impl Stream<Item = Result<Bytes, Error>>,
    decoder: &mut dyn Decoder,
    context: &CallContext,
    span: &Span,
) -> Result<bool, Error> {
    // The parser holds an event until it ends.
    let since_event = AtomicUsize::new(0);
    let chunks = chunks.and_then(|chunk| {
        let held = since_event.fetch_add(chunk.len(), Relaxed);
        ready(if held > room::MAX_BYTES { Err(room::too_large()) } else { Ok(chunk) })
    });
    let mut events = pin!(SseByteStream::new(chunks).map_err(|error| match error {
        sse_stream::Error::Body(error) => Error::from(error),
        error => malformed("is not a stream of events").with_source(error),
    }));
    let mut is_noted = false;
    while let Some(event) = events.try_next().await? {
        since_event.store(0, Relaxed);
        Room::default().take_text(event.data.as_deref().unwrap_or_default())?;
        let streamed = decoder.text().len();
        let is_last = match event.data.as_deref().map(str::trim) {
            None | Some("") => false,
            Some("[DONE]") => true,
            Some(data) if event.event.as_deref() == Some("error") => {
                let error: Value = serde_json::from_str(data).unwrap_or_else(|_| data.into());
                return Err(failure::in_reply(error.get("error").unwrap_or(&error)));
            }
            Some(data) => {
                let event = Payload::parse(data)?;
                is_noted = is_noted || note_response(span, &event.json);
                decoder.event(&event)?
            }
        };
        context.stream_text(decoder.text().get(streamed..).unwrap_or_default()).await;
        if is_last {
            return Ok(true);
        }
    }
    Ok(false)
}

/// JSON Merge Patch: objects merge, and `null` removes.
fn merge(body: &mut Value, patch: &Value) {
    let (Value::Object(fields), Value::Object(patches)) = (&mut *body, patch) else { return body.clone_from(patch) };
    for (key, patch) in patches {
        if patch.is_null() {
            fields.remove(key);
        } else {
            merge(fields.entry(key).or_insert(Value::Null), patch);
        }
    }
}
