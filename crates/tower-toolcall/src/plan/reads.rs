//! Which of a step's arguments come from reads.
//!
//! When a plan is sent again, a read may give another value than it did, such as a balance. That does not make the
//! write which takes the value a new one.

use serde_json::Value;

use super::{
    CheckedStep, History, PastCall, StepOutcome,
    reference::{self, Reference},
};
use crate::{CallKey, Envelope};

/// What the value of a reference is to the step that takes it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Input {
    /// It is from a write, such as the id of a new order.
    Written,
    /// It is from a call that may be made again.
    Read,
    /// That call has given another value there before, or was passed such a value.
    Changed,
}

/// The JSON Pointers to the arguments that references fill from reads.
#[derive(Clone, Debug, Default)]
pub(super) struct Reads {
    pub(super) all: Vec<String>,
    pub(super) changed: Vec<String>,
}

impl CheckedStep {
    pub(super) fn find_reads(&self, input_of: impl Fn(Reference<'_>) -> Option<Input>) -> Reads {
        let template = self.template.iter().filter_map(|template| template.repaired.as_value());
        let mut reads = Reads::default();
        for hole in template.flat_map(|it| reference::holes(it).0) {
            let input = hole.references.iter().copied().filter_map(&input_of).max();
            reads.changed.extend((input == Some(Input::Changed)).then(|| hole.path.clone()));
            reads.all.extend((input >= Some(Input::Read)).then_some(hole.path));
        }
        reads
    }
}

impl History {
    pub(super) fn input_of_call(&self, call: &PastCall, pointer: &str) -> Input {
        match () {
            () if call.is_unrepeatable() => Input::Written,
            () if call.record.has_changed_input => Input::Changed,
            () => self.input_of_read(|| call.record.key.clone(), &call.envelope, pointer),
        }
    }

    pub(super) fn input_of_step(&self, StepOutcome { step, envelope, .. }: &StepOutcome, pointer: &str) -> Input {
        match () {
            () if step.is_unrepeatable() => Input::Written,
            () if !step.reads.changed.is_empty() => Input::Changed,
            () => self.input_of_read(|| step.key(), envelope, pointer),
        }
    }

    fn input_of_read(&self, key: impl FnOnce() -> CallKey, now: &Envelope, pointer: &str) -> Input {
        // It matters only beside a write that is still open, and that is rare enough to look through every call.
        if self.doubts().is_empty() && self.waiting.is_empty() {
            return Input::Read;
        }
        let now: Option<&Value> = now.result().ok().and_then(|reply| reference::part_of(reply.data(), pointer).ok());
        let has_changed = self.results_of(key()).any(|then| reference::part_of(then, pointer).ok() != now);
        if has_changed { Input::Changed } else { Input::Read }
    }
}
