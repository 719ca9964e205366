//! A definition as an MCP server lists it. Clients hand the schema to any provider, so it is the loose form.

use serde_json::{Value, json};

use super::{
    keywords::{children, names},
    loose::loosen,
    normal::{normalise, normalise_parameters},
};
use crate::{Definition, Effect, definition::Nulls, util::items_of};

pub(super) fn tool(definition: &Definition) -> Value {
    let mut description = definition.description().to_owned();
    let mut input = loosen(normalise_parameters(definition.parameters()), &mut description);
    let (effect, absence) = (definition.effect(), definition.absence());
    if absence.significant.is_empty() {
        omit_rather_than_null(&mut input, effect != Effect::ReadOnly && absence.nulls == Nulls::AreValues);
    }
    let mut tool = json!({
        "name": definition.name(),
        "description": description,
        "inputSchema": input,
        "annotations": {"readOnlyHint": effect == Effect::ReadOnly, "idempotentHint": effect != Effect::Writes},
    });
    if let Some(output) = definition.returns().map(normalise).and_then(as_object_schema) {
        tool["outputSchema"] = output;
    }
    tool
}

/// Before 2026-07-28, a client refuses a whole list in which one result is not an object.
fn as_object_schema(mut schema: Value) -> Option<Value> {
    let is_object = |schema: &Value| schema["type"] == "object";
    let branches = items_of(&schema["anyOf"]);
    (is_object(&schema) || (!branches.is_empty() && branches.iter().all(is_object))).then(|| {
        schema["type"] = "object".into();
        schema
    })
}

/// Gives an optional property its plain type, as many clients cannot read a choice between that and null.
///
/// Where null `may_clear` a field, the model needs to know of it, so it goes only if it is the default.
fn omit_rather_than_null(schema: &mut Value, may_clear: bool) {
    let required: Vec<_> = names(&schema["required"]).into_iter().map(str::to_owned).collect();
    let Value::Object(schema) = schema else { return };
    children(schema).for_each(|child| omit_rather_than_null(child, may_clear));
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    for (_, property) in properties.filter(|(name, _)| !required.contains(name)) {
        if may_clear && !property.get("default").is_some_and(Value::is_null) {
            continue;
        }
        let (nulls, others): (Vec<_>, Vec<_>) =
            items_of(&property["anyOf"]).iter().cloned().partition(|branch| branch["type"] == "null");
        let Some(property) = property.as_object_mut().filter(|_| !nulls.is_empty() && !others.is_empty()) else {
            continue;
        };
        property.retain(|keyword, value| keyword != "anyOf" && !(keyword == "default" && value.is_null()));
        match others.as_slice() {
            [Value::Object(only)] => only.iter().for_each(|(keyword, value)| {
                property.entry(keyword).or_insert_with(|| value.clone());
            }),
            _ => property.extend([("anyOf".to_owned(), others.into())]),
        }
    }
}
