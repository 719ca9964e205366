//! How a step comes by its arguments, which stays the same when a plan is sent again and a fresh read changes them.

use serde_json::{Value, json};

use super::{CheckedStep, reference::as_reference};
use crate::CallKey;

impl CheckedStep {
    /// The key of its arguments as they are written, with each reference naming a formula in place of a step's id.
    ///
    /// A step that has no references has no formula, and its key stands for it.
    pub(super) fn find_formula(&self, formula_of: impl Fn(&str) -> Option<CallKey>) -> Option<CallKey> {
        let mut written = self.template.as_ref()?.repaired.as_value()?.clone();
        replace_ids(&mut written, &formula_of);
        Some(CallKey::new(self.function().name(), &written.into()))
    }
}

fn replace_ids(value: &mut Value, formula_of: &impl Fn(&str) -> Option<CallKey>) {
    if let Some(from) = as_reference(value) {
        *value = json!({"$from": [formula_of(from.step), from.pointer]});
        return;
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| replace_ids(item, formula_of)),
        Value::Object(members) => members.values_mut().for_each(|member| replace_ids(member, formula_of)),
        _ => {}
    }
}
