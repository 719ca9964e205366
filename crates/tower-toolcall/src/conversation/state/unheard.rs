//! Writes that succeeded without the model knowing.
//!
//! A model that sends a call again after it has read its result wants a second write. One that sends it before wants
//! the first, so that call is given the first one's result.

use crate::plan::PastCall;

#[derive(Default)]
pub(super) struct Unheard(Vec<(PastCall, Told)>);

pub(super) enum Told {
    /// At this revision, so the turns and plans up to it were written without knowing.
    At(u64),
    /// With the outcome of this write, whose sub-agent made it.
    With(String),
}

impl Unheard {
    pub(super) fn add(&mut self, call: &PastCall, told: Told) {
        let took_effect = call.is_done() || call.is_result_lost();
        self.0.extend(took_effect.then(|| (call.clone(), told)));
    }

    /// Notes that the model has been told what became of `write`, and so of its sub-agent's.
    pub(super) fn settle(&mut self, write: &str, revision: u64) {
        let is_its = |told: &&mut Told| matches!(told, Told::With(outer) if outer == write);
        self.0.iter_mut().map(|(_, told)| told).filter(is_its).for_each(|told| *told = Told::At(revision));
    }

    /// Those that the model did not know of when it wrote the batch `serial`. `is_lost` says which writes are unknown.
    pub(super) fn by(&self, serial: u64, is_lost: impl Fn(&str) -> bool) -> impl Iterator<Item = &PastCall> {
        self.0.iter().filter(move |(_, told)| told.is_after(serial, &is_lost)).map(|(call, _)| call)
    }

    /// Forgets those that no call from the batch `serial` on can repeat unknowingly.
    pub(super) fn keep_from(&mut self, serial: u64, is_lost: impl Fn(&str) -> bool) {
        self.0.retain(|(_, told)| told.is_after(serial, &is_lost));
    }
}

impl Told {
    fn is_after(&self, serial: u64, is_lost: impl Fn(&str) -> bool) -> bool {
        match self {
            Self::At(revision) => serial <= *revision,
            Self::With(write) => is_lost(write),
        }
    }
}
