//! Functions that give back their arguments, and assertions on what they get.

use serde_json::{Value, json};
use tower_toolcall::{Arguments, Definition, Effect, Error, ErrorKind, Tool};

pub fn echo(schema: Value) -> Tool {
    let definition = Definition::new("echo", "Repeats its arguments.", schema).with_effect(Effect::ReadOnly);
    Tool::from_fn(definition, |arguments, _| async { Ok(arguments) })
}

/// A function of one required argument, `x`.
pub fn taking(schema: Value) -> Tool {
    echo(json!({"properties": {"x": schema}, "required": ["x"]}))
}

pub fn x(text: &str) -> String {
    format!(r#"{{"x": {text}}}"#)
}

#[track_caller]
pub fn accepted(tool: &Tool, text: &str) -> Value {
    match tool.check(Arguments::from_text(text)) {
        Ok(arguments) => arguments.as_value().unwrap().clone(),
        Err(error) => panic!("{text} was refused: {:?}", error.problems()),
    }
}

#[track_caller]
pub fn refused(tool: &Tool, text: &str) -> Error {
    let error = tool.check(Arguments::from_text(text)).expect_err(text);
    assert_eq!(error.kind(), ErrorKind::InvalidArguments, "{text}");
    error
}

/// The paths of the problems, sorted.
#[track_caller]
pub fn refused_at(tool: &Tool, text: &str) -> Vec<String> {
    let mut paths: Vec<_> = refused(tool, text).problems().iter().map(|problem| problem.path().to_owned()).collect();
    paths.sort();
    paths
}

/// The problems, one to a line.
#[track_caller]
pub fn told(tool: &Tool, text: &str) -> String {
    refused(tool, text).problems().iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}
