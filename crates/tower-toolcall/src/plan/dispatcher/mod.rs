mod layers;
mod single;
mod turn;

use std::{borrow::Cow, time::Duration};

use tower::{BoxError, Service};

pub use self::layers::{Checks, Steps};
pub(crate) use self::turn::share_of;
use super::{
    CheckedPlan, Executor, Outcome, Plan, ResultLimits, RuleError, Rules, ValidatePlanLayer, functions::Functions,
};
use crate::{Call, Catalogue, Definition, Reply, Tools, kit::Route, message::AttachmentLimits, util::or_panic};

/// Checks the calls of a turn or a plan as a whole, and runs them if all pass.
///
/// It is a [`ValidatePlanLayer`] around an [`Executor`], with [your layers](Self::layer) around both or
/// [between them](Self::executor_layer). Give it to an [`Agent`](crate::Agent), to HTTP or MCP, or to a loop of your
/// own:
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
#[must_use]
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
    /// Dispatches to these functions. For a [`Catalogue`], use `from`.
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

    /// Adds rules that the calls must pass. Rules that were added before still apply.
    ///
    /// # Panics
    ///
    /// If a rule names a function that is not registered, or [asks](Rules::ask) one that is not read-only.
    #[track_caller]
    pub fn rules(self, rules: Rules) -> Self {
        or_panic(self.try_rules(rules))
    }

    /// Adds rules like [`rules`](Self::rules), but returns an error in place of the panic.
    ///
    /// # Errors
    ///
    /// If a rule names a function that is not registered, or [asks](Rules::ask) one that is not read-only.
    pub fn try_rules(mut self, rules: Rules) -> Result<Self, RuleError> {
        self.checks = self.checks.try_rules(rules)?;
        Ok(self)
    }

    /// Turns on the [guard](ValidatePlanLayer::guard_untrusted) against untrusted text.
    pub fn guard_untrusted(mut self) -> Self {
        self.checks = self.checks.guard_untrusted();
        self
    }

    pub(crate) fn is_guarded(&self) -> bool {
        self.checks.is_guarded
    }

    /// Sets the size above which a result's [`text`](super::ToolResult::text) is cut. The default is 32 KiB.
    pub fn max_result_bytes(mut self, bytes: usize) -> Self {
        self.result_limits.bytes = bytes;
        self
    }

    /// Sets how many attachments of one result a model is given, and their bytes in all. It is told of any others.
    ///
    /// The default is 20 and 20 MiB. They do not count towards [`max_result_bytes`](Self::max_result_bytes).
    pub fn max_attachments(mut self, count: usize, bytes: usize) -> Self {
        self.result_limits.attachments = AttachmentLimits { count, bytes };
        self
    }

    /// Returns a dispatcher with the same rules and layers, that offers only the functions that `keep` picks.
    ///
    /// `keep` is asked now, so a function that a catalogue adds or redefines later is not offered. To have it asked
    /// about those too, use [`Catalogue::filter`].
    pub fn filter(&self, keep: impl FnMut(&Definition) -> bool) -> Self {
        self.over(self.checks.functions.filter(keep))
    }

    /// The functions that can be called now.
    pub fn tools(&self) -> Tools {
        self.offered().into_owned()
    }

    /// The functions that can be called, if they come from a catalogue.
    pub fn catalogue(&self) -> Option<&Catalogue> {
        self.checks.functions.catalogue()
    }

    /// Returns a dispatcher that keeps the functions as they are now, whatever a catalogue changes later.
    pub fn snapshot(&self) -> Self {
        let (registry, offered) = self.checks.functions.both();
        self.over(Functions::Fixed { registry: registry.into_owned(), offered: offered.into_owned() })
    }

    /// Waits until no write is running in any function that it has or has had, for a graceful shutdown.
    pub async fn writes_finished(&self) {
        match self.catalogue() {
            Some(catalogue) => catalogue.writes_finished().await,
            None => self.offered().writes_finished().await,
        }
    }

    /// Makes [`writes_finished`](Self::writes_finished) wait until what this gives is dropped.
    pub(crate) fn keep_writes_running(&self) -> impl Send + use<> {
        (self.offered().keep_writes_running(), self.catalogue().map(Catalogue::keep_writes_running))
    }

    pub(crate) fn offering(&self, offered: Tools) -> Self {
        self.over(Functions::Fixed { registry: self.registry().into_owned(), offered })
    }

    fn over(&self, functions: Functions) -> Self {
        Self {
            checks: self.checks.over(functions),
            executor: self.executor.clone(),
            layers: self.layers.clone(),
            ..*self
        }
    }

    pub(crate) fn offered(&self) -> Cow<'_, Tools> {
        self.checks.functions.offered()
    }

    /// Every function, also those that are not offered.
    pub(crate) fn registry(&self) -> Cow<'_, Tools> {
        self.checks.functions.registry()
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

impl From<Catalogue> for Dispatcher {
    /// Dispatches each turn, plan or call to the snapshot of that moment.
    fn from(catalogue: Catalogue) -> Self {
        Self::from_parts(catalogue.into(), Executor::new())
    }
}
