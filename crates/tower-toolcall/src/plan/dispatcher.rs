use std::{
    collections::HashSet,
    task::{Context, Poll},
};

use tower::Service;

use super::{
    Approval, Executor, History, Keys, Outcome, Plan, Rules, Step, StepOutcome, ToolCall, ToolResult,
    ValidatePlanLayer, Watch, make_ids_distinct, waiting_in, watch::cancelled,
};
use crate::{
    Arguments, Call, CallContext, Definition, Error, ErrorKind, Event, Invocation, Problem, ProblemKind, Reply,
    ResponseFuture, Tools,
};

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
/// assert_eq!(results[0].text(), r#"{"success":true,"data":"pong"}"#);
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Dispatcher {
    checks: ValidatePlanLayer,
    executor: Executor,
    pub(crate) max_result_bytes: usize,
}

impl Dispatcher {
    /// Dispatches to these functions.
    pub fn new(tools: Tools) -> Self {
        Self::from_parts(ValidatePlanLayer::new(tools), Executor::new())
    }

    /// Dispatches through a layer and an executor that have other settings.
    pub fn from_parts(checks: ValidatePlanLayer, executor: Executor) -> Self {
        Self { checks, executor, max_result_bytes: 32 << 10 }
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

    /// Sets the size above which a result's [`text`](ToolResult::text) is cut. The default is 32 KiB.
    pub fn max_result_bytes(mut self, bytes: usize) -> Self {
        self.max_result_bytes = bytes;
        self
    }

    /// The same rules over only the functions that `keep` picks.
    pub fn filter(&self, keep: impl FnMut(&Definition) -> bool) -> Self {
        let mut subset = self.clone();
        subset.checks.tools = self.tools().filter(keep);
        subset
    }

    pub(crate) fn visible_to(mut self, context: &CallContext) -> Self {
        self.checks.tools = self.tools().visible_to(context);
        self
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
        self.dispatch_watched(history, turn, Keys::ByWrite, Watch::default()).await.0
    }

    /// Also gives the calls that wait for a person, if that is why none ran.
    pub(crate) async fn dispatch_watched(
        &self,
        history: &mut History,
        turn: Call<Vec<ToolCall>>,
        keys: Keys,
        watch: Watch,
    ) -> (Vec<ToolResult>, Vec<Approval>) {
        let (calls, context) = turn.into_parts();
        let mut ids: Vec<_> = calls.iter().map(|call| call.id.clone()).collect();
        make_ids_distinct(&mut ids, HashSet::new());
        let steps = ids.iter().zip(&calls).map(|(id, ToolCall { name, arguments, .. })| {
            context.notify(|| Event::CallRequested {
                id: id.clone(),
                name: name.clone(),
                arguments: arguments.clone(),
            });
            Step::new(id, name, Arguments::from_text(arguments))
        });
        let plan = Plan { is_turn: true, keys, ..Plan::new(steps) };
        let refusal = match self.run(history, Call::from_parts(plan, context.clone()), &watch).await {
            Ok(outcome) => {
                for step in outcome.steps().iter().filter(|step| step.called_until.is_none()) {
                    context.notify(|| step.finished(step.id()));
                }
                let results = calls.iter().zip(outcome.steps()).map(|(call, step)| self.result_of(&call.id, step));
                return (results.collect(), Vec::new());
            }
            Err(refusal) => refusal,
        };
        let refuse = |(call, id): (&ToolCall, &String)| {
            let error = self.tools().refused(&call.name, share_of(&refusal, id, &ids));
            context.notify(|| Event::CallRefused { id: id.clone(), name: call.name.clone(), error: error.clone() });
            self.within_limit(ToolResult::failed(call, error))
        };
        (calls.iter().zip(&ids).map(refuse).collect(), waiting_in(&refusal).to_vec())
    }

    pub(crate) fn result_of(&self, id: &str, step: &StepOutcome) -> ToolResult {
        let (id, name) = (id.to_owned(), step.function().name().to_owned());
        self.within_limit(ToolResult { id, name, envelope: step.envelope.clone(), cut: None })
    }

    fn within_limit(&self, result: ToolResult) -> ToolResult {
        ToolResult { cut: result.envelope.cut_to(self.max_result_bytes), ..result }
    }

    /// Checks a plan, runs it, and adds it to the history.
    pub(crate) async fn run(&self, history: &mut History, plan: Call<Plan>, watch: &Watch) -> Result<Outcome, Error> {
        let (earlier, context) = (history.clone(), plan.begin_attempt()?);
        let checking = self.checks.check(plan.map(|plan| plan.following(earlier.clone())));
        let checked = watch.cancel.run_until_cancelled(checking).await.ok_or_else(cancelled)??;
        // This stays if the future is dropped, as a write that has started runs on.
        history.record_abandoned(&checked);
        let outcome = self.executor.run(checked, context, watch).await;
        *history = earlier;
        history.record(&outcome);
        Ok(outcome)
    }

    /// Every function, also those that are not offered.
    pub(crate) fn registry(&self) -> &Tools {
        &self.checks.registry
    }

    pub(crate) fn rule_timeout(&self) -> std::time::Duration {
        self.checks.rules.wait()
    }
}

/// One call by itself, under the rules.
impl Service<Call<Invocation>> for Dispatcher {
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<Invocation>) -> ResponseFuture {
        if self.checks.rules.is_empty() {
            return self.tools().send(call);
        }
        let checks = self.checks.clone();
        ResponseFuture::new(async move {
            let (invocation, context) = call.into_parts();
            let step = Step::new(context.id(), invocation.name(), invocation.arguments().clone());
            let plan = Call::from_parts(Plan { is_turn: true, keys: Keys::Same, ..Plan::new([step]) }, context.clone());
            context.ledger().declare_registry();
            let checked = checks
                .check(plan)
                .await
                .map_err(|refusal| checks.tools.refused(invocation.name(), share_of(&refusal, context.id(), &[])))?;
            let step = &checked.steps()[0];
            step.send(Call::from_parts(step.arguments.clone(), context)).await
        })
    }
}

impl From<Tools> for Dispatcher {
    fn from(tools: Tools) -> Self {
        Self::new(tools)
    }
}

/// What the refusal of a whole turn means for one of its calls.
fn share_of(refusal: &Error, id: &str, ids: &[String]) -> Error {
    if !matches!(refusal.kind(), ErrorKind::InvalidPlan | ErrorKind::ApprovalRequired) {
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
        Some((Some(ProblemKind::NeedsApproval), _)) => Error::from(ErrorKind::ApprovalRequired).with_problems(plain),
        Some(_) => Error::new(ErrorKind::InvalidPlan, "The call was refused, and did not run.").with_problems(plain),
    }
}
