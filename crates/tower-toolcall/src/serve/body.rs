//! The body of a response that streams server-sent events.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream::BoxStream};
use http::{
    HeaderValue, Response,
    header::{CACHE_CONTROL, CONTENT_TYPE},
};
use http_body::{Body, Frame};
use tokio::time::{Instant, Sleep, sleep_until};

use crate::util::after;

/// The silence after which a comment is sent, unless the host sets another.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// The body of [`Run::into_sse`](crate::agent::Run::into_sse). Dropping it cancels the run, unless that is in a store.
pub struct SseBody {
    events: BoxStream<'static, Bytes>,
    keep_alive: Duration,
    /// Runs from the first wait since something was sent.
    silence: Option<Pin<Box<Sleep>>>,
}

impl SseBody {
    /// A response that sends each item of `events`, which is one or more whole events.
    pub(super) fn response(events: impl Stream<Item = Bytes> + Send + 'static, keep_alive: Duration) -> Response<Self> {
        let keep_alive = keep_alive.max(Duration::from_millis(1));
        let mut response = Response::new(Self { events: events.fuse().boxed(), keep_alive, silence: None });
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        // nginx would otherwise hold events back until its buffer is full.
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
        response
    }
}

impl Body for SseBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Self { events, keep_alive, silence } = &mut *self;
        let bytes = match events.poll_next_unpin(cx) {
            Poll::Ready(bytes) => bytes,
            Poll::Pending => {
                let start = || Box::pin(sleep_until(after(Instant::now(), *keep_alive)));
                ready!(silence.get_or_insert_with(start).as_mut().poll(cx));
                Some(Bytes::from_static(b": keep-alive\n\n"))
            }
        };
        *silence = None;
        Poll::Ready(bytes.map(|bytes| Ok(Frame::data(bytes))))
    }
}

opaque_debug!(SseBody);
