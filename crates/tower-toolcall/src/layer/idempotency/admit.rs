//! Decides whether a keyed call runs, waits, or gets an earlier outcome.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::time::{Instant, sleep_until};
use tower::{BoxError, Service};

use super::{
    Claim, Reconcile, Settlement,
    backlog::Change,
    keeper::{Held, Opening},
    outcome,
    record::{Candidates, Record, Spellings, store_failed},
    run,
};
use crate::{
    Call, Error, ErrorKind, Reply,
    kit::WhenReady,
    util::{Limit, Timed, after},
};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub(super) async fn call<S>(records: Candidates, inner: S, call: Call) -> Result<Reply, Error>
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Send + 'static,
{
    call.ensure_may_start()?;
    call.ensure_in_time()?;
    if let Some(reply) = former_outcome(&records.elsewhere, &call).await.map_err(|error| call.pass_on(error))? {
        return Ok(call.carry_mark(reply));
    }
    let Some(current) = &records.current else {
        let context = call.context().clone();
        return WhenReady::new(inner, call).await.map_err(|error| context.pass_on(error));
    };
    let call = call.with_idempotency_key(&current.canonical.key);
    let former_key = records.elsewhere.first().map(|former| &former.canonical.key);
    let call = former_key.into_iter().fold(call, Call::with_former_idempotency_key);
    match admit_either(current, &call).await.map_err(|error| call.pass_on(error))? {
        Admission::Run(held) => run::under(held, inner, call).await,
        Admission::Replay(reply) => Ok(call.carry_mark(reply)),
    }
}

enum Admission {
    Run(Held),
    Replay(Reply),
}

/// The outcome that the call has under a key of format version 1, if any.
async fn former_outcome(records: &[Spellings], call: &Call) -> Result<Option<Reply>, Error> {
    for former in records {
        let found = Timed::new(former.canonical.peek(), Limit::until(call.deadline())).await;
        if found.unwrap_or_else(|| Err("the deadline passed".into())).map_err(store_failed)?.is_some() {
            // The hook has to look for the write under the key that it was made with.
            match admit_either(former, &call.clone().with_idempotency_key(&former.canonical.key)).await? {
                Admission::Run(held) => held.end(Change::Release.into()).await,
                Admission::Replay(reply) => return Ok(Some(reply)),
            }
        }
    }
    Ok(None)
}

async fn admit_either(records: &Spellings, call: &Call) -> Result<Admission, Error> {
    match (admit(&records.canonical, call).await, &records.as_spelt) {
        (Err(error), Some(former)) if error.kind() == ErrorKind::KeyConflict => admit(former, call).await,
        (admission, _) => admission,
    }
}

async fn admit(record: &Arc<Record>, call: &Call) -> Result<Admission, Error> {
    let mut found = claim(record, call).await.map_err(store_failed)?;
    if found.0 == Claim::New {
        return Ok(Admission::Run(found.1));
    }
    let earlier = call.join_write(record.effect);
    let patience = after(Instant::now(), record.settings.wait);
    let patience = call.deadline().map_or(patience, |deadline| deadline.min(patience));
    let mut pause = FIRST_PAUSE;
    let admission = loop {
        match found {
            (Claim::New, held) => break Ok(held),
            (Claim::Conflict, _) => break Err(Error::from(ErrorKind::KeyConflict).not_started()),
            (Claim::Finished(text), _) => return earlier.end(outcome::read(&text)).map(Admission::Replay),
            (Claim::Abandoned, _) => {
                tracing::warn!(key = record.key, "an earlier write with this key has an unknown outcome");
                let Some(hook) = &record.settings.reconcile else { return Err(unknown()) };
                let taken = record.open(Opening::TakeOver, call).await;
                if let (Claim::New, held) = taken.map_err(|cause| unknown().with_source(cause))? {
                    let question = Call::from_parts(call.input().clone(), earlier.context().clone());
                    match reconcile(&**hook, record.timeout, held, question).await? {
                        Admission::Run(held) => {
                            call.rule_out_earlier_write();
                            break Ok(held);
                        }
                        replay => return earlier.end(Ok(replay)),
                    }
                }
            }
            (Claim::Running, _) => {
                if let Some(in_progress) = record.settings.jobs.get(&record.key) {
                    return Err(in_progress);
                }
            }
        }
        if Instant::now() >= patience {
            return Err(not_ended());
        }
        sleep_until(patience.min(Instant::now() + pause)).await;
        pause = LONGEST_PAUSE.min(pause * 2);
        found = claim(record, call).await.map_err(|cause| not_ended().with_source(cause))?;
    };
    earlier.withdraw();
    admission.map(Admission::Run)
}

/// What the store has under the key, once it has been told all that this process knows of it.
async fn claim(record: &Arc<Record>, call: &Call) -> Result<(Claim, Held), BoxError> {
    let found = record.open(Opening::Claim, call).await?;
    if !matches!(found.0, Claim::New | Claim::Finished(_)) && record.settings.backlog.flush(record).await {
        return record.open(Opening::Claim, call).await;
    }
    Ok(found)
}

async fn reconcile(hook: &Reconcile, timeout: Duration, mut held: Held, call: Call) -> Result<Admission, Error> {
    let limit = Limit { wait: timeout, deadline: call.deadline() };
    let context = call.context().clone();
    let asking = AssertUnwindSafe(async { hook(call).await }).catch_unwind();
    let error = match Timed::new(asking, limit).await {
        Some(Ok(Ok(Settlement::DidNotHappen))) => {
            held.if_dropped = Change::Release.into();
            return Ok(Admission::Run(held));
        }
        Some(Ok(Ok(Settlement::Happened(result)))) => {
            let reply = context.carry_mark(Reply::new(result));
            held.end(Change::Finish(outcome::write(Ok(reply.clone()))).into()).await;
            return Ok(Admission::Replay(reply));
        }
        Some(Ok(Ok(Settlement::Unknown))) => unknown(),
        Some(Ok(Err(error))) => unknown().with_source(error),
        Some(Err(panic)) => unknown().with_source(Error::from_panic(panic)),
        None => unknown().with_source("the reconcile hook took too long"),
    };
    held.end(Change::Abandon.into()).await;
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
