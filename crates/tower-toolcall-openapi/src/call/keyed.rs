//! Sends a write again under its idempotency key, which lets the server make it only once.
//!
//! The library starts a write once, so these attempts are all within that one start. The function stays a write to
//! everything outside, as the same call from a model would get another key.

use std::time::Duration;

use futures_util::{StreamExt, stream::FuturesUnordered};
use http::{HeaderValue, StatusCode};
use tokio::time::{Instant, sleep_until};
use tower_toolcall::{__private::short_digest, CallContext, Effect, Error, ErrorKind};
use uuid::Uuid;

use super::{after_an_earlier_attempt, transport::Failure};

const ATTEMPTS: u32 = 3;
const BACKOFF: Duration = Duration::from_millis(200);

/// The call's own key, or else a random one.
pub(super) fn key(call: &CallContext) -> HeaderValue {
    let key = match (call.idempotency_key(), call.caller()) {
        (None, _) => Uuid::new_v4().to_string(),
        // No layer has scoped it, so another caller who chose the same key would get this one's result.
        (Some(key), Some(caller)) if !call.holds_key(key) => short_digest(format!("{:?}", (caller.as_str(), key)), 32),
        (Some(key), _) if !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic()) => key.to_owned(),
        (Some(key), _) => short_digest(key, 32),
    };
    key.parse().expect("a key is visible ASCII")
}

/// Makes attempts until one is answered for good. `timeout` is the function's, which ends them all.
///
/// An attempt that has taken half of the time that was left is joined by the next. It is not dropped, as it may be
/// about to succeed.
pub(super) async fn send<T, F>(attempt: impl Fn() -> F, effect: Effect, timeout: Duration) -> Result<T, Error>
where
    F: Future<Output = Result<T, Failure>>,
{
    let start = Instant::now();
    let time_left = || timeout.saturating_sub(start.elapsed()).min(Duration::from_secs(86_400));
    let (mut running, mut started, mut next) = (FuturesUnordered::new(), 0, Some(start));
    let mut doubt: Option<Error> = None;
    loop {
        let Failure { error, is_in_doubt, status } = tokio::select! {
            biased;
            Some(outcome) = running.next() => match outcome {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            },
            () = sleep_until(next.unwrap_or(start)), if next.is_some() => {
                running.push(attempt());
                started += 1;
                next = (started < ATTEMPTS).then(|| Instant::now() + time_left() / 2);
                continue;
            }
        };
        // A server that is still at work on the key refuses it with a 409.
        let may_be_busy = (doubt.is_some() || !running.is_empty()) && status == Some(StatusCode::CONFLICT);
        let wait = error.retry_after().unwrap_or((BACKOFF * started).min(time_left() / 8));
        let goes_on = started < ATTEMPTS && (error.is_retryable() || may_be_busy) && wait < time_left() / 2;
        next = goes_on.then(|| Instant::now() + wait);
        if is_in_doubt && doubt.is_none() {
            doubt = Some(error.clone());
        }
        if !goes_on && running.is_empty() {
            return Err(match doubt {
                None if started == 1 => error,
                None => error.spend_retries(),
                Some(_) if effect == Effect::Idempotent && !error.is_retryable() => after_an_earlier_attempt(error),
                Some(doubt) => in_doubt(doubt),
            });
        }
    }
}

/// The same failure, with nothing that says that no write was made: no later refusal shows that.
fn in_doubt(error: Error) -> Error {
    let kind = if error.is_retryable() { error.kind() } else { ErrorKind::UpstreamError };
    Error::new(kind, error.message().to_owned()).with_source(error).spend_retries()
}
