//! Sends a write's only request once, whatever the client is set to follow or retry.
//!
//! reqwest has no such settings for one request, and its response does not say whether a redirect
//! was followed. So the request is made to tell:
//!
//! - Its body is a stream of unknown size, which cannot be copied. That rules out reqwest's retries,
//!   and every redirect that keeps the method.
//! - The other redirects turn it into a `GET`, for which the client must drop the headers that
//!   describe a body (RFC 9110, section 15.4). We share the bytes of one of them, see it dropped, and
//!   stop before the `GET` is sent.
//!
//! reqwest does not promise when it drops a header. If it came to do so sooner, writes would be taken for redirected,
//! and their outcomes for unknown. If later, the response's URL would still show any redirect that ends elsewhere.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue,
    header::{CONTENT_LENGTH, TRANSFER_ENCODING},
};
use http_body::{Body, Frame};
use reqwest::{Request, RequestBuilder, Response};

use super::{classify_write_status, reqwest::unless_failed};
use crate::{Error, ErrorKind};

/// Sends the only request of a write, and reports whether a failure may have changed anything.
///
/// ```
/// use serde_json::{Value, json};
/// use tower_toolcall::{Error, SendWrite};
///
/// async fn refund(client: &reqwest::Client, url: &str, order: u64) -> Result<Value, Error> {
///     let response = client.post(url).json(&json!({"order": order})).send_write().await?;
///     Ok(response.json().await?)
/// }
/// ```
pub trait SendWrite {
    /// Sends the request at most once, whatever redirect and retry policies the client has.
    ///
    /// # Errors
    ///
    /// Fails as [`Classify::classify`](crate::Classify::classify) does. A request that could not be built, a connection
    /// that could not be made, a 408 and a 429 are marked [`nothing_written`](Error::nothing_written), so the call may
    /// be retried.
    ///
    /// A redirect is an `UPSTREAM_ERROR` that leaves the write's outcome unknown, since servers send one both after a
    /// write and in place of it.
    fn send_write(self) -> impl Future<Output = Result<Response, Error>> + Send;
}

impl SendWrite for RequestBuilder {
    async fn send_write(self) -> Result<Response, Error> {
        let response = send_once(self).await?;
        let failure = classify_write_status(response.status(), response.headers());
        unless_failed(response, failure)
    }
}

/// Gives the response to this very request.
pub(super) async fn send_once(request: RequestBuilder) -> Result<Response, Error> {
    let (client, request) = request.build_split();
    let mut request = request.map_err(|error| Error::from(error).nothing_written())?;
    let mut url = request.url().clone();
    let watch = Watch::attach(&mut request);

    let mut sending = pin!(client.execute(request));
    let sent = poll_fn(|cx| match sending.as_mut().poll(cx) {
        Poll::Pending if watch.is_redirected() => Poll::Ready(None),
        poll => poll.map(Some),
    });
    let response = match sent.await.ok_or_else(redirected)? {
        Ok(response) => response,
        Err(error) if (error.is_connect() || error.is_builder()) && !watch.has_left() => {
            return Err(Error::from(error).nothing_written());
        }
        Err(error) => return Err(error.into()),
    };
    url.set_fragment(response.url().fragment());
    if *response.url() == url { Ok(response) } else { Err(redirected()) }
}

fn redirected() -> Error {
    Error::new(ErrorKind::UpstreamError, "The service answered with a redirect, which a write does not follow.")
}

/// What has become of a request that the client now owns.
struct Watch {
    left: Arc<AtomicBool>,
    /// The value of the header that frames the body.
    framing: Bytes,
}

impl Watch {
    fn attach(request: &mut Request) -> Self {
        let (body, left) = (request.body_mut().take().unwrap_or_default(), Arc::<AtomicBool>::default());
        let framing = share_framing(request.headers_mut(), body.size_hint().exact());
        *request.body_mut() = Some(reqwest::Body::wrap(Watched { body, left: left.clone() }));
        Self { left, framing }
    }

    fn has_left(&self) -> bool {
        self.left.load(SeqCst)
    }

    /// Until it makes a `GET` of the request, the client keeps a copy of all its headers.
    fn is_redirected(&self) -> bool {
        self.has_left() && self.framing.is_unique()
    }
}

/// Sets the header that frames a body of `length`, unless the author has, and gives the bytes of its value.
///
/// `Content-Type` would not do, as an HTTP/2 connection keeps that value in its compression table.
fn share_framing(headers: &mut HeaderMap, length: Option<u64>) -> Bytes {
    let given = [TRANSFER_ENCODING, CONTENT_LENGTH].into_iter().find_map(|name| Some((headers.remove(&name)?, name)));
    let (value, name) = given.unwrap_or_else(|| match length {
        Some(length) => (length.into(), CONTENT_LENGTH),
        None => (HeaderValue::from_static("chunked"), TRANSFER_ENCODING),
    });
    let shared = Bytes::copy_from_slice(value.as_bytes());
    headers.insert(name, HeaderValue::from_maybe_shared(shared.clone()).expect("it was a header's value"));
    shared
}

/// A body that notes when a connection takes it. It gives no size, as one known to be empty would be sent again.
struct Watched {
    body: reqwest::Body,
    left: Arc<AtomicBool>,
}

impl Body for Watched {
    type Data = Bytes;
    type Error = reqwest::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        self.left.store(true, SeqCst);
        Pin::new(&mut self.body).poll_frame(cx)
    }

    /// hyper asks this as it writes the head, and never polls a body that is empty.
    fn is_end_stream(&self) -> bool {
        self.left.store(true, SeqCst);
        self.body.is_end_stream()
    }
}
