use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{History, Keys, Watch};
use crate::Arguments;

/// Steps to run, as they were proposed. Nothing in it has been checked.
///
/// Make one with [`Plan::new`], or `parse` it from what a model wrote to fit [`Plan::schema`].
/// It displays as readable text.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) steps: Vec<Step>,
    pub(crate) setting: Setting,
}

/// What is not the model's to say about a plan.
#[derive(Clone, Debug, Default)]
pub(crate) struct Setting {
    pub(crate) history: History,
    /// In the calls of a turn, `$from` is plain data.
    pub(crate) is_turn: bool,
    pub(crate) keys: Keys,
    pub(crate) watch: Option<Arc<Watch>>,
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
        Self { steps: steps.into_iter().collect(), setting: Setting::default() }
    }

    /// Makes this the next plan of a run.
    ///
    /// It may refer to the steps that are done, the rules count them too, and no write among
    /// them is run again.
    pub fn following(mut self, history: History) -> Self {
        self.setting.history = history;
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

/// A step as it is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredStep {
    pub(crate) id: String,
    pub(crate) function: String,
    /// As text, which keeps how its numbers were written.
    pub(crate) arguments: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) after: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
}

impl StoredStep {
    pub(crate) fn new(id: &str, function: &str, arguments: &str) -> Self {
        Self { id: id.into(), function: function.into(), arguments: arguments.into(), after: Vec::new(), reason: None }
    }
}

impl From<&Step> for StoredStep {
    fn from(step: &Step) -> Self {
        let Step { id, function, arguments, after, reason } = step.clone();
        Self { id, function, arguments: arguments.to_string(), after, reason }
    }
}

impl From<StoredStep> for Step {
    fn from(StoredStep { id, function, arguments, after, reason }: StoredStep) -> Self {
        Self { id, function, arguments: Arguments::from_text(arguments), after, reason }
    }
}
