use std::hash::BuildHasher;

use foldhash::{HashSet, quality::RandomState};

use super::Batch;
use crate::{Arguments, CallKey, call::Reading, check::Written};

/// Counts the turns in a row that brought nothing new: calls that were made before, with the same results.
#[derive(Default)]
pub(super) struct Repeats {
    /// They are hashed only when asked about, so that the turns of earlier runs never are.
    pub(super) turns: Vec<Batch>,
    hasher: RandomState,
    seen: HashSet<u64>,
    in_a_row: usize,
}

impl Repeats {
    pub(super) fn in_a_row(&mut self) -> usize {
        for turn in self.turns.drain(..) {
            let known = self.seen.len();
            for (call, result) in turn.results() {
                let key = result.record.as_ref().map(|record| record.key.clone());
                let key = key.unwrap_or_else(|| unchecked_key(&call.function, &call.arguments));
                // Ages, waits and ids differ each time.
                let outcome = result
                    .envelope
                    .result()
                    .map(|reply| (reply.data(), reply.attachments()))
                    .map_err(|error| error.kind());
                self.seen.insert(self.hasher.hash_one((key, outcome)));
            }
            self.in_a_row = if self.seen.len() > known { 0 } else { self.in_a_row + 1 };
        }
        self.in_a_row
    }
}

/// The key of arguments that no schema has seen, however their JSON is spelt.
pub(super) fn unchecked_key(function: &str, text: &str) -> CallKey {
    let json = Written::from_text(text, Reading::default());
    CallKey::new(function, &json.map_or_else(|_| Arguments::from_text(text), |json| json.value.into()))
}
