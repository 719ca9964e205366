//! A gate's table as one call's [`IdempotencyStore`].
//!
//! The idempotency layer already holds a record through a write, whatever its caller and its store do. A write without
//! a key is given a random one for that layer, and is filed here under its [`CallKey`](crate::CallKey) instead.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tower::BoxError;
use tracing::Instrument;

use super::{
    GateLayer,
    table::{Change, Entry, Seen, Subject, key_of, new_id},
    write::{self, Ending, Handover, PROMPT, Started, Verdict, Write},
};
use crate::{
    Call, Error,
    layer::idempotency::{Claim, IdempotencyStore, Lease, has_succeeded, outcome, within},
    util::lock,
    write::Running,
};

/// How long an entry point is given to send an answer before its record goes. A crash in that time loses nothing.
const SENDING: Duration = Duration::from_millis(50);

pub(super) struct CallRecords {
    gate: Arc<GateLayer>,
    call: Subject,
    /// Where the record is, if the call has no key.
    filed_under: Option<String>,
    arrived: Instant,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The record as this call last saw it. Before its first look, the guess is that there is none.
    seen: Option<Seen<Write>>,
    /// The id of its own write, until that has been logged as unknown.
    started: Option<String>,
    awaited: Option<String>,
    /// The write whose result this call has.
    answers: Option<String>,
    /// How its own function failed. The idempotency layer stores no failure that wrote nothing.
    failure: Option<Error>,
    is_repeat: bool,
    has_left: bool,
}

impl CallRecords {
    pub(super) fn keyed(gate: &Arc<GateLayer>, call: &Call) -> Self {
        let (gate, call) = (gate.clone(), Subject::of(call));
        Self { gate, call, filed_under: None, arrived: Instant::now(), progress: Mutex::default() }
    }

    pub(super) fn unkeyed(gate: &Arc<GateLayer>, call: &Call) -> Self {
        Self { filed_under: Some(key_of(call)), ..Self::keyed(gate, call) }
    }

    /// Whether the call was given the outcome of an earlier one.
    pub(super) fn is_repeat(&self) -> bool {
        self.progress().is_repeat
    }

    /// Keeps a failure for the repeats that wait. If the call was only turned away, they take their own chance.
    pub(super) fn note_failure(&self, error: &Error) {
        self.progress().failure = (!error.was_turned_away() && !error.is_open_ended()).then(|| error.clone());
    }

    /// The caller waits no longer, so a result that comes now does not reach it.
    pub(super) fn leave(&self) {
        self.progress().has_left = true;
    }

    /// The caller is being given a write's result. If that is in time, the same call is a new write from now on.
    pub(super) fn answer(self: Arc<Self>, running: Running) {
        let answers = self.progress().answers.take().filter(|_| self.arrived.elapsed() <= PROMPT);
        let Some(id) = answers else { return };
        let task = async move {
            let _running = running;
            sleep(SENDING).await;
            let removing = self.update("", |found| (write::answered(found, &id), ()));
            if let Err(error) = within(self.gate.settings.store_timeout, removing).await {
                tracing::warn!(id, %error, "an answer was not recorded, so the next repeat may get the same result");
            }
        };
        tokio::spawn(task.in_current_span());
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        lock(&self.progress)
    }

    async fn update<V>(
        &self,
        key: &str,
        decide: impl Fn(Option<&Entry<Write>>) -> (Change<Write>, V),
    ) -> Result<V, BoxError> {
        let (key, guess) = (self.filed_under.as_deref().unwrap_or(key), self.progress().seen.take());
        let (verdict, seen) = self.gate.table.update_from(Some(guess), key, self.call.caller.as_ref(), decide).await?;
        self.progress().seen = seen;
        Ok(verdict)
    }

    fn start(&self, key: &str, fingerprint: &str, lease: Lease<'_>) -> Entry<Write> {
        let started = Started {
            id: new_id(self.filed_under.as_deref().unwrap_or(key)),
            fingerprint: fingerprint.into(),
            call: self.call.clone(),
            has_key: self.filed_under.is_none(),
            owner: String::new(),
            last_attempt: lease.duration.saturating_sub(self.gate.settings.lease),
            is_awaited: false,
        };
        leased(started, lease)
    }

    async fn admit(&self, start: &Entry<Write>) -> Result<Claim, BoxError> {
        loop {
            let awaited = self.progress().awaited.clone();
            let outcome = match self.update("", |found| write::admit(found, awaited.as_deref(), start)).await? {
                Verdict::Run => return Ok(Claim::New),
                Verdict::Unknown => return Ok(Claim::Abandoned),
                Verdict::Wait(id) => {
                    self.progress().awaited = id;
                    return Ok(Claim::Running);
                }
                Verdict::Replay { id, outcome } => {
                    self.progress().answers = Some(id);
                    Some(outcome)
                }
                Verdict::Collect => match self.gate.table.get::<Handover>(&awaited.unwrap_or_default()).await? {
                    Some(handover) => handover.record.outcome,
                    None => return Ok(Claim::Abandoned),
                },
            };
            let mut progress = self.progress();
            (progress.awaited, progress.is_repeat) = (None, outcome.is_some());
            if let Some(outcome) = outcome {
                return Ok(Claim::Finished(outcome));
            }
        }
    }

    /// Ends the write of `owner`, once those who wait for it can find its `outcome`. Gives its id, if it was theirs.
    async fn end(
        &self,
        key: &str,
        owner: &str,
        outcome: Option<&str>,
        ending: Ending<'_>,
    ) -> Result<Option<String>, BoxError> {
        let ending = &ending;
        let end = |has_handover: bool| {
            self.update(key, move |found| match owned_by(found, owner) {
                Some(write) if write.is_awaited && !has_handover => (Change::Keep, Some((write.id.clone(), false))),
                Some(write) => (write.end(ending), Some((write.id.clone(), true))),
                None => (Change::Keep, None),
            })
        };
        let mut ended = end(false).await?;
        if let Some((id, false)) = &ended {
            let handover = Handover { outcome: outcome.map(str::to_owned) }.entry();
            let put = |_: Option<&Entry<Handover>>| (Change::Put(handover.clone()), ());
            // A store that is full refuses it. The write must end all the same, and those who wait are then in doubt.
            if let Err(error) = self.gate.table.update_from(Some(None), id, self.call.caller.as_ref(), put).await {
                tracing::warn!(id, %error, "the outcome of a write was not left for the repeats that wait for it");
            }
            ended = end(true).await?;
        }
        Ok(ended.map(|(id, _)| id))
    }
}

fn owned_by<'a>(found: Option<&'a Entry<Write>>, owner: &str) -> Option<&'a Started> {
    found?.started().filter(|write| write.owner == owner)
}

fn leased(write: Started, lease: Lease<'_>) -> Entry<Write> {
    let record = Write::Started(Started { owner: lease.owner.into(), ..write });
    Entry { record, due_in: lease.duration, expires_in: lease.keep }
}

fn lease_if_any(write: Option<&Started>, lease: Lease<'_>) -> (Change<Write>, bool) {
    write.map_or((Change::Keep, false), |write| (Change::Put(leased(write.clone(), lease)), true))
}

impl IdempotencyStore for CallRecords {
    async fn claim(&self, key: &str, fingerprint: &str, lease: Lease<'_>) -> Result<Claim, BoxError> {
        let start = self.start(key, fingerprint, lease);
        self.progress().started = start.started().map(|write| write.id.clone());
        if self.filed_under.is_some() {
            return self.admit(&start).await;
        }
        self.update(key, |found| match found {
            Some(found) => (Change::Keep, write::find(found, fingerprint)),
            None => (Change::Put(start.clone()), Claim::New),
        })
        .await
    }

    async fn peek(&self, key: &str, fingerprint: &str) -> Result<Option<Claim>, BoxError> {
        Ok(self.gate.table.get(key).await?.map(|found| write::find(&found, fingerprint)))
    }

    async fn take_over(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        self.update(key, |found| lease_if_any(found.and_then(Entry::unknown), lease)).await
    }

    async fn renew(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        let abandoned = self.progress().started.take_if(|_| lease.duration.is_zero());
        if let Some(id) = abandoned {
            tracing::warn!(id, function = self.call.function, "a write has an unknown outcome");
        }
        self.update(key, |found| lease_if_any(owned_by(found, lease.owner), lease)).await
    }

    async fn finish(&self, key: &str, owner: &str, outcome: &str, keep: Duration) -> Result<bool, BoxError> {
        let is_answered_promptly = !self.progress().has_left && self.arrived.elapsed() <= PROMPT;
        let ending = match self.filed_under {
            None => Ending::Kept { outcome, keep },
            Some(_) if has_succeeded(outcome) => Ending::Written { outcome, is_answered_promptly },
            Some(_) => Ending::Void,
        };
        let Some(id) = self.end(key, owner, Some(outcome), ending).await? else { return Ok(false) };
        self.progress().answers = Some(id);
        Ok(true)
    }

    async fn release(&self, key: &str, owner: &str) -> Result<bool, BoxError> {
        let failure = self.progress().failure.clone().map(|error| outcome::write(Err(error)));
        Ok(self.end(key, owner, failure.as_deref(), Ending::Void).await?.is_some())
    }
}
