//! Which schemas are taken, and how they are compiled.

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::{Map, Value};

use super::shape::Types;
use crate::schema::without_nullable;

/// The schema of a function's parameters as the model is shown it: an object, which takes no
/// unknown property where the schema's silence cannot mean anything else.
pub(crate) fn as_parameters(schema: &Value) -> Result<Value, String> {
    const LEAVES_IT_OPEN: [&str; 10] = [
        "additionalProperties",
        "unevaluatedProperties",
        "allOf",
        "anyOf",
        "oneOf",
        "$ref",
        "patternProperties",
        "if",
        "dependentSchemas",
        "dependencies",
    ];
    let mut schema = schema.as_object().ok_or("it must be a JSON object")?.clone();
    // Arguments are never null as a whole.
    schema.remove("nullable");
    if !Types::named(schema.entry("type").or_insert("object".into())).meets(Types::OBJECT) {
        return Err("arguments are an object, so its `type` must be \"object\"".into());
    }
    if lists_all_it_requires(&schema) && !LEAVES_IT_OPEN.iter().any(|keyword| schema.contains_key(*keyword)) {
        schema.insert("additionalProperties".into(), false.into());
    }
    Ok(without_nullable(&schema.into()).into_owned())
}

/// Closing a schema that requires a property it does not list would refuse every call.
fn lists_all_it_requires(schema: &Map<String, Value>) -> bool {
    let Some(listed) = schema.get("properties") else { return false };
    let dependent = schema.get("dependentRequired").and_then(Value::as_object).into_iter().flat_map(Map::values);
    let required = schema.get("required").into_iter().chain(dependent).filter_map(Value::as_array).flatten();
    required.filter_map(Value::as_str).all(|name| listed.get(name).is_some())
}

pub(super) fn compile(schema: &Value) -> Result<Validator, String> {
    if schema.get("$schema").is_some() {
        return compile_as(schema, None);
    }
    compile_as(schema, Some(Draft::Draft202012))
        .or_else(|error| compile_as(schema, Some(Draft::Draft4)).map_err(|_| error))
}

pub(super) fn compile_as(schema: &Value, draft: Option<Draft>) -> Result<Validator, String> {
    // `offline` holds even if another crate switches on jsonschema's resolvers.
    let options = || {
        let options = jsonschema::options().offline().should_validate_formats(false);
        draft.into_iter().fold(options, |options, draft| options.with_draft(draft))
    };
    let options = || options().with_pattern_options(PatternOptions::regex());
    options()
        .build(schema)
        .or_else(|_| options().with_keyword("pattern", |_, pattern, _| super::pattern::compile(pattern)).build(schema))
        .map_err(|error| match error.instance_path().as_str() {
            "" => error.to_string(),
            path => format!("at {path}: {error}"),
        })
}
