//! Which of a step's arguments come from reads.
//!
//! When a plan is sent again, a read may give another value than it did, such as a balance. That does not make the
//! write which takes the value a new one.

use super::{CheckedStep, History, PastCall, StepOutcome, reference};
use crate::{CallKey, Envelope, Reply, write::WriteState};

/// What the result of a step is to the steps that refer to it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Input {
    /// A write's, such as the id of a new order.
    Written,
    Read,
    /// A read's that has given another result before, or that was passed such a value.
    Changed,
}

/// The JSON Pointers to the arguments that references fill from reads.
#[derive(Clone, Debug, Default)]
pub(super) struct Reads {
    pub(super) all: Vec<String>,
    pub(super) changed: Vec<String>,
}

impl CheckedStep {
    pub(super) fn find_reads(&self, input_of: impl Fn(&str) -> Option<Input>) -> Reads {
        let template = self.template.iter().filter_map(|template| template.repaired.as_value());
        let mut reads = Reads::default();
        for hole in template.flat_map(|it| reference::holes(it).0) {
            let inputs = Vec::from_iter(hole.references.iter().filter_map(|from| input_of(from.step)));
            if !inputs.is_empty() && !inputs.contains(&Input::Written) {
                reads.changed.extend(inputs.contains(&Input::Changed).then(|| hole.path.clone()));
                reads.all.push(hole.path);
            }
        }
        reads
    }
}

impl History {
    pub(super) fn input_of_call(&self, call: &PastCall) -> Input {
        let record = &call.record;
        self.input(record.write_state, record.has_changed_input, || record.key.clone(), &call.envelope)
    }

    pub(super) fn input_of_step(&self, StepOutcome { step, write_state, envelope, .. }: &StepOutcome) -> Input {
        self.input(*write_state, !step.reads.changed.is_empty(), || step.key(), envelope)
    }

    fn input(&self, state: WriteState, has_changed_input: bool, key: impl Fn() -> CallKey, now: &Envelope) -> Input {
        if state != WriteState::Unwritten {
            return Input::Written;
        }
        // It matters only beside a write that is still open, and that is rare enough to look through every call.
        let is_at_stake = !self.doubts().is_empty() || !self.waiting.is_empty();
        let has_changed = || {
            let now = now.result().ok().map(Reply::data);
            self.results_of(key()).any(|then| Some(then) != now)
        };
        if has_changed_input || (is_at_stake && has_changed()) { Input::Changed } else { Input::Read }
    }
}
