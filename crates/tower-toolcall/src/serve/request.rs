//! Where a request becomes a [`Call`].

use std::{
    error::Error as StdError,
    future::poll_fn,
    iter,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::Arc,
    task::Poll,
    time::Duration,
};

use bytes::BufMut;
use futures_util::future::{Either, select};
use http::{
    Extensions, HeaderMap, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_TYPE},
    request::Parts,
};
use http_body::{Body, SizeHint};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tower::BoxError;

use super::{IdempotencyKey, response::Failure};
use crate::{
    Call, Caller, Error, ErrorKind,
    util::{Limit, Timed},
};

type Identify = Arc<dyn Fn(&Extensions) -> Option<Caller> + Send + Sync>;

/// How requests are read.
#[derive(Clone)]
pub(super) struct Reader {
    pub(super) max_body_bytes: usize,
    pub(super) body_timeout: Duration,
    pub(super) identify: Option<Identify>,
}

impl Reader {
    pub(super) fn new() -> Self {
        Self { max_body_bytes: 1 << 20, body_timeout: Duration::from_secs(30), identify: None }
    }

    /// A call on behalf of whoever sent the request.
    pub(super) fn call<T>(&self, head: Parts, input: T) -> Result<Call<T>, Error> {
        let identify = AssertUnwindSafe(|| self.identify.as_ref()?(&head.extensions));
        let caller = catch_unwind(identify).map_err(Error::from_panic)?;
        let key = IdempotencyKey::from_headers(&head.headers)?;
        let call = key.into_iter().fold(Call::new(input), Call::with_idempotency_key).with_extensions(head.extensions);
        Ok(match caller {
            Some(caller) => call.with_caller(caller),
            None => call,
        })
    }

    /// Refuses a `POST` whose body is not worth reading.
    pub(super) fn admit(&self, headers: &HeaderMap, size: SizeHint) -> Result<(), Failure> {
        // A page of another origin cannot send this type unless the server agrees to it first. That
        // is what stops a forged request, so it is asked of an empty body too.
        if !is_json(headers) {
            let error = Error::new(ErrorKind::InvalidArguments, "The Content-Type must be application/json.");
            return Err(Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error));
        }
        if declared_length(headers).unwrap_or(0).max(size.lower()) > self.max_body_bytes as u64 {
            let message = format!("The body is larger than the limit of {} bytes.", self.max_body_bytes);
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, Error::new(ErrorKind::InvalidArguments, message)));
        }
        Ok(())
    }

    /// The body of a `POST`.
    pub(super) async fn text(&self, body: impl Body<Error: Into<BoxError>> + Unpin) -> Result<String, Failure> {
        let (mut body, mut bytes) = (Limited::new(body, self.max_body_bytes), Vec::new());
        // Kept as they come, one-byte frames would take many times the limit, so each is copied.
        let reading = async {
            while let Some(frame) = body.frame().await {
                if let Ok(data) = frame?.into_data() {
                    bytes.put(data);
                }
            }
            Ok(())
        };
        let mut reading = pin!(reading);
        // hyper hands over even a body that came with its head only on the second poll, which needs no timer.
        let read = match select(reading.as_mut(), pin!(next_poll())).await {
            Either::Left((read, _)) => Some(read),
            Either::Right(((), reading)) => Timed::new(reading, Limit::of(self.body_timeout)).await,
        };
        let Some(read) = read else {
            let error = Error::new(ErrorKind::Timeout, "The body took too long to arrive, so nothing ran.");
            return Err(Failure::new(StatusCode::REQUEST_TIMEOUT, error));
        };
        read.map_err(unreadable)?;
        String::from_utf8(bytes).map_err(|_| Error::new(ErrorKind::InvalidArguments, "The body is not UTF-8.").into())
    }
}

/// Ends when it is polled again, which it asks for at once.
fn next_poll() -> impl Future<Output = ()> {
    let mut was_polled = false;
    poll_fn(move |cx| {
        if std::mem::replace(&mut was_polled, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

fn is_json(headers: &HeaderMap) -> bool {
    let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
}

fn declared_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

fn unreadable(cause: BoxError) -> Failure {
    // The limit that was passed may be that of a layer further out.
    let mut causes = iter::successors(Some::<&(dyn StdError + 'static)>(&*cause), |&cause| cause.source());
    let (status, message) = if causes.any(|cause| cause.is::<LengthLimitError>()) {
        (StatusCode::PAYLOAD_TOO_LARGE, "The body is larger than the limit.")
    } else {
        (StatusCode::BAD_REQUEST, "The body could not be read to its end, so nothing ran.")
    };
    Failure::new(status, Error::new(ErrorKind::InvalidArguments, message).with_source(cause))
}
