use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;
use tower::BoxError;

use super::{Claim, IdempotencyStore, Lease};
use crate::util::after;

/// Keeps records in this process, until it ends. Clones share them.
///
/// When it is full it refuses new keys, and forgets none before it expires.
#[derive(Clone)]
pub struct MemoryStore {
    table: Arc<Mutex<Table>>,
    max_keys: usize,
    max_bytes: usize,
}

#[derive(Default)]
struct Table {
    records: HashMap<Arc<str>, Record>,
    by_expiry: BTreeSet<(Instant, Arc<str>)>,
    outcome_bytes: usize,
}

struct Record {
    fingerprint: Box<str>,
    state: State,
    expires: Instant,
}

enum State {
    Leased { owner: Box<str>, until: Instant },
    Finished(Box<str>),
}

impl MemoryStore {
    /// A store that is full at 100,000 keys or 256 MiB of outcomes.
    pub fn new() -> Self {
        Self::with_limits(100_000, 256 << 20)
    }

    /// A store that is full at this many keys or bytes of outcomes.
    ///
    /// A write that has its key always gets to store its outcome, so those that are running may pass `bytes`.
    pub fn with_limits(keys: usize, bytes: usize) -> Self {
        Self { table: Arc::default(), max_keys: keys, max_bytes: bytes }
    }

    /// The records that have not expired.
    fn table(&self) -> MutexGuard<'_, Table> {
        let (mut table, now) = (self.table.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        while let Some((_, key)) = table.by_expiry.first().filter(|(expires, _)| *expires <= now).cloned() {
            table.remove(&key);
        }
        table
    }
}

impl Table {
    fn insert(&mut self, key: &str, fingerprint: Box<str>, state: State, keep: Duration) {
        let (key, expires) = (Arc::<str>::from(key), after(Instant::now(), keep));
        self.outcome_bytes += state.outcome_bytes();
        self.by_expiry.insert((expires, key.clone()));
        self.records.insert(key, Record { fingerprint, state, expires });
    }

    fn remove(&mut self, key: &str) -> Option<Record> {
        let (key, record) = self.records.remove_entry(key)?;
        self.outcome_bytes -= record.state.outcome_bytes();
        self.by_expiry.remove(&(record.expires, key));
        Some(record)
    }

    fn remove_if(&mut self, key: &str, applies: impl FnOnce(&State) -> bool) -> Option<Record> {
        applies(&self.records.get(key)?.state).then(|| self.remove(key))?
    }

    fn replace_if(&mut self, key: &str, applies: impl FnOnce(&State) -> bool, state: State, keep: Duration) -> bool {
        self.remove_if(key, applies).map(|record| self.insert(key, record.fingerprint, state, keep)).is_some()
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

    fn outcome_bytes(&self) -> usize {
        if let Self::Finished(outcome) = self { outcome.len() } else { 0 }
    }
}

impl IdempotencyStore for MemoryStore {
    async fn claim(&self, key: &str, fingerprint: &str, lease: Lease<'_>) -> Result<Claim, BoxError> {
        let mut table = self.table();
        Ok(match table.records.get(key) {
            Some(record) if *record.fingerprint != *fingerprint => Claim::Conflict,
            Some(Record { state: State::Finished(outcome), .. }) => Claim::Finished(outcome.to_string()),
            Some(record) if record.state.is_abandoned() => Claim::Abandoned,
            Some(_) => Claim::Running,
            None if table.records.len() >= self.max_keys || table.outcome_bytes >= self.max_bytes => {
                return Err("the idempotency store is full: see `MemoryStore::with_limits`".into());
            }
            None => {
                table.insert(key, fingerprint.into(), State::leased(lease), lease.keep);
                Claim::New
            }
        })
    }

    async fn take_over(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        Ok(self.table().replace_if(key, State::is_abandoned, State::leased(lease), lease.keep))
    }

    async fn renew(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        Ok(self.table().replace_if(key, |state| state.is_owned_by(lease.owner), State::leased(lease), lease.keep))
    }

    async fn finish(&self, key: &str, owner: &str, outcome: &str, keep: Duration) -> Result<bool, BoxError> {
        Ok(self.table().replace_if(key, |state| state.is_owned_by(owner), State::Finished(outcome.into()), keep))
    }

    async fn release(&self, key: &str, owner: &str) -> Result<bool, BoxError> {
        Ok(self.table().remove_if(key, |state| state.is_owned_by(owner)).is_some())
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

opaque_debug!(MemoryStore);
