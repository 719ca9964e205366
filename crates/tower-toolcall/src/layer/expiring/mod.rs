//! The table behind the memory stores of the gate and of idempotency.

mod room;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use tokio::time::Instant;

use self::room::Room;
use crate::Caller;

/// What the table needs to know of a record.
pub(super) trait Expiring {
    fn caller(&self) -> &Option<Caller>;
    fn bytes(&self) -> usize;
    fn expires(&self) -> Instant;
}

/// Records by their keys, with a limit on their number and on their bytes that the callers share.
pub(super) struct ExpiringMap<R> {
    by_key: HashMap<Arc<str>, R>,
    by_expiry: BTreeSet<(Instant, Arc<str>)>,
    keys: Room,
    bytes: Room,
}

impl<R: Expiring> ExpiringMap<R> {
    pub(super) fn new(keys: usize, bytes: usize) -> Self {
        Self { by_key: HashMap::new(), by_expiry: BTreeSet::new(), keys: Room::new(keys), bytes: Room::new(bytes) }
    }

    pub(super) fn by_key(&self) -> &HashMap<Arc<str>, R> {
        &self.by_key
    }

    pub(super) fn admits_key(&self, caller: &Option<Caller>) -> bool {
        self.keys.admits(caller) && self.admits_bytes(caller)
    }

    pub(super) fn admits_bytes(&self, caller: &Option<Caller>) -> bool {
        self.bytes.admits(caller)
    }

    /// Adds a record, whether or not there is room. The key must be free.
    pub(super) fn insert(&mut self, key: &str, record: R) {
        let key = Arc::<str>::from(key);
        self.keys.change(record.caller(), 0, 1);
        self.bytes.change(record.caller(), 0, record.bytes());
        self.by_expiry.insert((record.expires(), key.clone()));
        self.by_key.insert(key, record);
    }

    pub(super) fn remove_if(&mut self, key: &str, applies: impl FnOnce(&R) -> bool) -> Option<R> {
        applies(self.by_key.get(key)?).then(|| self.remove(key))?
    }

    pub(super) fn remove_expired(&mut self, now: Instant) {
        while let Some((_, key)) = self.by_expiry.first().filter(|(expires, _)| *expires <= now).cloned() {
            self.remove(&key);
        }
    }

    fn remove(&mut self, key: &str) -> Option<R> {
        let (key, record) = self.by_key.remove_entry(key)?;
        self.keys.change(record.caller(), 1, 0);
        self.bytes.change(record.caller(), record.bytes(), 0);
        self.by_expiry.remove(&(record.expires(), key));
        Some(record)
    }
}
