//! The calls of one turn, or the steps of one plan, and what has become of each.

use std::{collections::HashMap, sync::Arc};

use crate::{
    conversation::{Turn, WriteStarted},
    plan::{StoredStep, ToolResult},
};

#[derive(Clone, Debug)]
pub(crate) struct Batch {
    /// Tells it from the conversation's other batches.
    pub(crate) serial: u64,
    pub(crate) steps: Arc<[StoredStep]>,
    pub(crate) is_plan: bool,
    /// It is one call of an earlier batch.
    pub(crate) is_late: bool,
    /// Each of its writes has an entry before it starts. In format version 1 none has, so any may have started.
    pub(crate) is_tracked: bool,
    /// Why the rest of it must not run, if something has happened since it was asked for.
    pub(super) overtaken: Option<Closing>,
    /// For a plan: the model has been told how it ended.
    pub(super) is_concluded: bool,
    places: Arc<HashMap<String, usize>>,
    started: HashMap<String, Arc<WriteStarted>>,
    results: HashMap<String, ToolResult>,
    /// The arguments that a person gave a step, which outlast that approval.
    pub(super) edits: HashMap<String, String>,
}

/// Why the rest of a batch does not run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Closing {
    /// The user has written since.
    Superseded,
    Cancelled,
    /// Its process stopped, and no other may start its writes.
    Interrupted,
    /// A person refused one of its steps.
    Denied,
    /// One of its steps failed, in a process that stopped before it could skip the rest.
    Failed,
    /// One of its calls waits already, from an earlier turn.
    Joined,
    CallLimit,
}

impl Batch {
    pub(super) fn of_turn(serial: u64, turn: &Turn, is_tracked: bool) -> Self {
        let steps = turn.calls.iter().map(|call| {
            let (function, arguments) = call.unwrapped();
            StoredStep::new(&call.id, function, arguments)
        });
        Self { is_plan: false, is_tracked, ..Self::of_plan(serial, steps.collect()) }
    }

    pub(super) fn of_plan(serial: u64, steps: Arc<[StoredStep]>) -> Self {
        let places = Arc::new(steps.iter().map(|step| step.id.clone()).zip(0..).collect());
        let (started, results, edits) = Default::default();
        Self {
            serial,
            steps,
            is_plan: true,
            is_late: false,
            is_tracked: true,
            overtaken: None,
            is_concluded: false,
            places,
            started,
            results,
            edits,
        }
    }

    /// A call that had waited and has now ended, so that its result is judged like any other.
    pub(super) fn of_late_call(serial: u64, result: &ToolResult, is_plan: bool) -> Self {
        let step = StoredStep::new(&result.id, &result.name, "");
        let mut batch = Self { is_plan, is_late: true, ..Self::of_plan(serial, [step].into()) };
        batch.end(result);
        batch
    }

    pub(crate) fn is_open(&self) -> bool {
        if self.is_plan { !self.is_concluded } else { self.results.len() < self.places.len() }
    }

    pub(crate) fn is_overtaken(&self) -> bool {
        self.is_open() && self.overtaken.is_some()
    }

    pub(crate) fn lacks_result(&self, id: &str) -> bool {
        self.is_open() && self.places.contains_key(id) && !self.results.contains_key(id)
    }

    pub(super) fn place_of(&self, id: &str) -> Option<usize> {
        self.places.get(id).copied()
    }

    pub(crate) fn open_steps(&self) -> impl Iterator<Item = &StoredStep> {
        self.steps.iter().filter(|step| !self.results.contains_key(&step.id))
    }

    /// The results that it has, in the order of its steps.
    pub(crate) fn results(&self) -> impl Iterator<Item = (&StoredStep, &ToolResult)> {
        self.steps.iter().filter_map(|step| Some((step, self.results.get(&step.id)?)))
    }

    /// Whether a step that was accepted has not succeeded, after which no write starts.
    pub(crate) fn first_failure(&self) -> Option<&str> {
        let failed = self.results().find(|(_, result)| result.record.is_some() && !result.envelope.is_success());
        failed.map(|(step, _)| &*step.id)
    }

    /// The write of step `id`, if that has started and not ended.
    pub(crate) fn write_of(&self, id: &str) -> Option<&Arc<WriteStarted>> {
        self.started.get(id)
    }

    pub(super) fn unended_writes(&self) -> impl Iterator<Item = &Arc<WriteStarted>> {
        self.started.values().filter(|_| self.is_open())
    }

    /// The arguments that `step` runs with, unless a person is editing them.
    pub(crate) fn arguments_of<'a>(&'a self, step: &'a StoredStep) -> &'a str {
        self.edits.get(&step.id).unwrap_or(&step.arguments)
    }

    pub(super) fn start(&mut self, write: &Arc<WriteStarted>) {
        if self.lacks_result(&write.call) {
            self.started.insert(write.call.clone(), write.clone());
        }
    }

    /// Says whether it is that call's first result.
    pub(super) fn end(&mut self, result: &ToolResult) -> bool {
        let is_first = self.lacks_result(&result.id);
        if is_first {
            self.started.remove(&result.id);
            self.results.insert(result.id.clone(), result.clone());
        }
        is_first
    }
}
