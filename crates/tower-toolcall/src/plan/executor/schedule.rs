//! Which steps may start, as a plain state machine.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, OnceLock},
};

use crate::{
    Error, ErrorKind, Reply,
    plan::{
        CheckedStep, Proposal, Status, StepOutcome, graph,
        marks::{Marks, Provenance},
        reads::Reads,
    },
    util::text::quoted,
};

/// The id of the first step that did not end well, once there is one.
pub(super) type FirstFailure = Arc<OnceLock<String>>;

pub(super) struct Schedule<'p> {
    plan: &'p Proposal,
    places: HashMap<&'p str, usize>,
    dependants: Vec<Vec<usize>>,
    waiting: Vec<usize>,
    ready: VecDeque<usize>,
    running: usize,
    /// The first in the list of the steps that did not end well.
    first_listed_failure: Option<usize>,
    outcomes: Vec<Option<StepOutcome>>,
    first_failure: FirstFailure,
    /// How many idempotency keys each function has used.
    writes: HashMap<&'p str, usize>,
}

impl<'p> Schedule<'p> {
    pub(super) fn new(plan: &'p Proposal) -> Self {
        let waiting: Vec<_> = plan.sound.waits_for.iter().map(Vec::len).collect();
        Self {
            plan,
            places: plan.new_steps().iter().enumerate().map(|(at, step)| (step.id(), at)).collect(),
            dependants: graph::dependants(&plan.sound.waits_for),
            ready: (0..waiting.len()).filter(|at| waiting[*at] == 0).collect(),
            running: 0,
            first_listed_failure: None,
            outcomes: vec![None; waiting.len()],
            waiting,
            first_failure: FirstFailure::default(),
            writes: HashMap::new(),
        }
    }

    /// Under the guard, a write starts only once nothing else can run. Untrusted text may decide how soon a step fails,
    /// and must not thereby decide whether a write has started.
    pub(super) fn next_ready(&mut self) -> Option<usize> {
        let is_deferred = |at: usize| self.plan.sound.is_guarded && self.plan.new_steps()[at].is_write();
        let place = self.ready.iter().position(|at| !is_deferred(*at)).or((self.running == 0).then_some(0))?;
        let next = self.ready.remove(place)?;
        self.running += 1;
        Some(next)
    }

    pub(super) fn finish(&mut self, at: usize, outcome: StepOutcome) {
        self.running -= 1;
        if outcome.status == Status::Done {
            for &dependant in &self.dependants[at] {
                self.waiting[dependant] -= 1;
                self.ready.extend((self.waiting[dependant] == 0).then_some(dependant));
            }
        } else {
            self.first_listed_failure = Some(self.first_listed_failure.map_or(at, |first| first.min(at)));
        }
        if outcome.has_used_its_key() {
            *self.writes.entry(self.plan.new_steps()[at].function().name()).or_default() += 1;
        }
        self.outcomes[at] = Some(outcome);
    }

    pub(super) fn writes_of(&self, function: &str) -> usize {
        self.writes.get(function).copied().unwrap_or(0)
    }

    /// What stops a write that is about to start. Under the guard no step runs beside a write, so none can fail later.
    pub(super) fn first_failure(&self) -> FirstFailure {
        match self.first_listed_failure.filter(|_| self.plan.sound.is_guarded) {
            // The planner is told this id, and which step failed soonest would tell it of the text.
            Some(at) => Arc::new(self.plan.new_steps()[at].id().to_owned().into()),
            None => self.first_failure.clone(),
        }
    }

    /// The result of a step of this plan, or of one that was done before it.
    pub(super) fn reply_of(&self, id: &str) -> Option<&Reply> {
        let envelope = match self.places.get(id) {
            Some(at) => &self.outcomes[*at].as_ref()?.envelope,
            None => &self.plan.history().done(id)?.envelope,
        };
        envelope.result().ok()
    }

    /// The marks of a step whose inputs are done. A result can be untrusted though its function is not marked so.
    pub(super) fn marks_of(&self, step: &CheckedStep) -> Marks {
        step.find_marks(self.plan.history(), self.plan.sound.is_guarded, |id| self.provenance_of(id))
    }

    pub(super) fn reads_of(&self, step: &CheckedStep) -> Reads {
        let history = self.plan.history();
        step.find_reads(|from| match self.places.get(from.step) {
            Some(at) => Some(history.input_of_step(self.outcomes[*at].as_ref()?, from.pointer)),
            None => Some(history.input_of_call(history.done(from.step)?, from.pointer)),
        })
    }

    fn provenance_of(&self, id: &str) -> Option<Provenance> {
        let Some(at) = self.places.get(id) else { return self.plan.history().done(id)?.provenance() };
        let outcome = self.outcomes[*at].as_ref()?;
        outcome.envelope.is_untrusted().then(|| outcome.step.provenance())
    }

    pub(super) fn into_outcomes(self) -> Vec<StepOutcome> {
        let steps = self.plan.new_steps();
        let is_done: Vec<_> =
            self.outcomes.iter().map(|ended| ended.as_ref().is_some_and(|step| step.status == Status::Done)).collect();
        let skipped = |at: usize| {
            let cause = self.plan.sound.waits_for[at].iter().find(|needed| !is_done[**needed]);
            StepOutcome::unstarted(
                steps[at].clone(),
                Status::NotRun,
                not_run(cause.map_or("", |needed| steps[*needed].id())),
            )
        };
        self.outcomes.into_iter().enumerate().map(|(at, outcome)| outcome.unwrap_or_else(|| skipped(at))).collect()
    }
}

pub(crate) fn not_run(cause: &str) -> Error {
    Error::new(ErrorKind::NotRun, format!("This did not run, as {} did not succeed.", quoted(cause)))
}
