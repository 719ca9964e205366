//! Tells a plan, however broken, from an answer.

use crate::{
    Tools,
    agent::{Attempt, Flaw, correction::json_in, output::Output},
    plan::Plan,
};

pub(in crate::agent) fn read(reply: &str) -> Result<Plan, Attempt> {
    let json = Plan::read_json(json_in(reply)).map_err(|problem| Attempt::new(reply, Flaw::Format, vec![problem]))?;
    Plan::from_written(json).map_err(|problems| Attempt::new(reply, Flaw::Schema, problems))
}

pub(in crate::agent) fn names_a_function(plan: &Plan, tools: &Tools) -> bool {
    plan.steps().iter().any(|step| tools.resolve(step.function()).is_ok())
}

/// Whether `reply`, which reads as `plan` if it is one, asks for functions to be run.
///
/// A broken plan cannot be parsed, so it is known by its keys. A key that the typed answer has too shows nothing.
pub(in crate::agent) fn is_meant_as_a_plan(
    reply: &str,
    plan: Option<&Plan>,
    tools: &Tools,
    output: Option<&Output>,
) -> bool {
    if plan.is_some_and(|plan| names_a_function(plan, tools)) {
        return true;
    }
    let reply = bare(reply);
    let json = reply.find('{').map_or("", |start| &reply[start..]);
    let answer_schema = output.map(|output| bare(&output.schema().to_string())).unwrap_or_default();
    let has = |key, value: &str| has_member(json, key, value) && !has_member(&answer_schema, key, "");
    has("steps", "[")
        || has("arguments", "{")
        || tools.manifest().iter().any(|function| has("function", &bare(function.name())))
}

/// JSON without what its loose spellings differ in.
fn bare(text: &str) -> String {
    text.replace(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\\'), "").to_lowercase()
}

fn has_member(bare_json: &str, key: &str, start_of_value: &str) -> bool {
    ['{', ','].iter().any(|before| bare_json.contains(&format!("{before}{key}:{start_of_value}")))
}
