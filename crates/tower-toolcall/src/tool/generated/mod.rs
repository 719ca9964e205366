//! What the code that `#[tool]` writes calls. It is no part of the public API.

mod context;
mod output;
mod parameter;
mod property;
mod view;

use self::output::Returned;
pub use self::{
    context::{FromContext, SharedState},
    output::{AResult, NotAResult, ReturnType},
    parameter::Parameter,
    property::{DefaultValue, ItemsNotSerialize, NotSerialize, Parameters, Property},
    view::{NotDebug, Printer},
};
use super::{TypeCheck, schema::unwrap_lines};
use crate::{Call, CallContext, Definition, Error, Reply, Tool, util::or_panic};

pub fn definition(name: &str, docs: &str, parameters: Parameters) -> Definition {
    Definition::new(name, unwrap_lines(docs), parameters.schema)
        .with_nulls(parameters.nulls)
        .with_views(parameters.views)
}

#[track_caller]
pub fn tool<F, Fut>(definition: Definition, type_check: TypeCheck, gets_context: bool, function: F) -> Tool
where
    F: Fn(Call) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<Reply, Error>> + Send,
{
    Tool { type_check: Some(type_check), ..or_panic(Tool::of(definition, tower::service_fn(function), gets_context)) }
}

/// Runs a plain function on the blocking pool.
pub async fn blocking<F>(context: &CallContext, function: F) -> Result<Reply, Error>
where
    F: FnOnce() -> Returned + Send + 'static,
{
    context.on_a_thread(function, Returned::verdict).await?.finish(context).await
}
