//! Sends a write's only request, and knows whether it left.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use reqwest::{RequestBuilder, Response};

use super::{Classify, classify_write_status, reqwest::unless_failed};
use crate::{Error, ErrorKind};

/// Sends the one request of a writing function.
pub trait SendWrite {
    /// Sends the request and [classifies](Classify::classify) the result.
    ///
    /// A connection that could not be made, a 408 and a 429 are marked
    /// [`nothing_written`](Error::nothing_written), so the call may be retried. A failure after a
    /// redirect says nothing of the first request, and leaves the outcome unknown. A 307 or 308
    /// is not followed, as that would send the write again.
    fn send_write(self) -> impl Future<Output = Result<Response, Error>> + Send;
}

impl SendWrite for RequestBuilder {
    async fn send_write(self) -> Result<Response, Error> {
        let (client, request) = self.build_split();
        let mut request = request.map_err(|error| Error::from(error).nothing_written())?;
        let mut url = request.url().clone();
        // reqwest reports a failure to follow a redirect just as it does a failure to connect at
        // all. Only the body can tell them apart: it is untouched until there is a connection.
        let left = Arc::new(AtomicBool::new(false));
        let body = Watched { body: request.body_mut().take().unwrap_or_default(), left: left.clone() };
        *request.body_mut() = Some(reqwest::Body::wrap(body));

        let response = match client.execute(request).await {
            Ok(response) => response,
            Err(error) if error.is_connect() && !left.load(SeqCst) => return Err(Error::from(error).nothing_written()),
            Err(error) => return Err(error.into()),
        };
        url.set_fragment(response.url().fragment());
        if *response.url() == url {
            let failure = classify_write_status(response.status(), response.headers());
            return unless_failed(response, failure);
        }
        response.classify().map_err(|error| {
            Error::new(ErrorKind::UpstreamError, "The service sent a redirect, which led to an error.")
                .with_source(error)
        })
    }
}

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

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
