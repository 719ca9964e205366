mod layers;
mod single;
mod turn;

use std::time::Duration;

use tower::{BoxError, Service};

pub use self::layers::{Checks, Steps};
pub(crate) use self::turn::share_of;
use super::{CheckedPlan, Executor, Outcome, Plan, ResultLimits, Rules, ValidatePlanLayer};
use crate::{Call, Definition, Reply, Tools, kit::Route, message::AttachmentLimits};

/// A turn as a service: checks a model's calls as a whole, and runs them if all pass.
///
/// It is a [`ValidatePlanLayer`] around an [`Executor`], with [your layers](Self::layer) around both or
/// [between them](Self::executor_layer). Give it to an [`Agent`](crate::Agent), to HTTP or MCP, or to a loop of your own:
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
///
/// As a [`Service`] it takes a [`Plan`], or one [`Invocation`](crate::Invocation). It is always ready.
#[derive(Clone, Debug)]
pub struct Dispatcher {
    checks: ValidatePlanLayer,
    executor: Route<CheckedPlan, Outcome>,
    /// The layers around the checks, if there are any.
    layers: Option<Route<Plan, Outcome>>,
    /// The executor is ours alone, so a single call need not go through it.
    has_plain_executor: bool,
    pub(crate) result_limits: ResultLimits,
}

impl Dispatcher {
    /// Dispatches to these functions.
    pub fn new(tools: Tools) -> Self {
        Self::from_parts(ValidatePlanLayer::new(tools), Executor::new())
    }

    /// Dispatches through checks and an [`Executor`] that have other settings, or layers of their own.
    pub fn from_parts<S>(checks: ValidatePlanLayer, executor: S) -> Self
    where
        S: Service<Call<CheckedPlan>, Response = Reply<Outcome>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + Sync + 'static,
    {
        let has_plain_executor = (&executor as &dyn std::any::Any).is::<Executor>();
        Self {
            checks,
            executor: Route::new(executor),
            layers: None,
            has_plain_executor,
            result_limits: ResultLimits::default(),
        }
    }

    /// Adds rules to those that it has.
    ///
    /// # Panics
    ///
    /// If a rule names a function that is not registered.
    #[track_caller]
    pub fn rules(mut self, rules: Rules) -> Self {
        self.checks = self.checks.rules(rules);
        self
    }

    /// Sets the size above which a result's [`text`](super::ToolResult::text) is cut. The default is 32 KiB.
    pub fn max_result_bytes(mut self, bytes: usize) -> Self {
        self.result_limits.bytes = bytes;
        self
    }

    /// Sets how many attachments of one result a model is given, and their bytes in all. It is told of any others.
    ///
    /// The default is 20 and 20 MiB. They do not count towards [`max_result_bytes`](Self::max_result_bytes).
    #[must_use]
    pub fn max_attachments(mut self, count: usize, bytes: usize) -> Self {
        self.result_limits.attachments = AttachmentLimits { count, bytes };
        self
    }

    /// The same rules and layers over only the functions that `keep` picks.
    pub fn filter(&self, keep: impl FnMut(&Definition) -> bool) -> Self {
        self.offering(self.tools().filter(keep))
    }

    /// The functions that can be called.
    pub fn tools(&self) -> &Tools {
        &self.checks.tools
    }

    pub(crate) fn offering(&self, tools: Tools) -> Self {
        let mut subset = self.clone();
        subset.checks.tools = tools;
        subset
    }

    /// Every function, also those that are not offered.
    pub(crate) fn registry(&self) -> &Tools {
        &self.checks.registry
    }

    pub(crate) fn rule_timeout(&self) -> Duration {
        self.checks.rules.wait()
    }
}

impl From<Tools> for Dispatcher {
    fn from(tools: Tools) -> Self {
        Self::new(tools)
    }
}
