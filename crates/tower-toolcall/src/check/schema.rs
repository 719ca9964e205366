//! Which schemas are taken, and how they are compiled.

use jsonschema::{Draft, Validator};
use serde_json::Value;

/// Refuses unknown top-level properties, where the schema's silence cannot mean anything else.
pub(crate) fn close_top_level(schema: &mut Value) {
    const LEAVES_IT_OPEN: [&str; 7] =
        ["additionalProperties", "allOf", "anyOf", "oneOf", "$ref", "patternProperties", "if"];
    if let Value::Object(schema) = schema
        && schema.contains_key("properties")
        && !LEAVES_IT_OPEN.iter().any(|keyword| schema.contains_key(*keyword))
    {
        schema.insert("additionalProperties".into(), false.into());
    }
}

pub(super) fn compile(schema: &Value) -> Result<Validator, String> {
    // `offline` holds even if another crate switches on jsonschema's resolvers.
    let options = || jsonschema::options().offline().should_validate_formats(false);
    let compiled = if schema.get("$schema").is_some() {
        options().build(schema)
    } else {
        let with_draft = |draft| options().with_draft(draft).build(schema);
        with_draft(Draft::Draft202012).or_else(|error| with_draft(Draft::Draft4).map_err(|_| error))
    };
    compiled.map_err(|error| error.to_string())
}
