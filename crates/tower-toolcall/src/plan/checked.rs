use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::{Arguments, Definition, Effect, Error, Tool};

/// A plan whose functions exist and whose arguments fit, as the rules see it. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub(super) steps: Arc<[CheckedStep]>,
}

impl Proposal {
    /// The steps, as they were listed.
    pub fn steps(&self) -> &[CheckedStep] {
        &self.steps
    }
}

/// A step whose function exists and whose arguments fit.
#[derive(Clone, Debug)]
pub struct CheckedStep {
    pub(super) id: String,
    pub(super) tool: Tool,
    pub(super) arguments: Arguments,
}

impl CheckedStep {
    /// The step's id. In a turn, that is the call's.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The function that it calls.
    pub fn function(&self) -> &Definition {
        self.tool.definition()
    }

    /// The arguments, exactly as they will run.
    pub fn arguments<A: DeserializeOwned>(&self) -> Result<A, Error> {
        self.arguments.parse()
    }

    pub(super) fn is_write(&self) -> bool {
        self.function().effect() != Effect::ReadOnly
    }
}

/// A plan that has passed every check and rule. Only [`ValidatePlanLayer`](super::ValidatePlanLayer) makes one.
#[derive(Clone, Debug)]
pub struct CheckedPlan {
    pub(super) proposal: Proposal,
}

impl CheckedPlan {
    /// The steps, as they were listed.
    pub fn steps(&self) -> &[CheckedStep] {
        self.proposal.steps()
    }
}
