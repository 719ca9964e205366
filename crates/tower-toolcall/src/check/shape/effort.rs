//! Foresees what listing the validator's errors would cost.
//!
//! To say whether a value is valid, the validator remembers what it has seen. To list errors it
//! follows every branch of every union afresh, which is exponential in a recursive schema.

use serde_json::Value;

use super::Shape;

/// How many visits beneath a union are allowed. Each may leave an error in memory.
const MAX_VISITS: usize = 100_000;

impl Shape {
    pub(crate) fn errors_can_be_listed(&self, value: &Value) -> bool {
        let (mut pending, mut visits) = (vec![(Self::ROOT, value, false)], 0);
        while let Some((id, value, forked)) = pending.pop() {
            let (node, same_value, waiting) = (self.node(id), &self.in_place[id], pending.len());
            let forked = forked || same_value.len() > 1;
            pending.extend(same_value.iter().map(|id| (*id, value, forked)));
            for (key, part) in value.as_object().into_iter().flatten() {
                pending.extend(node.of_property(key).into_iter().map(|id| (id, part, forked)));
            }
            for (index, item) in value.as_array().into_iter().flatten().enumerate() {
                pending.extend(node.of_item(index).map(|id| (id, item, forked)));
            }
            visits += if forked { pending.len() - waiting } else { 0 };
            if visits > MAX_VISITS {
                return false;
            }
        }
        true
    }
}
