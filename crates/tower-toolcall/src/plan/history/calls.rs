//! The calls that have ended, indexed so that a check takes no longer after many.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::PastCall;
use crate::{CallKey, plan::rules::Scope};

#[derive(Clone, Debug, Default)]
pub(super) struct Calls {
    pub(super) all: Vec<PastCall>,
    /// Where those of the current run begin.
    pub(super) run_start: usize,
    in_run: Tally,
    in_conversation: Tally,
    pub(super) functions_done: HashSet<String>,
    /// The places of the steps of this run that are done.
    pub(super) done: HashMap<Arc<str>, usize>,
    /// The places of the calls that may have written.
    pub(super) writes: HashMap<CallKey, Vec<usize>>,
    /// The place of each call whose last attempt asked for a wait.
    pub(super) waits: HashMap<CallKey, usize>,
}

/// The calls that a limit on calls counts.
#[derive(Clone, Debug, Default)]
pub(in crate::plan) struct Tally {
    pub(in crate::plan) total: usize,
    by_function: HashMap<String, usize>,
}

impl Tally {
    pub(in crate::plan) fn of(&self, function: &str) -> usize {
        self.by_function.get(function).copied().unwrap_or(0)
    }

    fn add(&mut self, call: &PastCall) {
        if call.counts() {
            self.total += usize::from(!call.is_nested);
            *self.by_function.entry(call.function().into()).or_default() += 1;
        }
    }
}

impl Calls {
    pub(super) fn push(&mut self, call: PastCall) {
        let (at, record) = (self.all.len(), &call.record);
        self.in_conversation.add(&call);
        if at >= self.run_start {
            self.in_run.add(&call);
            self.done.extend((call.is_done() && !call.is_nested).then(|| (call.id.clone(), at)));
        }
        if call.is_done() && !self.functions_done.contains(call.function()) {
            self.functions_done.insert(call.function().into());
        }
        if record.write_state.may_have_written() {
            self.writes.entry(record.key.clone()).or_default().push(at);
        }
        match (record.was_called, record.not_before) {
            (true, Some(_)) => drop(self.waits.insert(record.key.clone(), at)),
            (true, None) => drop(self.waits.remove(&record.key)),
            (false, _) => {}
        }
        self.all.push(call);
    }

    pub(super) fn begin_run(&mut self) {
        (self.run_start, self.in_run, self.done) = (self.all.len(), Tally::default(), HashMap::default());
    }

    /// Replaces the call at `place`. That is rare enough to index all of them anew.
    pub(super) fn replace(&mut self, place: usize, call: PastCall) {
        let mut all = std::mem::replace(self, Self { run_start: self.run_start, ..Self::default() }).all;
        all[place] = call;
        all.into_iter().for_each(|call| self.push(call));
    }

    pub(super) fn tally(&self, scope: Scope) -> &Tally {
        match scope {
            Scope::Run => &self.in_run,
            Scope::Conversation => &self.in_conversation,
        }
    }

    pub(super) fn within(&self, scope: Scope) -> &[PastCall] {
        &self.all[if scope == Scope::Run { self.run_start } else { 0 }..]
    }
}
