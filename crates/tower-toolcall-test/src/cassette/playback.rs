//! Answers requests from what was recorded.

use std::io;

use bytes::Bytes;
use futures_util::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tower::BoxError;

use super::{
    Response,
    difference::difference,
    file::{Exchange, Reply, Request},
    varying::Ids,
};

pub(super) struct Playback {
    /// Each with its line in the file.
    unused: Vec<(usize, Exchange)>,
    requests: usize,
    first_failure: Option<String>,
}

impl Playback {
    pub(super) fn new(exchanges: Vec<(usize, Exchange)>) -> Self {
        Self { unused: exchanges, requests: 0, first_failure: None }
    }

    /// The reply of the first unused exchange that has this request, as runs that share a cassette have no fixed order.
    pub(super) fn answer(&mut self, request: &Request) -> Result<Option<Reply>, String> {
        self.requests += 1;
        let mut why = None;
        for (at, (line, exchange)) in self.unused.iter().enumerate() {
            let Some(how) = difference(&exchange.request, request) else { return Ok(self.unused.remove(at).1.reply) };
            why.get_or_insert_with(|| format!("differs from the one recorded at line {line}, {how}"));
        }
        let why = why.unwrap_or_else(|| "came after the last one that was recorded.".into());
        let failure = format!("Request {} {why}\nIf the change is meant, record it again.", self.requests);
        self.first_failure.get_or_insert_with(|| failure.clone());
        Err(failure)
    }

    pub(super) fn verdict(&self) -> Result<(), String> {
        match (&self.first_failure, self.unused.first()) {
            (Some(failure), _) => Err(failure.clone()),
            (None, Some((line, _))) => {
                Err(format!("{} of its exchanges went unused, the first at line {line}.", self.unused.len()))
            }
            (None, None) => Ok(()),
        }
    }
}

/// A stream comes an event at a time.
pub(super) fn respond(reply: Option<Reply>, ids: &Ids) -> Result<Response, BoxError> {
    let failed = || BoxError::from(io::Error::new(io::ErrorKind::ConnectionReset, "the recorded connection failed"));
    let Reply { status, headers, body, broke_off } = reply.ok_or_else(failed)?;
    let body = ids.restore(&body);
    let events = body.split_inclusive("\n\n").map(|event| Ok(Frame::data(Bytes::from(event.to_owned()))));
    let frames: Vec<_> = events.chain(broke_off.then(|| Err(failed()))).collect();
    let mut response = Response::new(StreamBody::new(stream::iter(frames)).boxed_unsync());
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    Ok(response)
}
