//! A bounded map of circuits, which makes room by dropping those that matter least.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{
        PoisonError, RwLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use super::CircuitBreaker;

/// What dropping a circuit would lose, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Worth {
    Nothing,
    /// Counted calls, or the length of the next pause.
    History,
    /// A call in flight, a watcher or someone's handle.
    InUse,
    Open,
    Forced,
}

pub(super) struct CircuitMap<K> {
    capacity: usize,
    entries: RwLock<Entries<K>>,
}

struct Entries<K> {
    by_key: HashMap<K, Entry>,
    /// Serves as the clock, so that a lookup among settled keys writes nothing to its entry.
    insertions: u64,
}

struct Entry {
    circuit: CircuitBreaker,
    last_used: AtomicU64,
}

impl<K: Hash + Eq + Clone> CircuitMap<K> {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, entries: RwLock::new(Entries { by_key: HashMap::new(), insertions: 0 }) }
    }

    pub(super) fn get_or_insert_with(&self, key: &K, make: impl FnOnce() -> CircuitBreaker) -> CircuitBreaker {
        if let Some(circuit) = self.entries.read().unwrap_or_else(PoisonError::into_inner).get(key) {
            return circuit;
        }
        let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(circuit) = entries.get(key) {
            return circuit;
        }
        if entries.by_key.len() >= self.capacity {
            entries.make_room();
        }
        let circuit = make();
        let entry = Entry { circuit: circuit.clone(), last_used: entries.insertions.into() };
        entries.by_key.insert(key.clone(), entry);
        entries.insertions += 1;
        circuit
    }

    pub(super) fn all(&self) -> Vec<(K, CircuitBreaker)> {
        let entries = self.entries.read().unwrap_or_else(PoisonError::into_inner);
        entries.by_key.iter().map(|(key, entry)| (key.clone(), entry.circuit.clone())).collect()
    }
}

impl<K: Hash + Eq + Clone> Entries<K> {
    fn get(&self, key: &K) -> Option<CircuitBreaker> {
        let entry = self.by_key.get(key)?;
        if entry.last_used.load(Relaxed) != self.insertions {
            entry.last_used.store(self.insertions, Relaxed);
        }
        Some(entry.circuit.clone())
    }

    /// Drops an eighth at once, so that the cost of ranking them is spread over many new keys.
    fn make_room(&mut self) {
        let ranks = self.by_key.iter().map(|(key, entry)| (entry.circuit.worth(), entry.last_used.load(Relaxed), key));
        let mut ranks: Vec<_> = ranks.filter(|(worth, ..)| *worth != Worth::Forced).collect();
        ranks.sort_unstable_by_key(|&(worth, last_used, _)| (worth, last_used));
        let dropped: Vec<K> = ranks.iter().take(self.by_key.len().div_ceil(8)).map(|&(.., key)| key.clone()).collect();
        for key in &dropped {
            self.by_key.remove(key);
        }
    }
}
