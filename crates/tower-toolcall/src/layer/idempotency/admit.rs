//! Decides whether a keyed call runs, waits, or gets an earlier outcome.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::time::{Instant, sleep_until};
use tower::{BoxError, Service};

use super::{
    Claim, Reconcile, Settlement,
    keeper::{Ending, Held, Opening, Record},
    outcome, write,
};
use crate::{
    Call, Error, ErrorKind, Reply,
    util::{Limit, Timed, after},
};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub(super) async fn call<S>(record: Arc<Record>, inner: S, call: Call) -> Result<Reply, Error>
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Send + 'static,
{
    call.ensure_unwritten()?;
    if call.is_past_deadline() {
        return Err(Error::too_late());
    }
    let call = call.with_idempotency_key(&record.key);
    match admit(&record, &call).await? {
        Admission::Run(held) => write::run(held, inner, call).await,
        Admission::Replay(reply) => Ok(reply),
    }
}

enum Admission {
    Run(Held),
    Replay(Reply),
}

async fn admit(record: &Arc<Record>, call: &Call) -> Result<Admission, Error> {
    let mut found = record.open(Opening::Claim, call).await.map_err(Error::store_unavailable)?;
    if found.0 == Claim::New {
        return Ok(Admission::Run(found.1));
    }
    // The earlier call's write counts as this one's, so that a layer which cuts the wait short knows of it.
    let (earlier, inside) = call.begin_write(record.effect)?;
    let patience = after(Instant::now(), record.settings.wait);
    let patience = call.deadline().map_or(patience, |deadline| deadline.min(patience));
    let mut pause = FIRST_PAUSE;
    let admission = loop {
        match found {
            (Claim::New, held) => break Ok(held),
            (Claim::Conflict, _) => break Err(ErrorKind::KeyConflict.into()),
            (Claim::Finished(text), _) => {
                return outcome::read(&text).map(Admission::Replay).map_err(|error| earlier.fail(error));
            }
            (Claim::Abandoned, _) => {
                tracing::warn!(key = record.key, "an earlier write with this key has an unknown outcome");
                let Some(hook) = &record.settings.reconcile else { return Err(unknown()) };
                let taken = record.open(Opening::TakeOver, call).await;
                if let (Claim::New, held) = taken.map_err(|cause| unknown().with_source(cause))? {
                    let question = Call::from_parts(call.input().clone(), inside.clone());
                    match reconcile(&**hook, record.timeout, held, question).await? {
                        Admission::Run(held) => break Ok(held),
                        replay => return Ok(replay),
                    }
                }
            }
            (Claim::Running, _) => {}
        }
        if Instant::now() >= patience {
            return Err(not_ended());
        }
        sleep_until(patience.min(Instant::now() + pause)).await;
        pause = LONGEST_PAUSE.min(pause * 2);
        found = record.open(Opening::Claim, call).await.map_err(|cause| not_ended().with_source(cause))?;
    };
    earlier.withdraw();
    admission.map(Admission::Run)
}

async fn reconcile(hook: &Reconcile, timeout: Duration, held: Held, call: Call) -> Result<Admission, Error> {
    let limit = Limit { wait: timeout, deadline: call.deadline() };
    let asking = AssertUnwindSafe(async { hook(call).await }).catch_unwind();
    let error = match Timed::new(asking, limit).await {
        Some(Ok(Ok(Settlement::DidNotHappen))) => return Ok(Admission::Run(held)),
        Some(Ok(Ok(Settlement::Happened(result)))) => {
            let reply = Reply::new(result);
            held.end(Ending::Finished(outcome::write(Ok(reply.clone())))).await;
            return Ok(Admission::Replay(reply));
        }
        Some(Ok(Ok(Settlement::Unknown))) => unknown(),
        Some(Ok(Err(error))) => unknown().with_source(error),
        Some(Err(panic)) => unknown().with_source(Error::from_panic(panic)),
        None => unknown().with_source("the reconcile hook took too long"),
    };
    held.end(Ending::Unknown).await;
    Err(error)
}

fn unknown() -> Error {
    let message = "This call was made before, and may or may not have taken effect, so it was not run again. \
                   Do not repeat it: check whether it did, or tell the user.";
    Error::new(ErrorKind::OutcomeUnknown, message)
}

/// Not a retryable code: a model would retry under a new key.
fn not_ended() -> Error {
    let message = "This call was made before and has no outcome yet, so it was not run again. It may still take \
                   effect. Do not repeat it as a new call: check later whether it did, or tell the user.";
    Error::new(ErrorKind::OutcomeUnknown, message)
}
