use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{History, Keys, Watch};
use crate::Arguments;

/// A list of calls that may use one another's results. Nothing in it has been checked yet.
///
/// Build one with [`Plan::new`], or `parse` what a model wrote to fit [`Plan::schema`]. It displays as one line for
/// each step.
///
/// ```
/// use tower_toolcall::plan::Plan;
///
/// let plan: Plan = r#"{"steps": [{"id": "sky", "function": "forecast", "arguments": {"city": "Oslo"}}]}"#.parse()?;
/// assert_eq!(plan.steps()[0].function(), "forecast");
/// # Ok::<_, tower_toolcall::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) steps: Vec<Step>,
    pub(crate) setting: Setting,
}

/// The part of a plan that the host sets, and the model cannot.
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
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::plan::{Plan, Step};
///
/// let plan = Plan::new([
///     Step::new("trip", "find_trip", json!({"to": "Oslo"})),
///     Step::new("bill", "pay", json!({"cents": {"$from": "trip/cents"}})),
///     Step::new("note", "notify", json!({})).after("bill").with_reason("the user asked to be told"),
/// ]);
/// assert!(plan.to_string().contains("note: notify({}) after bill"));
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub(super) id: String,
    pub(super) function: String,
    pub(super) arguments: Arguments,
    pub(super) after: Vec<String>,
    pub(super) reason: Option<String>,
}

impl Plan {
    /// Creates a plan of these steps.
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { steps: steps.into_iter().collect(), setting: Setting::default() }
    }

    /// Makes this the next plan of a run whose earlier calls are in `history`.
    ///
    /// The plan may then refer to the steps that are done. Rules count those steps too, and no write among them is run
    /// again.
    #[must_use]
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
    /// Creates a step that calls `function`. Other steps refer to it by `id`.
    pub fn new(id: impl Into<String>, function: impl Into<String>, arguments: impl Into<Arguments>) -> Self {
        Self { id: id.into(), function: function.into(), arguments: arguments.into(), after: Vec::new(), reason: None }
    }

    /// Makes this step wait until the step `id` has succeeded, though it does not use that result.
    #[must_use]
    pub fn after(mut self, id: impl Into<String>) -> Self {
        self.after.push(id.into());
        self
    }

    /// Says why the step is needed, for whoever reads or reviews the plan.
    #[must_use]
    pub fn with_reason(mut self, reason: impl Into<String>) -> Self {
        self.reason = Some(reason.into());
        self
    }

    /// The id by which other steps refer to this one.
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
