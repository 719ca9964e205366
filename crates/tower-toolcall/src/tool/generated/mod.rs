//! What the code that `#[tool]` writes calls. It is no part of the public API.

mod context;
mod output;
mod parameter;
mod property;

use tokio_util::task::AbortOnDropHandle;

pub use self::{
    context::{FromContext, SharedState},
    output::{AResult, NotAResult, ReturnType},
    parameter::Parameter,
    property::{DefaultValue, NotSerialize, OptionNotSerialize, Parameters, Property},
};
use super::{TypeCheck, schema::unwrap_lines};
use crate::{Call, CallContext, Definition, Effect, Error, Reply, Tool, definition::Nulls};

pub fn definition(name: &str, docs: &str, parameters: Parameters) -> Definition {
    Definition::new(name, unwrap_lines(docs), parameters.schema)
        .with_nulls(Nulls::AreNone { except: parameters.with_hidden_default })
}

#[track_caller]
pub fn tool<F, Fut>(definition: Definition, type_check: TypeCheck, function: F) -> Tool
where
    F: Fn(Call) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<Reply, Error>> + Send,
{
    Tool { type_check: Some(type_check), ..Tool::new(definition, tower::service_fn(function)) }
}

/// Runs a plain function on the blocking pool, unless the future is dropped while it is queued.
pub async fn blocking<F>(context: &CallContext, function: F) -> Result<Reply, Error>
where
    F: FnOnce() -> output::Returned + Send + 'static,
{
    // A thread outlives its timeout, and whoever waits for the write must go on waiting.
    let writes = context.function().is_some_and(|function| function.effect() != Effect::ReadOnly);
    let running = writes.then(|| context.keep_running());
    let span = tracing::Span::current();
    let task = tokio::task::spawn_blocking(move || {
        let _running = running;
        span.in_scope(function)
    });
    let returned = AbortOnDropHandle::new(task).await;
    returned
        .map_err(|error| error.try_into_panic().map_or_else(Error::internal, Error::from_panic))?
        .finish(context)
        .await
}
