//! Feeds a reply's body to its decoder, as one JSON value or as server-sent events.

use std::{
    future::ready,
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::{HeaderMap, header::CONTENT_TYPE};
use serde_json::Value;
use sse_stream::SseByteStream;
use tracing::Span;

use super::{error_lines::ErrorLines, span::note_response, transport};
use crate::{
    CallContext, Error,
    model::provider::{Decoder, Payload, SizeLimit, broke_off, error_in_reply, malformed, size_limit},
};

/// What a line of a stream can begin with.
const FIELDS: [&[u8]; 6] = [b"data:", b"event:", b"error:", b"id:", b"retry:", b":"];
const LONGEST_FIELD: usize = 6;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Gives whether the body said that it had ended.
pub(super) async fn read(
    chunks: impl Stream<Item = Result<Bytes, Error>>,
    headers: &HeaderMap,
    decoder: &mut dyn Decoder,
    context: &CallContext,
    span: &Span,
) -> Result<bool, Error> {
    let (mut chunks, mut start) = (pin!(chunks.fuse()), Vec::new());
    while start.len() < LONGEST_FIELD
        && let Some(chunk) = chunks.try_next().await?
    {
        start.extend_from_slice(&chunk);
        // Some servers send blank lines while the model works.
        start = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&start).trim_ascii_start().to_vec();
    }
    let is_stream = is_stream(&start, headers);
    let chunks = stream::once(ready(Ok(start.into()))).chain(chunks);
    if is_stream {
        return read_events(chunks, decoder, context, span).await;
    }
    let body = transport::start_of(chunks, size_limit::MAX_BYTES).await?;
    SizeLimit::default().count_text(&body)?;
    // A gateway that gives up may end its body cleanly, in the middle of the JSON.
    let reply = Payload::parse(&body).map_err(|error| if error.is_eof() { broke_off() } else { error.into() })?;
    note_response(span, &reply.json);
    decoder.whole(&reply).map(|()| true)
}

/// Servers and proxies mislabel both kinds of body, so the label counts only where the start does not tell.
fn is_stream(start: &[u8], headers: &HeaderMap) -> bool {
    let label = headers.get(CONTENT_TYPE).map(|kind| kind.as_bytes().to_ascii_lowercase()).unwrap_or_default();
    FIELDS.iter().any(|field| start.starts_with(field) || field.starts_with(start))
        || (label.starts_with(b"text/event-stream") && !matches!(start, [b'{' | b'[', ..]))
}

async fn read_events(
    chunks: impl Stream<Item = Result<Bytes, Error>>,
    decoder: &mut dyn Decoder,
    context: &CallContext,
    span: &Span,
) -> Result<bool, Error> {
    // The parser holds an event until it ends.
    let (since_event, mut error_lines) = (AtomicUsize::new(0), ErrorLines::new());
    let chunks = chunks.and_then(|chunk| {
        let held = since_event.fetch_add(chunk.len(), Relaxed);
        ready(if held > size_limit::MAX_BYTES { Err(size_limit::too_large()) } else { Ok(error_lines.rewrite(chunk)) })
    });
    let mut events = pin!(SseByteStream::new(chunks).map_err(|error| match error {
        sse_stream::Error::Body(error) => Error::from(error),
        error => malformed("is not a stream of events").with_source(error),
    }));
    let mut is_noted = false;
    while let Some(event) = events.try_next().await? {
        since_event.store(0, Relaxed);
        SizeLimit::default().count_text(event.data.as_deref().unwrap_or_default())?;
        let streamed = decoder.text().len();
        let is_last = match event.data.as_deref().unwrap_or_default().trim() {
            data if event.event.as_deref() == Some("error") => {
                let error: Value = serde_json::from_str(data).unwrap_or_else(|_| data.into());
                return Err(error_in_reply(error.get("error").unwrap_or(&error)));
            }
            "" => false,
            "[DONE]" => true,
            data => {
                let event =
                    Payload::parse(data).map_err(|error| if error.is_eof() { broke_off() } else { error.into() })?;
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
