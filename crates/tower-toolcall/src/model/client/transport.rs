//! HTTP, for every API alike.

use std::{
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::{Buf, Bytes};
use futures_util::{Stream, StreamExt, TryStreamExt, future::BoxFuture, stream};
use http_body::Body;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use tower::{BoxError, Service, ServiceExt};

use crate::{
    Error, ErrorKind,
    model::provider::malformed,
    util::{Limit, Timed},
};

/// A stream repeats its framing for every token, so this is far more than any turn.
const MAX_STREAM_BYTES: usize = 128 << 20;
/// A transport may hand over a whole body at once, and each limit is checked between chunks.
const MAX_CHUNK_BYTES: usize = 64 << 10;
/// As in the vendors' own libraries.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) type Request = http::Request<Full<Bytes>>;
type ReplyBody = UnsyncBoxBody<Bytes, Error>;
type Reply = http::Response<ReplyBody>;

#[derive(Clone)]
pub(super) struct Transport(Arc<dyn Fn(Request) -> BoxFuture<'static, Result<Reply, Error>> + Send + Sync>);

impl Transport {
    pub(super) fn new<S, B>(service: S) -> Self
    where
        S: Service<Request, Response = http::Response<B>, Error: Into<BoxError>, Future: Send>
            + Clone
            + Send
            + Sync
            + 'static,
        B: Body<Error: Into<BoxError>> + Send + 'static,
    {
        Self(Arc::new(move |request| {
            let reply = service.clone().oneshot(request);
            Box::pin(async {
                let to_bytes =
                    |frame: http_body::Frame<B::Data>| frame.map_data(|mut data| data.copy_to_bytes(data.remaining()));
                Ok(reply.await.map_err(failed)?.map(|body| body.map_frame(to_bytes).map_err(failed).boxed_unsync()))
            })
        }))
    }

    /// Over `client`, or else one that is built on first use.
    pub(super) fn reqwest(client: Option<reqwest::Client>) -> Self {
        let client = Arc::new(client.map_or_else(OnceLock::new, |client| Ok(client).into()));
        Self::new(tower::service_fn(move |request: Request| {
            // A redirect would carry the key to another host.
            let build = || {
                let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
                builder.connect_timeout(CONNECT_TIMEOUT).build().map_err(Error::internal)
            };
            let client = client.get_or_init(build).clone();
            async move {
                let request = reqwest::Request::try_from(request.map(reqwest::Body::wrap)).map_err(failed)?;
                client?.execute(request).await.map(http::Response::from).map_err(failed)
            }
        }))
    }

    pub(super) async fn send(&self, request: Request, stall_timeout: Duration) -> Result<Reply, Error> {
        Timed::new(self.0(request), Limit::of(stall_timeout)).await.ok_or_else(stalled)?
    }
}

/// The chunks of a body, which must neither stall nor grow without bound.
pub(super) fn chunks(body: ReplyBody, stall_timeout: Duration) -> impl Stream<Item = Result<Bytes, Error>> + Send {
    let start = (body.into_data_stream(), Bytes::new(), 0);
    stream::try_unfold(start, move |(mut body, mut rest, read)| async move {
        if rest.is_empty() {
            match Timed::new(body.next(), Limit::of(stall_timeout)).await.ok_or_else(stalled)? {
                Some(chunk) => rest = chunk?,
                None => return Ok(None),
            }
        }
        let chunk = rest.split_to(rest.len().min(MAX_CHUNK_BYTES));
        match read + chunk.len() {
            read if read > MAX_STREAM_BYTES => Err(malformed("is longer than the limit of 128 MiB for a stream")),
            read => Ok(Some((chunk, (body, rest, read)))),
        }
    })
}

/// A body as text. Reading stops once it has passed `max_bytes`.
pub(super) async fn start_of(
    chunks: impl Stream<Item = Result<Bytes, Error>>,
    max_bytes: usize,
) -> Result<String, Error> {
    let (mut chunks, mut bytes) = (pin!(chunks), Vec::new());
    while bytes.len() <= max_bytes
        && let Some(chunk) = chunks.try_next().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
}

fn stalled() -> Error {
    Error::new(ErrorKind::Timeout, "The model's reply stalled.")
}

/// Whatever fails in a transport is the network's doing, unless it says otherwise.
fn failed(error: impl Into<BoxError>) -> Error {
    let error = match error.into().downcast::<reqwest::Error>() {
        // The system has been trying to connect all that time, and more attempts would only hold up a failover.
        Ok(error) if error.is_connect() && error.is_timeout() => {
            return Error::from(error.without_url()).spend_retries();
        }
        // A URL may hold a key.
        Ok(error) => return error.without_url().into(),
        Err(error) => error,
    };
    let is_ours = error.is::<Error>();
    match Error::from(error) {
        error if error.kind() == ErrorKind::Internal && !is_ours => {
            Error::from(ErrorKind::NetworkError).with_source(error)
        }
        error => error,
    }
}
