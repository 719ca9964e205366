use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::{History, Keys, Rules, Step, known};
use crate::{Arguments, CallKey, Definition, Effect, Error, Problem, Tool, Tools, check::Written};

/// A plan that is sound, as the rules see it. Clones are cheap, and it displays as readable text.
#[derive(Clone, Debug)]
pub struct Proposal(pub(super) Arc<Sound>);

#[derive(Clone, Debug)]
pub(super) struct Sound {
    /// The counted steps of the history, then the new ones.
    pub(super) steps: Vec<CheckedStep>,
    pub(super) first_new: usize,
    /// For each new step, the new steps that it waits for. A write waits for the write before it.
    pub(super) waits_for: Vec<Vec<usize>>,
    /// The new steps in an order that keeps every edge.
    pub(super) order: Vec<usize>,
    pub(super) history: History,
    pub(super) is_turn: bool,
    pub(super) keys: Keys,
    /// The steps that were taken out of the plan, as their idempotency keys have outcomes already.
    pub(super) repeats: Vec<CheckedStep>,
    /// The whole registry, also what this run's model is not offered.
    pub(super) registry: Tools,
}

impl Proposal {
    /// The steps of this run that are done or may have taken effect, then the [new ones](Self::new_steps).
    ///
    /// A rule that counts or sums over these holds however the work is split into plans or turns.
    pub fn steps(&self) -> &[CheckedStep] {
        &self.0.steps
    }

    /// The steps that are proposed now, as they were listed.
    pub fn new_steps(&self) -> &[CheckedStep] {
        &self.0.steps[self.0.first_new..]
    }

    /// The arguments of each of the [`steps`](Self::steps) that calls `function`.
    pub fn arguments<A: DeserializeOwned>(&self, function: &str) -> Result<Vec<A>, Error> {
        if self.0.registry.get(function).is_none() {
            return Err(Error::internal(format!("a rule names the function {function:?}, which is not registered")));
        }
        self.steps().iter().filter(|step| step.calls(function)).map(CheckedStep::arguments).collect()
    }

    /// What the run is for, if that is known.
    pub fn goal(&self) -> Option<&str> {
        self.0.history.goal()
    }

    /// Whether `step` repeats a write of an earlier plan, and gets that one's outcome.
    pub(super) fn reuses(&self, step: &CheckedStep) -> bool {
        !self.0.is_turn && self.0.history.write_repeated_by(step).is_some() && !self.0.history.is_unsettled(step)
    }
}

/// A step whose function exists and whose arguments fit. Clones are cheap.
#[derive(Clone, Debug)]
pub struct CheckedStep {
    pub(super) given: Arc<Step>,
    pub(super) tool: Tool,
    /// Repaired, and complete unless there is a template.
    pub(super) arguments: Arguments,
    pub(super) template: Option<Arc<Template>>,
    /// Its idempotency key has an outcome already, so it was let through to get that, and may not start.
    pub(super) is_repeat: bool,
}

/// Arguments that wait for the results of other steps.
#[derive(Debug)]
pub(super) struct Template {
    pub(super) written: Written,
    /// The ids of those steps.
    pub(super) inputs: Vec<String>,
    /// They are all done, so the step's arguments are known already.
    pub(super) is_filled: bool,
}

impl CheckedStep {
    /// The step's id. In a turn, that is the call's.
    pub fn id(&self) -> &str {
        &self.given.id
    }

    /// The function that it calls.
    pub fn function(&self) -> &Definition {
        self.tool.definition()
    }

    /// The arguments, exactly as they will run.
    ///
    /// It fails if `A` needs a value that is still a reference. Pass that error on: a rule on a
    /// step then waits for the value, and a rule on the plan refuses.
    pub fn arguments<A: DeserializeOwned>(&self) -> Result<A, Error> {
        match self.arguments.as_value() {
            Some(template) if !self.is_known() => known::parse(self.id(), template),
            _ => self.arguments.parse().map_err(Error::internal),
        }
    }

    pub(super) fn is_known(&self) -> bool {
        self.template.as_ref().is_none_or(|template| template.is_filled)
    }

    pub(super) fn calls(&self, function: &str) -> bool {
        self.function().name() == function
    }

    pub(super) fn is_write(&self) -> bool {
        self.function().effect() != Effect::ReadOnly
    }

    pub(super) fn key(&self) -> CallKey {
        CallKey::new(self.function().name(), &self.arguments)
    }
}

/// A plan that has passed every check and rule. Only [`ValidatePlanLayer`](super::ValidatePlanLayer) makes one.
#[derive(Clone, Debug)]
pub struct CheckedPlan {
    pub(super) proposal: Proposal,
    /// For the steps whose arguments are not known yet.
    pub(super) rules: Arc<Rules>,
    pub(super) notes: Vec<Problem>,
}

impl CheckedPlan {
    /// The steps to run, as they were listed.
    pub fn steps(&self) -> &[CheckedStep] {
        self.proposal.new_steps()
    }

    /// What [lenient](Rules::lenient) rules held against it.
    pub fn notes(&self) -> &[Problem] {
        &self.notes
    }
}
