use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use tokio::time::Instant;
use tower::BoxError;

use super::{Claim, IdempotencyStore, Lease, outcome};
use crate::{
    Caller, Error, ErrorKind,
    layer::expiring::{Expiring, ExpiringMap},
    util::{after, lock},
};

/// How often a store that stays full says so.
const WARN_EVERY: Duration = Duration::from_secs(60);

/// An outcome of this size is kept even by a full store, as a note in its place would save little.
const SHORT_BYTES: usize = 512;

/// Keeps records in this process, until it ends. Clones share them.
///
/// When it is full it refuses new keys, and forgets none before it expires. The last quarter of its room is
/// kept for callers who have under a 64th of it, so that one caller cannot stop the others from writing.
///
/// ```
/// use tower_toolcall::layer::idempotency::{IdempotencyLayer, MemoryStore};
///
/// let layer = IdempotencyLayer::new().store(MemoryStore::with_limits(1_000_000, 1 << 30));
/// ```
#[derive(Clone)]
pub struct MemoryStore(Arc<Mutex<Table>>);

struct Table {
    records: ExpiringMap<Record>,
    warned: Option<Instant>,
}

struct Record {
    caller: Option<Caller>,
    fingerprint: Box<str>,
    state: State,
    expires: Instant,
}

enum State {
    Leased { owner: Box<str>, until: Instant },
    Finished(Box<str>),
}

impl MemoryStore {
    /// Makes a store that is full at 100,000 keys or 256 MiB of outcomes.
    pub fn new() -> Self {
        Self::with_limits(100_000, 256 << 20)
    }

    /// Makes a store that is full at this many keys or bytes of outcomes.
    ///
    /// The outcome that fills the store is kept whole. A write that was still running then gets its result as usual,
    /// but an outcome of over 512 bytes is kept as its code alone, so a repeat of one that succeeded is `RESULT_LOST`.
    pub fn with_limits(keys: usize, bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(Table { records: ExpiringMap::new(keys, bytes), warned: None })))
    }

    /// The records that have not expired.
    fn table(&self) -> MutexGuard<'_, Table> {
        let mut table = lock(&self.0);
        table.records.remove_expired(Instant::now());
        table
    }
}

impl Table {
    fn remove_if(&mut self, key: &str, applies: impl FnOnce(&State) -> bool) -> Option<Record> {
        self.records.remove_if(key, |record| applies(&record.state))
    }

    fn replace_if(&mut self, key: &str, applies: impl FnOnce(&State) -> bool, state: State, keep: Duration) -> bool {
        let expires = after(Instant::now(), keep);
        self.remove_if(key, applies)
            .map(|record| self.records.insert(key, Record { state, expires, ..record }))
            .is_some()
    }

    fn find(&self, key: &str, fingerprint: &str) -> Option<Claim> {
        self.records.by_key().get(key).map(|record| match &record.state {
            _ if *record.fingerprint != *fingerprint => Claim::Conflict,
            State::Finished(outcome) => Claim::Finished(outcome.to_string()),
            state if state.is_abandoned() => Claim::Abandoned,
            State::Leased { .. } => Claim::Running,
        })
    }

    fn ensure_room(&mut self, caller: &Option<Caller>) -> Result<(), BoxError> {
        const FULL: &str =
            "the idempotency store is full, or a caller has used its share: see `MemoryStore::with_limits`";
        if self.records.admits_key(caller) {
            return Ok(());
        }
        if self.warned.is_none_or(|warned| warned.elapsed() >= WARN_EVERY) {
            self.warned = Some(Instant::now());
            tracing::warn!(keys = self.records.by_key().len(), "{FULL}");
        }
        Err(FULL.into())
    }
}

impl Expiring for Record {
    fn caller(&self) -> &Option<Caller> {
        &self.caller
    }

    fn bytes(&self) -> usize {
        if let State::Finished(outcome) = &self.state { outcome.len() } else { 0 }
    }

    fn expires(&self) -> Instant {
        self.expires
    }
}

impl State {
    fn leased(lease: Lease<'_>) -> Self {
        Self::Leased { owner: lease.owner.into(), until: after(Instant::now(), lease.duration) }
    }

    fn is_owned_by(&self, token: &str) -> bool {
        matches!(self, Self::Leased { owner, .. } if **owner == *token)
    }

    fn is_abandoned(&self) -> bool {
        matches!(self, Self::Leased { until, .. } if *until <= Instant::now())
    }
}

impl IdempotencyStore for MemoryStore {
    async fn claim(&self, key: &str, fingerprint: &str, lease: Lease<'_>) -> Result<Claim, BoxError> {
        self.claim_as(None, key, fingerprint, lease).await
    }

    async fn claim_as(
        &self,
        caller: Option<&Caller>,
        key: &str,
        fingerprint: &str,
        lease: Lease<'_>,
    ) -> Result<Claim, BoxError> {
        let (mut table, caller) = (self.table(), caller.cloned());
        if let Some(found) = table.find(key, fingerprint) {
            return Ok(found);
        }
        table.ensure_room(&caller)?;
        let (state, expires) = (State::leased(lease), after(Instant::now(), lease.keep));
        table.records.insert(key, Record { caller, fingerprint: fingerprint.into(), state, expires });
        Ok(Claim::New)
    }

    async fn peek(&self, key: &str, fingerprint: &str) -> Result<Option<Claim>, BoxError> {
        Ok(self.table().find(key, fingerprint))
    }

    async fn take_over(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        Ok(self.table().replace_if(key, State::is_abandoned, State::leased(lease), lease.keep))
    }

    async fn renew(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        Ok(self.table().replace_if(key, |state| state.is_owned_by(lease.owner), State::leased(lease), lease.keep))
    }

    async fn finish(&self, key: &str, owner: &str, outcome: &str, keep: Duration) -> Result<bool, BoxError> {
        let mut table = self.table();
        let has_room = table.records.by_key().get(key).is_none_or(|record| table.records.admits_bytes(&record.caller));
        let kept = if has_room || outcome.len() <= SHORT_BYTES { outcome.into() } else { gist(outcome).into() };
        Ok(table.replace_if(key, |state| state.is_owned_by(owner), State::Finished(kept), keep))
    }

    async fn release(&self, key: &str, owner: &str) -> Result<bool, BoxError> {
        Ok(self.table().remove_if(key, |state| state.is_owned_by(owner)).is_some())
    }
}

/// What a repeat has to know of an outcome for which there is no room.
fn gist(whole: &str) -> String {
    outcome::write(Err(Error::from(outcome::read(whole).map_or_else(|error| error.kind(), |_| ErrorKind::ResultLost))))
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

opaque_debug!(MemoryStore);
