use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use tower::{Layer, ServiceExt};

use super::{Executor, Plan, Rules, Step, ValidatePlanLayer};
use crate::{Arguments, Call, Definition, Envelope, Error, ErrorKind, Problem, ProblemKind, Tools, call::new_call_id};

/// A call exactly as a model wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The id that its result must carry.
    pub id: String,
    /// The function's name, which may not exist.
    pub name: String,
    /// The arguments as text, which may not be JSON.
    pub arguments: String,
}

impl ToolCall {
    /// A call from its three parts.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }
}

/// The answer to a [`ToolCall`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call's id.
    pub id: String,
    /// The name of the function that was called, or the name as given if the call was refused.
    pub name: String,
    /// What to tell the model.
    pub envelope: Envelope,
}

impl ToolResult {
    pub(crate) fn failed(call: &ToolCall, error: Error) -> Self {
        Self { id: call.id.clone(), name: call.name.clone(), envelope: Err(error).into() }
    }
}

/// Takes the raw calls of one model turn and gives one result for each: the door for any agent loop.
///
/// It is a [`ValidatePlanLayer`] around an [`Executor`]. If one call is refused, none runs.
#[derive(Clone, Debug)]
pub struct Dispatcher {
    checks: ValidatePlanLayer,
    executor: Executor,
}

impl Dispatcher {
    /// Dispatches to these functions.
    pub fn new(tools: Tools) -> Self {
        Self::from_parts(ValidatePlanLayer::new(tools), Executor::new())
    }

    /// Dispatches through a layer and an executor that have other settings.
    pub fn from_parts(checks: ValidatePlanLayer, executor: Executor) -> Self {
        Self { checks, executor }
    }

    /// Sets the rules.
    ///
    /// # Panics
    ///
    /// If a rule names a function that is not registered.
    #[track_caller]
    pub fn rules(mut self, rules: Rules) -> Self {
        self.checks = self.checks.rules(rules);
        self
    }

    /// The same rules over only the functions that `keep` picks.
    pub fn filter(&self, keep: impl FnMut(&Definition) -> bool) -> Self {
        let mut subset = self.clone();
        subset.checks.tools = self.tools().filter(keep);
        subset
    }

    /// The functions that can be called.
    pub fn tools(&self) -> &Tools {
        &self.checks.tools
    }

    /// Checks the calls, runs them if all pass, and gives their results in the same order.
    pub async fn dispatch(&self, turn: Call<Vec<ToolCall>>) -> Vec<ToolResult> {
        let (calls, context) = turn.into_parts();
        let mut ids: Vec<_> = calls.iter().map(|call| call.id.clone()).collect();
        make_ids_distinct(&mut ids, HashSet::new());
        let steps =
            ids.iter().zip(&calls).map(|(id, call)| Step::new(id, &call.name, Arguments::from_text(&call.arguments)));
        let plan = Call::from_parts(Plan::new(steps), context);
        match self.checks.layer(self.executor).oneshot(plan).await {
            Ok(outcome) => {
                let results = calls.into_iter().zip(outcome.into_data().steps);
                results
                    .map(|(call, step)| ToolResult { id: call.id, name: step.function, envelope: step.envelope })
                    .collect()
            }
            Err(error) => {
                calls.iter().zip(&ids).map(|(call, id)| ToolResult::failed(call, share_of(&error, id))).collect()
            }
        }
    }
}

impl From<Tools> for Dispatcher {
    fn from(tools: Tools) -> Self {
        Self::new(tools)
    }
}

/// Replaces each id that is empty, repeated or `taken`.
pub(crate) fn make_ids_distinct<'a>(ids: impl IntoIterator<Item = &'a mut String>, mut taken: HashSet<String>) {
    for id in ids {
        if id.trim().is_empty() || !taken.insert(id.clone()) {
            *id = new_call_id();
        }
    }
}

/// What the refusal of a whole turn means for one of its calls.
fn share_of(refusal: &Error, id: &str) -> Error {
    if refusal.kind() != ErrorKind::InvalidPlan {
        return refusal.clone();
    }
    let own: Vec<_> =
        refusal.problems().iter().filter(|problem| problem.step().is_none_or(|step| step == id)).collect();
    let plain = own.iter().map(|problem| Problem::new(problem.message()).at(problem.path()));
    match own.first().map(|problem| (problem.kind(), problem.message())) {
        None => Error::new(
            ErrorKind::NotRun,
            "This call did not run, as another call in the same turn was refused. Send it again if it is still needed.",
        ),
        Some((Some(ProblemKind::UnknownFunction), message)) => {
            Error::new(ErrorKind::UnknownFunction, message.to_owned())
        }
        Some((Some(ProblemKind::InvalidArguments), _)) => Error::from(ErrorKind::InvalidArguments).with_problems(plain),
        Some(_) => Error::new(ErrorKind::InvalidPlan, "The call was refused, and did not run.").with_problems(plain),
    }
}
