use std::sync::{Arc, LazyLock, OnceLock};

use serde::de::DeserializeOwned;
use serde_json::json;

use super::{
    PastCall, Setting, Step, known,
    marks::Marks,
    reads::Reads,
    rules::{Rulebook, Scope},
};
use crate::{
    Arguments, CallKey, Definition, Effect, Error, ErrorKind, Problem, Tool, Tools, check::Written,
    definition::name::check_name,
};

/// A plan as the rules see it: its functions exist, and its arguments and references fit them.
///
/// Clones are cheap, and it displays as one line for each step.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub(super) sound: Arc<Sound>,
    /// How far back the rule that is given it counts.
    pub(super) scope: Scope,
}

#[derive(Clone, Debug)]
pub(super) struct Sound {
    pub(super) steps: Vec<CheckedStep>,
    /// For each step, the steps that it waits for. A write waits for the write before it.
    pub(super) waits_for: Vec<Vec<usize>>,
    /// The steps in an order that keeps every edge.
    pub(super) order: Vec<usize>,
    pub(super) setting: Setting,
    pub(super) is_guarded: bool,
    /// The steps that were taken out of the plan, as their idempotency keys have records already.
    pub(super) repeats: Vec<CheckedStep>,
    /// The whole registry, also what this run's model is not offered.
    pub(super) registry: Tools,
    /// For each scope, the earlier steps and then these. They are listed only if a rule asks.
    pub(super) with_earlier: [OnceLock<Vec<CheckedStep>>; 2],
}

impl From<Sound> for Proposal {
    fn from(sound: Sound) -> Self {
        Self { sound: Arc::new(Sound { with_earlier: Default::default(), ..sound }), scope: Scope::Run }
    }
}

impl Proposal {
    /// The earlier steps that are done or may have taken effect, then the [new ones](Self::new_steps).
    ///
    /// A rule that counts or sums over these holds however the work is split into plans or turns. They are those of
    /// the run, unless the rule is [for the conversation](super::Rules::per_conversation). A write stays among them if
    /// its function is removed, with only the name as its definition.
    ///
    /// In an agent's conversation, earlier writes are in the order in which they ran. In a
    /// [`History`](super::History) that you record yourself, they are as they were listed.
    pub fn steps(&self) -> &[CheckedStep] {
        let Sound { steps, setting, registry, with_earlier, .. } = &*self.sound;
        with_earlier[self.scope as usize].get_or_init(|| {
            let mut earlier = Vec::from_iter(setting.history.standing(self.scope));
            // Untrusted text may choose which read ends first, and a rule that quotes these must not pass that on.
            let is_read = |call: &PastCall| !call.record.write_state.may_have_written();
            for reads in earlier.chunk_by_mut(|one, next| is_read(one) && is_read(next) && one.rank.0 == next.rank.0) {
                reads.sort_by_key(|call| call.rank.1);
            }
            let step_of = |call: &PastCall| match registry.get(call.function()) {
                Some(tool) => Some(call.step(tool)),
                None => stand_in_for(call).map(|tool| call.step(&tool)),
            };
            earlier.into_iter().filter_map(step_of).chain(steps.clone()).collect()
        })
    }

    /// The steps that are proposed now, as they were listed.
    pub fn new_steps(&self) -> &[CheckedStep] {
        &self.sound.steps
    }

    /// The arguments of each of the [`steps`](Self::steps) that calls `function`.
    ///
    /// # Errors
    ///
    /// If `function` is not registered, if the arguments of a step do not fit `A`, or if `A` needs a value that is
    /// still a reference. Return the error from your rule, which then refuses the plan.
    pub fn arguments<A: DeserializeOwned>(&self, function: &str) -> Result<Vec<A>, Error> {
        if self.sound.registry.get(function).is_none() {
            return Err(Error::internal(format!("a rule names the function {function:?}, which is not registered")));
        }
        self.steps().iter().filter(|step| step.calls(function)).map(CheckedStep::arguments).collect()
    }

    /// What the run is for, if that is known.
    pub fn goal(&self) -> Option<&str> {
        self.history().goal()
    }

    pub(super) fn history(&self) -> &super::History {
        &self.sound.setting.history
    }

    pub(super) fn is_turn(&self) -> bool {
        self.sound.setting.is_turn
    }

    /// The write whose outcome `step` gets instead of repeating it: an earlier plan's, or one that the model knew
    /// nothing of.
    pub(super) fn reused_by(&self, step: &CheckedStep) -> Option<&PastCall> {
        let history = self.history();
        let of_plan = || if self.is_turn() { None } else { history.write_repeated_by(step) };
        history
            .unheard_write_repeated_by(step)
            .or_else(of_plan)
            .filter(|_| !history.repeat_by(step).is_some_and(|it| it.is_in_doubt))
    }
}

/// What stands for the function of a write once that is gone. A sub-agent's functions were never the rules' to see.
fn stand_in_for(call: &PastCall) -> Option<Tool> {
    static GONE: LazyLock<Tool> = LazyLock::new(|| {
        Tool::from_fn(Definition::new("gone", "", json!({})), |_, _| async {
            Err::<(), Error>(ErrorKind::UnknownFunction.into())
        })
    });
    let is_own_write = !call.is_nested && call.record.write_state.may_have_written();
    (is_own_write && check_name(call.function()).is_ok()).then(|| GONE.clone().named(call.function()))
}

/// A step whose function exists and whose arguments fit. Clones are cheap.
#[derive(Clone, Debug)]
pub struct CheckedStep {
    pub(super) given: Arc<Step>,
    pub(crate) tool: Tool,
    /// Repaired, and complete unless there is a template.
    pub(crate) arguments: Arguments,
    pub(super) template: Option<Arc<Template>>,
    /// Its idempotency key has a record already, so it was let through to get the outcome, and may not start.
    pub(super) is_repeat: bool,
    pub(super) marks: Marks,
    pub(super) reads: Reads,
}

/// Arguments that wait for the results of other steps.
#[derive(Debug)]
pub(super) struct Template {
    pub(super) written: Written,
    /// The same after repair, so that each reference is under the key that the function knows.
    pub(super) repaired: Arguments,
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

    /// Reads the arguments as an `A`, exactly as they will run.
    ///
    /// # Errors
    ///
    /// If they do not fit `A`, or if `A` needs a value that is still a reference. Return the error from your rule. For
    /// a reference, a rule on a step is then asked again once the value is known, and a rule on the plan refuses.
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

    pub(crate) fn is_write(&self) -> bool {
        self.function().effect() != Effect::ReadOnly
    }

    pub(crate) fn key(&self) -> CallKey {
        CallKey::new(self.function().name(), &self.arguments)
    }
}

/// A plan that has passed every check and rule. Only [`ValidatePlanLayer`](super::ValidatePlanLayer) makes one.
#[derive(Clone, Debug)]
pub struct CheckedPlan {
    pub(super) proposal: Proposal,
    /// For the steps whose arguments are not known yet.
    pub(super) rules: Rulebook,
    pub(super) notes: Vec<Problem>,
}

impl CheckedPlan {
    /// The steps to run, as they were listed.
    pub fn steps(&self) -> &[CheckedStep] {
        self.proposal.new_steps()
    }

    /// The plan as the rules saw it, which can be shown as text or as a chart.
    pub fn proposal(&self) -> &Proposal {
        &self.proposal
    }

    /// The problems that [lenient](super::Rules::lenient) rules found in it.
    pub fn notes(&self) -> &[Problem] {
        &self.notes
    }
}
