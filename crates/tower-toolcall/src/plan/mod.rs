//! Checks a model's calls as a whole, and runs them only if all pass.
//!
//! The calls of one turn are a plan without edges, and [`Dispatcher`] is the door for them:
//!
//! ```
//! use serde_json::json;
//! use tower_toolcall::{Call, Definition, Error, Tool, Tools, plan::{Dispatcher, Rules, ToolCall}};
//!
//! # #[tokio::main] async fn main() {
//! let definition = Definition::new("ping", "Pings.", json!({"type": "object"}));
//! let tools = Tools::new().tool(Tool::from_fn(definition, |_, _| async { Ok("pong") }));
//! let dispatcher = Dispatcher::new(tools).rules(Rules::new().max_steps(4));
//!
//! let results = dispatcher.dispatch(Call::new(vec![ToolCall::new("call_1", "ping", "{}")])).await;
//! assert_eq!(results[0].envelope.to_string(), r#"{"success":true,"data":"pong"}"#);
//! # }
//! ```

mod check;
mod checked;
mod dispatcher;
mod executor;
mod outcome;
mod rules;
mod step;
mod validate;

pub(crate) use self::dispatcher::make_ids_distinct;
pub use self::{
    checked::{CheckedPlan, CheckedStep, Proposal},
    dispatcher::{Dispatcher, ToolCall, ToolResult},
    executor::Executor,
    outcome::{Outcome, Status, StepOutcome},
    rules::{Rule, Rules, Verdict},
    step::{Plan, Step},
    validate::{ValidatePlan, ValidatePlanLayer},
};
