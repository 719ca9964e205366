//! Rust functions as tools.

mod blocking;
mod context;
mod parameters;
mod plugins;
mod registry;
mod results;
mod schemas;
mod spelling;
mod unwritable;

use serde_json::Value;
use tower::ServiceExt;
use tower_toolcall::{Arguments, Call, Error, ErrorKind, Reply, Tool};

async fn call(tool: &Tool, arguments: Value) -> Result<Value, Error> {
    tool.clone().oneshot(Call::new(Arguments::from(arguments))).await.map(Reply::into_data)
}

/// The paths of the problems for which `tool` refuses `arguments`.
#[track_caller]
fn refused_at(tool: &Tool, arguments: Value) -> Vec<String> {
    let error = tool.check(arguments.into()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArguments);
    error.problems().iter().map(|problem| problem.path().to_owned()).collect()
}

fn no_arguments() -> Call {
    Call::new(serde_json::json!({}).into())
}
