//! The running writes of every function that a catalogue has had.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use tokio_util::task::TaskTracker;

use crate::{Tools, call::Parameters};

/// A function that was removed can still start a write, through a snapshot that was taken before. So it is forgotten only
/// once nothing can call it. All tools of one function share its compiled schema, by which it is known here.
#[derive(Default)]
pub(super) struct Writes(HashMap<usize, (Weak<dyn Parameters>, TaskTracker)>);

impl Writes {
    pub(super) fn track(&mut self, tools: &Tools) {
        self.0.retain(|_, (function, running)| function.strong_count() > 0 || !running.is_empty());
        for binding in tools.table.by_name.values().map(|tool| tool.binding()) {
            let entry = self.0.entry(Arc::as_ptr(&binding.parameters).addr());
            entry.or_insert_with(|| (Arc::downgrade(&binding.parameters), binding.running_writes.clone()));
        }
    }

    pub(super) fn trackers(&self) -> Vec<TaskTracker> {
        self.0.values().map(|(_, running)| running.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Definition, Tool};

    #[test]
    fn a_function_is_forgotten_once_nothing_can_call_it() {
        let one = || Tools::new().tool(Tool::from_fn(Definition::new("f", "", json!({})), |_, _| async { Ok(()) }));
        let (mut writes, kept) = (Writes::default(), one());
        writes.track(&kept);
        (0..100).for_each(|_| writes.track(&one()));
        assert_eq!(writes.trackers().len(), 2);
    }
}
