use std::hash::BuildHasher;

use foldhash::{HashSet, quality::RandomState};

use crate::{
    Arguments, CallKey, Tools,
    call::Reading,
    check::Written,
    plan::{ToolCall, ToolResult},
};

/// What ends a run that would not end by itself.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) turns: usize,
    pub(super) calls: usize,
    pub(super) tokens: u64,
    pub(super) repeats: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { turns: 16, calls: 256, tokens: u64::MAX, repeats: 3 }
    }
}

/// Counts the turns in a row that brought nothing new: calls that were made before, with the same results.
#[derive(Default)]
pub(super) struct Repeats {
    hasher: RandomState,
    seen: HashSet<u64>,
    in_a_row: usize,
}

impl Repeats {
    pub(super) const WARNING: &str = "You have made these calls before, and got the same results. Repeating them \
        again ends the run. Do something else, or answer with what you have.";

    pub(super) fn count(&mut self, calls: &[ToolCall], results: &[ToolResult], tools: &Tools) -> usize {
        let known = self.seen.len();
        for (call, result) in calls.iter().zip(results) {
            let key =
                tools.resolve(&call.name).ok().and_then(|tool| tool.key_of(Arguments::from_text(&call.arguments)));
            let key = key.unwrap_or_else(|| {
                let json = Written::from_text(&call.arguments, Reading::default());
                let arguments = json.map_or_else(|_| Arguments::from_text(&call.arguments), |json| json.value.into());
                CallKey::new(&call.name, &arguments)
            });
            // Ages, waits and ids differ each time.
            let outcome = result.envelope.result().map(|reply| reply.data()).map_err(|error| error.kind());
            self.seen.insert(self.hasher.hash_one((key, outcome)));
        }
        self.in_a_row = if self.seen.len() > known { 0 } else { self.in_a_row + 1 };
        self.in_a_row
    }
}
