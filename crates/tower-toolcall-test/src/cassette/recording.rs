//! Keeps a copy of the traffic as it passes.

use std::{
    str,
    sync::{Arc, Mutex},
};

use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;

use super::{
    Response,
    file::{Exchange, Reply, Request},
    secrets::Secrets,
};
use crate::lock;

/// The headers that a client acts on. Others hold cookies and account ids, and change with every reply.
const KEPT_HEADERS: [&str; 4] = ["content-type", "retry-after", "retry-after-ms", "x-should-retry"];

#[derive(Clone, Default)]
pub(super) struct Recording(Arc<Mutex<Vec<(Request, Take)>>>);

/// As much of one reply as has been read.
#[derive(Clone, Default)]
pub(super) struct Take(Arc<Mutex<Received>>);

#[derive(Default)]
struct Received {
    head: Option<(StatusCode, HeaderMap)>,
    body: Vec<u8>,
    broke_off: bool,
}

impl Recording {
    pub(super) fn start(&self, request: Request) -> Take {
        let take = Take::default();
        lock(&self.0).push((request, take.clone()));
        take
    }

    /// Secrets are taken out last, since one exchange may show what is secret in another.
    pub(super) fn exchanges(&self, secrets: &Secrets) -> Result<Vec<Exchange>, String> {
        let exchange = |(request, take): &(Request, Take)| {
            let ((request, ids), received) = (request.as_stored(secrets), lock(&take.0));
            let Some((status, headers)) = received.head.clone() else { return Ok(Exchange { request, reply: None }) };
            // A body may break off in the middle of a character.
            if str::from_utf8(&received.body).is_err_and(|error| error.error_len().is_some()) {
                return Err(format!("the reply to {} is not UTF-8 text", request.target));
            }
            let body = ids.hide(&secrets.hide_in_reply(status, &String::from_utf8_lossy(&received.body)));
            Ok(Exchange { request, reply: Some(Reply { status, headers, body, broke_off: received.broke_off }) })
        };
        lock(&self.0).iter().map(exchange).collect()
    }
}

impl Take {
    /// Passes the reply on as it comes, so that a stream stays one.
    pub(super) fn copy(self, response: Response) -> Response {
        let kept = response.headers().iter().filter(|(name, _)| KEPT_HEADERS.contains(&name.as_str()));
        let kept = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        lock(&self.0).head = Some((response.status(), kept));
        let on_error = self.clone();
        response.map(|body| {
            body.map_frame(move |frame| {
                lock(&self.0).body.extend(frame.data_ref().into_iter().flatten());
                frame
            })
            .map_err(move |error| {
                lock(&on_error.0).broke_off = true;
                error
            })
            .boxed_unsync()
        })
    }
}
