//! Checks a model's calls as a whole, and runs them only if all pass.
//!
//! A [`Plan`] is a list of calls that may use one another's results. [`ValidatePlanLayer`] checks it against the
//! functions and your [`Rules`], and an [`Executor`] runs it and gives an [`Outcome`].
//!
//! ```
//! use serde_json::json;
//! use tower::{ServiceBuilder, ServiceExt};
//! use tower_toolcall::plan::{Executor, Plan, Rules, ValidatePlanLayer};
//! use tower_toolcall::{Call, Definition, Error, Tool, Tools};
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! let definition = Definition::new("echo", "Gives its arguments back.", json!({"type": "object"}));
//! let tools = Tools::new().tool(Tool::from_fn(definition, |arguments, _| async { Ok(arguments) }));
//! let plans = ServiceBuilder::new()
//!     .layer(ValidatePlanLayer::new(tools).rules(Rules::new().max_steps(4)))
//!     .service(Executor::new());
//!
//! let plan: Plan = r#"{"steps": [
//!     {"id": "first", "function": "echo", "arguments": {"city": "Oslo"}},
//!     {"id": "second", "function": "echo", "arguments": {"to": {"$from": "first/city"}}}
//! ]}"#
//! .parse()?;
//! let outcome = plans.oneshot(Call::new(plan)).await?.into_data();
//! assert_eq!(outcome.steps()[1].envelope().to_string(), r#"{"success":true,"data":{"to":"Oslo"}}"#);
//! # Ok(()) }
//! ```
//!
//! A [`Dispatcher`] is those two in one service. It also takes the calls of a turn as a model wrote them, and checks
//! them as a plan whose steps do not depend on one another.

mod approval;
mod budget;
mod by_reference;
mod check;
mod checked;
mod dispatcher;
mod executor;
mod functions;
mod graph;
mod hidden;
mod history;
mod keys;
mod known;
mod marks;
mod outcome;
mod read;
mod reads;
mod reference;
mod render;
mod repeats;
mod rules;
mod step;
mod tool_call;
mod validate;
mod watch;

pub use self::{
    approval::{Approval, Decision},
    checked::{CheckedPlan, CheckedStep, Proposal},
    dispatcher::{Checks, Dispatcher, Steps},
    executor::Executor,
    history::History,
    outcome::{Outcome, Status, StepOutcome},
    rules::{Rule, RuleError, Rules, Verdict},
    step::{Plan, Step},
    tool_call::{ToolCall, ToolResult},
    validate::{ValidatePlan, ValidatePlanLayer},
};
pub(crate) use self::{
    approval::{Held, Request, held_in},
    by_reference::ReaderName,
    dispatcher::share_of,
    executor::not_run,
    history::{CallRecord, Doubt, PastCall, Terms, read_arguments, write_arguments},
    keys::{Keys, RunKeys},
    reference::{has_references, part_of},
    rules::BoxRule,
    step::{Setting, StoredStep},
    tool_call::{ResultLimits, make_ids_distinct},
    watch::{Recorded, Recorder, Watch, cancelled},
};
