use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use tower::ServiceExt;

use super::{Executor, History, Outcome, Plan, Rules, Step, StepOutcome, ValidatePlanLayer};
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
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Call, Definition, Tool, Tools, plan::{Dispatcher, ToolCall}};
///
/// # #[tokio::main] async fn main() {
/// let definition = Definition::new("ping", "Pings.", json!({"type": "object"}));
/// let dispatcher = Dispatcher::new(Tools::new().tool(Tool::from_fn(definition, |_, _| async { Ok("pong") })));
///
/// let results = dispatcher.dispatch(Call::new(vec![ToolCall::new("call_1", "ping", "{}")])).await;
/// assert_eq!(results[0].envelope.to_string(), r#"{"success":true,"data":"pong"}"#);
/// # }
/// ```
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
        self.dispatch_in(&mut History::new(), turn).await
    }

    /// Like [`dispatch`](Self::dispatch), for one of a run's turns: the rules count the earlier ones too.
    ///
    /// If the future is dropped once the turn has passed, its writes count as having happened.
    pub async fn dispatch_in(&self, history: &mut History, turn: Call<Vec<ToolCall>>) -> Vec<ToolResult> {
        let (calls, context) = turn.into_parts();
        let mut ids: Vec<_> = calls.iter().map(|call| call.id.clone()).collect();
        make_ids_distinct(&mut ids, HashSet::new());
        let steps =
            ids.iter().zip(&calls).map(|(id, call)| Step::new(id, &call.name, Arguments::from_text(&call.arguments)));
        let plan = Plan { is_turn: true, ..Plan::new(steps) };
        match self.run(history, Call::from_parts(plan, context)).await {
            Ok(outcome) => {
                let result = |(call, step): (ToolCall, StepOutcome)| ToolResult {
                    id: call.id,
                    name: step.function().name().to_owned(),
                    envelope: step.envelope,
                };
                calls.into_iter().zip(outcome.steps).map(result).collect()
            }
            Err(error) => {
                calls.iter().zip(&ids).map(|(call, id)| ToolResult::failed(call, share_of(&error, id, &ids))).collect()
            }
        }
    }

    /// Checks a plan, runs it, and adds it to the history.
    pub(crate) async fn run(&self, history: &mut History, plan: Call<Plan>) -> Result<Outcome, Error> {
        let (earlier, context) = (history.clone(), plan.context().clone());
        context.ensure_unwritten()?;
        let checked = self.checks.check(plan.map(|plan| plan.following(earlier.clone()))).await?;
        // This stays if the future is dropped, as a write that has started runs on.
        history.record_abandoned(&checked);
        let ended = self.executor.oneshot(Call::from_parts(checked, context)).await;
        *history = earlier;
        let outcome = ended?.into_data();
        history.record(&outcome);
        Ok(outcome)
    }

    pub(crate) fn rule_timeout(&self) -> std::time::Duration {
        self.checks.rules.wait()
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
fn share_of(refusal: &Error, id: &str, ids: &[String]) -> Error {
    if refusal.kind() != ErrorKind::InvalidPlan {
        return refusal.clone();
    }
    let own: Vec<_> = refusal
        .problems()
        .iter()
        .filter(|problem| problem.step().is_none_or(|step| step == id || !ids.iter().any(|other| other == step)))
        .collect();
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
