use std::sync::{Arc, Mutex, MutexGuard};

use tokio::time::Instant;
use tower::BoxError;

use super::{GateStore, List, Row};
use crate::{
    Caller,
    layer::expiring::{Expiring, ExpiringMap},
    util::{after, lock},
};

/// Keeps a gate's records in this process, until it ends. Clones share them.
///
/// When it is full it refuses new records, and forgets none before it expires. The last quarter of its room is kept for
/// callers who have under a 64th of it, so that one caller cannot stop the others from writing.
///
/// ```
/// use tower_toolcall::layer::gate::{GateLayer, MemoryStore};
///
/// let gate = GateLayer::new().store(MemoryStore::with_limits(10_000, 16 << 20));
/// ```
#[derive(Clone)]
pub struct MemoryStore(Arc<Mutex<ExpiringMap<Held>>>);

struct Held {
    row: Row,
    caller: Option<Caller>,
    due: Instant,
    expires: Instant,
}

impl MemoryStore {
    /// Makes a store that is full at 100,000 records or 256 MiB.
    pub fn new() -> Self {
        Self::with_limits(100_000, 256 << 20)
    }

    /// Makes a store that is full at this many records or bytes. A write that is already running still has its result
    /// kept.
    pub fn with_limits(records: usize, bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(ExpiringMap::new(records, bytes))))
    }

    /// The rows that have not expired.
    fn rows(&self) -> MutexGuard<'_, ExpiringMap<Held>> {
        let mut rows = lock(&self.0);
        rows.remove_expired(Instant::now());
        rows
    }
}

impl Held {
    fn new(row: &Row, caller: Option<Caller>) -> Self {
        let now = Instant::now();
        Self { row: row.clone(), caller, due: after(now, row.due_in), expires: after(now, row.expires_in) }
    }

    fn row(&self) -> Row {
        let left = |until: Instant| until.saturating_duration_since(Instant::now());
        Row { due_in: left(self.due), expires_in: left(self.expires), ..self.row.clone() }
    }
}

impl Expiring for Held {
    fn caller(&self) -> &Option<Caller> {
        &self.caller
    }

    fn bytes(&self) -> usize {
        self.row.text.len()
    }

    fn expires(&self) -> Instant {
        self.expires
    }
}

impl GateStore for MemoryStore {
    async fn get(&self, key: &str) -> Result<Option<Row>, BoxError> {
        Ok(self.rows().by_key().get(key).map(Held::row))
    }

    async fn insert(&self, key: &str, row: &Row, caller: Option<&Caller>) -> Result<bool, BoxError> {
        let (mut rows, caller) = (self.rows(), caller.cloned());
        if rows.by_key().contains_key(key) {
            return Ok(false);
        }
        if !rows.admits_key(&caller) {
            return Err(
                "the gate's store is full, or a caller has used its share: see `MemoryStore::with_limits`".into()
            );
        }
        rows.insert(key, Held::new(row, caller));
        Ok(true)
    }

    async fn replace(&self, key: &str, version: &str, row: &Row) -> Result<bool, BoxError> {
        let mut rows = self.rows();
        Ok(rows
            .remove_if(key, |held| held.row.version == version)
            .map(|held| rows.insert(key, Held::new(row, held.caller)))
            .is_some())
    }

    async fn remove(&self, key: &str, version: &str) -> Result<bool, BoxError> {
        Ok(self.rows().remove_if(key, |held| held.row.version == version).is_some())
    }

    async fn due(&self, list: List, limit: usize) -> Result<Vec<Row>, BoxError> {
        let (rows, now) = (self.rows(), Instant::now());
        let mut due = Vec::from_iter(rows.by_key().iter().filter(|(_, it)| it.row.list == Some(list) && it.due <= now));
        due.sort_unstable_by_key(|(key, held)| (held.due, *key));
        Ok(due.into_iter().take(limit).map(|(_, held)| held.row()).collect())
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

opaque_debug!(MemoryStore);
