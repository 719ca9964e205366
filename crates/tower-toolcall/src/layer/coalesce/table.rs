//! The reads that can be joined.

use std::{collections::HashMap, hash::Hash};

/// The latest flight under each key. An earlier one may still be running, for those who had joined it.
pub(super) struct Table<K, F> {
    flights: HashMap<K, (Number, F)>,
    opened: u64,
}

/// Tells a flight from a later one with its key.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Number(u64);

impl<K: Hash + Eq, F> Table<K, F> {
    pub(super) fn get(&self, key: &K) -> Option<&F> {
        self.flights.get(key).map(|(_, flight)| flight)
    }

    pub(super) fn next_number(&mut self) -> Number {
        self.opened += 1;
        Number(self.opened)
    }

    pub(super) fn open(&mut self, key: K, number: Number, flight: F) {
        self.flights.insert(key, (number, flight));
    }

    pub(super) fn close(&mut self, key: &K, number: Number) {
        if self.flights.get(key).is_some_and(|(latest, _)| *latest == number) {
            self.flights.remove(key);
        }
    }
}

impl<K, F> Default for Table<K, F> {
    fn default() -> Self {
        Self { flights: HashMap::new(), opened: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_an_earlier_flight_leaves_the_later_one_open() {
        let mut table = Table::default();
        let (earlier, later) = (table.next_number(), table.next_number());
        table.open("key", earlier, "before the write");
        table.open("key", later, "after the write");
        table.close(&"key", earlier);
        assert_eq!(table.get(&"key"), Some(&"after the write"));
        table.close(&"key", later);
        assert!(table.flights.is_empty());
    }
}
