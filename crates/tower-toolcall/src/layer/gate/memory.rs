use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::time::Instant;
use tower::BoxError;

use super::{GateStore, List, Row};
use crate::{Caller, layer::idempotency::Room, util::after};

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
pub struct MemoryStore(Arc<Mutex<Rows>>);

struct Rows {
    by_key: HashMap<Arc<str>, Held>,
    by_expiry: BTreeSet<(Instant, Arc<str>)>,
    count: Room,
    bytes: Room,
}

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
        let (by_key, by_expiry) = Default::default();
        Self(Arc::new(Mutex::new(Rows { by_key, by_expiry, count: Room::new(records), bytes: Room::new(bytes) })))
    }

    /// The rows that have not expired.
    fn rows(&self) -> MutexGuard<'_, Rows> {
        let (mut rows, now) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        while let Some((_, key)) = rows.by_expiry.first().filter(|(expires, _)| *expires <= now).cloned() {
            rows.take(&key);
        }
        rows
    }
}

impl Rows {
    fn put(&mut self, key: &str, row: &Row, caller: Option<Caller>) {
        let (key, now) = (Arc::<str>::from(key), Instant::now());
        let held = Held { row: row.clone(), caller, due: after(now, row.due_in), expires: after(now, row.expires_in) };
        self.count.change(&held.caller, 0, 1);
        self.bytes.change(&held.caller, 0, row.text.len());
        self.by_expiry.insert((held.expires, key.clone()));
        self.by_key.insert(key, held);
    }

    fn take(&mut self, key: &str) -> Option<Held> {
        let (key, held) = self.by_key.remove_entry(key)?;
        self.count.change(&held.caller, 1, 0);
        self.bytes.change(&held.caller, held.row.text.len(), 0);
        self.by_expiry.remove(&(held.expires, key));
        Some(held)
    }

    fn take_version(&mut self, key: &str, version: &str) -> Option<Held> {
        (self.by_key.get(key)?.row.version == version).then(|| self.take(key))?
    }
}

impl Held {
    fn row(&self) -> Row {
        let left = |until: Instant| until.saturating_duration_since(Instant::now());
        Row { due_in: left(self.due), expires_in: left(self.expires), ..self.row.clone() }
    }
}

impl GateStore for MemoryStore {
    async fn get(&self, key: &str) -> Result<Option<Row>, BoxError> {
        Ok(self.rows().by_key.get(key).map(Held::row))
    }

    async fn insert(&self, key: &str, row: &Row, caller: Option<&Caller>) -> Result<bool, BoxError> {
        let (mut rows, caller) = (self.rows(), caller.cloned());
        if rows.by_key.contains_key(key) {
            return Ok(false);
        }
        if !rows.count.admits(&caller) || !rows.bytes.admits(&caller) {
            return Err(
                "the gate's store is full, or a caller has used its share: see `MemoryStore::with_limits`".into()
            );
        }
        rows.put(key, row, caller);
        Ok(true)
    }

    async fn replace(&self, key: &str, version: &str, row: &Row) -> Result<bool, BoxError> {
        let mut rows = self.rows();
        Ok(rows.take_version(key, version).map(|held| rows.put(key, row, held.caller)).is_some())
    }

    async fn remove(&self, key: &str, version: &str) -> Result<bool, BoxError> {
        Ok(self.rows().take_version(key, version).is_some())
    }

    async fn due(&self, list: List, limit: usize) -> Result<Vec<Row>, BoxError> {
        let (rows, now) = (self.rows(), Instant::now());
        let mut due = Vec::from_iter(rows.by_key.iter().filter(|(_, it)| it.row.list == Some(list) && it.due <= now));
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
