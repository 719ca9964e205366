use super::{History, Keys};
use crate::Arguments;

/// Steps to run, as they were proposed. Nothing in it has been checked.
///
/// Make one with [`Plan::new`], or `parse` it from what a model wrote to fit [`Plan::schema`].
/// It displays as readable text.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(super) steps: Vec<Step>,
    pub(super) history: History,
    /// In the calls of a turn, `$from` is plain data.
    pub(super) is_turn: bool,
    pub(crate) keys: Keys,
}

/// One call in a [`Plan`].
///
/// Anywhere in its arguments, `{"$from": "id/json/pointer"}` stands for part of another step's
/// result, and `{"$text": ["High: ", {"$from": "sky/high"}]}` joins such parts into a string.
#[derive(Clone, Debug)]
pub struct Step {
    pub(super) id: String,
    pub(super) function: String,
    pub(super) arguments: Arguments,
    pub(super) after: Vec<String>,
    pub(super) reason: Option<String>,
}

impl Plan {
    /// A plan of these steps.
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { steps: steps.into_iter().collect(), history: History::new(), is_turn: false, keys: Keys::default() }
    }

    /// Makes this the next plan of a run.
    ///
    /// It may refer to the steps that are done, the rules count them too, and no write among
    /// them is run again.
    pub fn following(mut self, history: History) -> Self {
        self.history = history;
        self
    }

    /// The steps, as they were listed.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }
}

impl Step {
    /// A step that calls `function`.
    pub fn new(id: impl Into<String>, function: impl Into<String>, arguments: impl Into<Arguments>) -> Self {
        Self { id: id.into(), function: function.into(), arguments: arguments.into(), after: Vec::new(), reason: None }
    }

    /// Makes it wait for a step whose result it does not use.
    pub fn after(mut self, id: impl Into<String>) -> Self {
        self.after.push(id.into());
        self
    }

    /// Says why the step is needed, for whoever reads or reviews the plan.
    pub fn with_reason(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into());
        self
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The function's name, as it was given.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// The arguments, as they were given.
    pub fn arguments(&self) -> &Arguments {
        &self.arguments
    }
}
