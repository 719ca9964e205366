//! Which keys share a primary, and so fail together.

use std::collections::HashMap;

use redis::{Value, cluster_routing::Slot, from_redis_value_ref};

/// The keys of each primary, which are its shard. A server that is not a cluster has one shard.
#[derive(Debug, PartialEq)]
pub(crate) struct Shards {
    of_slot: HashMap<Slot, usize>,
    /// For each shard, one of its keys that is in the namespace and holds nothing.
    probes: Vec<String>,
}

impl Shards {
    /// Reads an answer to `CLUSTER SLOTS`. Shards are numbered by their slots, so a failover changes nothing.
    pub(crate) fn new(prefix: &str, slots: Option<&Value>) -> Self {
        let rows = slots.and_then(Value::as_sequence).unwrap_or_default();
        let mut ranges: Vec<_> = rows.iter().filter_map(range_of).collect();
        ranges.sort();
        let (mut primaries, mut of_slot) = (HashMap::new(), HashMap::new());
        for (first, last, primary) in ranges {
            let next = primaries.len();
            let shard = *primaries.entry(primary).or_insert(next);
            of_slot.extend((first..=last).filter_map(Slot::new).map(|slot| (slot, shard)));
        }

        let mut shards = Self { of_slot, probes: Vec::new() };
        let count = shards.of_slot.values().max().map_or(1, |last| last + 1);
        // These names reach every slot long before they run out.
        let names = || (0..1_000_000).map(|number| format!("{prefix}:ping:{number}"));
        let probe = |shard| names().find(|name| shards.of(name) == shard).unwrap_or_else(|| format!("{prefix}:ping"));
        shards.probes = (0..count).map(probe).collect();
        shards
    }

    pub(crate) fn of(&self, key: &str) -> usize {
        self.of_slot.get(&Slot::for_key(key)).copied().unwrap_or(0)
    }

    pub(crate) fn probes(&self) -> &[String] {
        &self.probes
    }
}

/// The first slot, the last, and the host and port of their primary.
fn range_of(row: &Value) -> Option<(u16, u16, (Option<String>, u16))> {
    let [first, last, primary, ..] = row.as_sequence()? else { return None };
    let [host, port, ..] = primary.as_sequence()? else { return None };
    let number = |value| from_redis_value_ref(value).ok();
    Some((number(first)?, number(last)?, (from_redis_value_ref(host).ok()?, number(port)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shards(ranges: &[(i64, i64, i64)]) -> Shards {
        let row = |&(first, last, port)| {
            let primary = Value::Array(vec![Value::BulkString("host".into()), Value::Int(port)]);
            Value::Array(vec![Value::Int(first), Value::Int(last), primary])
        };
        Shards::new("shop", Some(&Value::Array(ranges.iter().map(row).collect())))
    }

    #[test]
    fn each_primary_has_a_probe_among_its_own_slots_even_if_it_has_only_one() {
        let shards = shards(&[(0, 99, 1), (100, 100, 2), (101, 16383, 1)]);
        assert_eq!(shards.probes().iter().map(|probe| shards.of(probe)).collect::<Vec<_>>(), [0, 1]);
        assert_eq!(Slot::new(100), Some(Slot::for_key(&shards.probes()[1])));
    }

    #[test]
    fn a_failover_keeps_the_shards_and_moving_a_slot_changes_them() {
        let before = shards(&[(0, 99, 1), (100, 16383, 2)]);
        assert!(before == shards(&[(100, 16383, 2), (0, 99, 3)]));
        assert!(before != shards(&[(0, 100, 1), (101, 16383, 2)]));
    }
}
