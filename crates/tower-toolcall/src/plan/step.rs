use crate::Arguments;

/// Steps to run, as they were proposed. Nothing in it has been checked.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub(super) steps: Vec<Step>,
}

/// One call in a [`Plan`].
#[derive(Clone, Debug)]
pub struct Step {
    pub(super) id: String,
    pub(super) function: String,
    pub(super) arguments: Arguments,
}

impl Plan {
    /// A plan of these steps.
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { steps: steps.into_iter().collect() }
    }
}

impl Step {
    /// A step that calls `function`.
    pub fn new(id: impl Into<String>, function: impl Into<String>, arguments: impl Into<Arguments>) -> Self {
        Self { id: id.into(), function: function.into(), arguments: arguments.into() }
    }
}
