//! An answer is plain JSON, which takes one write. A stream takes several, and where Nagle's algorithm is on, as it is
//! by default, the last then waits 40 ms. But a proxy closes a silent connection, so a late answer becomes a stream.

use std::{
    convert::Infallible,
    pin::Pin,
    sync::{Mutex, PoisonError},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{
    Response,
    header::{CACHE_CONTROL, CONTENT_TYPE},
};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use tokio::time::{Interval, MissedTickBehavior, interval};

use super::disconnect::{Answer, Answering};

/// How long a response may be silent. rmcp's own streams have the same.
pub(super) const SILENCE: Duration = Duration::from_secs(15);

const EVENTS: &str = "text/event-stream";

/// A stream of comments, and then what `response` brings.
pub(super) fn stream(response: Answering) -> Response<Answer> {
    let mut pings = interval(SILENCE);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let events = async {
        let Ok(response) = response.await;
        if response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == EVENTS) {
            return response.into_body();
        }
        // rmcp writes JSON on one line.
        let Ok(message) = response.into_body().collect().await;
        http_body_util::Full::from([b"data: ", &*message.to_bytes(), b"\n\n"].concat()).boxed()
    };
    let head = Response::builder().header(CONTENT_TYPE, EVENTS).header(CACHE_CONTROL, "no-cache");
    let body = Late::Waiting(Mutex::new(Box::pin(events)), pings).boxed();
    head.header("x-accel-buffering", "no").body(body).expect("the headers are legal")
}

enum Late {
    /// The mutex is never locked. It makes the body `Sync`.
    Waiting(Mutex<Pin<Box<dyn Future<Output = Answer> + Send>>>, Interval),
    Answered(Answer),
}

impl Body for Late {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        loop {
            let (events, pings) = match &mut *self {
                Self::Answered(events) => return Pin::new(events).poll_frame(cx),
                Self::Waiting(events, pings) => (events.get_mut().unwrap_or_else(PoisonError::into_inner), pings),
            };
            let Poll::Ready(events) = events.as_mut().poll(cx) else {
                ready!(pings.poll_tick(cx));
                return Poll::Ready(Some(Ok(Frame::data(":\n\n".into()))));
            };
            *self = Self::Answered(events);
        }
    }
}
