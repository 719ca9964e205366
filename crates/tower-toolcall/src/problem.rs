use std::fmt;

use serde::{Deserialize, Serialize};

/// One mistake for the model to correct: where it is, and what would be right.
///
/// The check of the arguments makes these. A function or a rule can report its own:
///
/// ```
/// use tower_toolcall::{Error, ErrorKind, Problem};
///
/// let date = Problem::new("give a date in the future").at("/date");
/// let error = Error::from(ErrorKind::InvalidArguments).with_problems([date.clone()]);
/// assert_eq!(error.problems()[0].to_string(), "/date: give a date in the future");
///
/// assert_eq!(date.in_step("book").to_string(), r#"step "book": /date: give a date in the future"#);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Problem {
    #[serde(rename = "code", default, skip_serializing_if = "Option::is_none")]
    kind: Option<ProblemKind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    step: Option<String>,
    #[serde(default)]
    path: String,
    message: String,
}

/// Which check of a plan found a [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ProblemKind {
    /// No function has the step's name.
    UnknownFunction,
    /// The step's arguments fail the function's schema.
    InvalidArguments,
    /// Two steps share an id.
    DuplicateStep,
    /// A reference or an `after` names no step.
    UnknownStep,
    /// Steps wait for one another.
    Cycle,
    /// A reference names a field that the result does not have.
    UnknownField,
    /// A result can never be of the type that the parameter takes.
    TypeMismatch,
    /// A person has to approve the step.
    NeedsApproval,
    /// A rule refused.
    Rule,
}

impl Problem {
    /// Makes a problem about the input as a whole.
    pub fn new(message: impl Into<String>) -> Self {
        Self { kind: None, step: None, path: String::new(), message: message.into() }
    }

    /// Places the problem at a JSON Pointer, such as `/items/0/price`.
    #[must_use]
    pub fn at(mut self, path: impl Into<String>) -> Self {
        self.path = path.into();
        self
    }

    /// Places the problem in a step of a plan.
    #[must_use]
    pub fn in_step(mut self, step: impl Into<String>) -> Self {
        self.step = Some(step.into());
        self
    }

    /// The check of a plan that found the problem, or `None` outside a plan.
    pub fn kind(&self) -> Option<ProblemKind> {
        self.kind
    }

    /// The id of the plan's step that has the problem.
    pub fn step(&self) -> Option<&str> {
        self.step.as_deref()
    }

    /// A JSON Pointer to the value, empty for the whole input.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// What is wrong, and what would be right.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn of_kind(mut self, kind: ProblemKind) -> Self {
        self.kind = Some(kind);
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(step) = &self.step {
            write!(f, "step {step:?}: ")?;
        }
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}
