//! The messages in a response, which is one piece of JSON or a stream of events.

use std::{
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use http::header::CONTENT_TYPE;
use reqwest::Response;
use sse_stream::{Sse, SseByteStream};
use tower_toolcall::Error;

use crate::client::{
    failure,
    transport::{MAX_MESSAGE_BYTES, message::Message},
};

pub(super) const EVENT_STREAM: &str = "text/event-stream";

pub(super) fn is_event_stream(response: &Response) -> bool {
    let media_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    media_type.is_some_and(|media_type| media_type.to_ascii_lowercase().starts_with(EVENT_STREAM))
}

pub(super) async fn whole(mut response: Response) -> Result<Vec<Message>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failure::of_http)? {
        if body.len() + chunk.len() > MAX_MESSAGE_BYTES {
            return Err(failure::too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Message::read(&body))
}

/// Where a stream that broke off can be taken up again, and after what wait.
#[derive(Default)]
pub(super) struct Bookmark {
    pub(super) id: Option<String>,
    pub(super) wait: Option<Duration>,
}

pub(super) struct Events {
    events: BoxStream<'static, Result<Sse, sse_stream::Error>>,
    since_event: Arc<AtomicUsize>,
}

impl Events {
    pub(super) fn new(response: Response) -> Self {
        let since_event = Arc::<AtomicUsize>::default();
        let held = since_event.clone();
        let chunks = response.bytes_stream().map_err(failure::of_http).and_then(move |chunk| {
            let is_too_large = held.fetch_add(chunk.len(), Relaxed) > MAX_MESSAGE_BYTES;
            ready(if is_too_large { Err(failure::too_large()) } else { Ok(chunk) })
        });
        Self { events: SseByteStream::new(chunks).boxed(), since_event }
    }

    /// The messages of the next event.
    pub(super) async fn next(&mut self, bookmark: &mut Bookmark) -> Result<Option<Vec<Message>>, Error> {
        tokio::task::coop::consume_budget().await;
        let event = self.events.try_next().await.map_err(|error| match error {
            sse_stream::Error::Body(error) => Error::from(error),
            error => failure::unreadable(error),
        })?;
        let Some(event) = event else { return Ok(None) };
        self.since_event.store(0, Relaxed);
        bookmark.id = event.id.or(bookmark.id.take());
        bookmark.wait = event.retry.map(Duration::from_millis).or(bookmark.wait);
        Ok(Some(Message::read(event.data.unwrap_or_default().as_bytes())))
    }
}
