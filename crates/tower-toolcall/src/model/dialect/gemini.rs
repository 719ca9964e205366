//! Keeps to the keywords that Gemini documents, and says the others in words. It may allow more than the original.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{
    keywords::{Object, children, subschemas},
    loose::loosen,
    normal::{normalise, normalise_parameters},
    words::{describe, sentence},
};
use crate::{Definition, util::items_of};

pub(super) fn tool(definition: &Definition) -> Value {
    let mut description = definition.description().to_owned();
    let mut schema = loosen(normalise_parameters(definition.parameters()), &mut description);
    restrict(&mut schema);
    json!({"name": function_name(definition.name()), "description": description, "parametersJsonSchema": schema})
}

pub(super) fn output_schema(schema: &Value) -> Option<Value> {
    let mut schema = normalise(schema);
    restrict(&mut schema).then_some(schema)
}

/// No function's own name has a dot, so this one cannot be another's.
pub(super) fn function_name(name: &str) -> Cow<'_, str> {
    let is_legal = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    if is_legal { name.into() } else { format!("functions.{name}").into() }
}

/// Rewrites a normal schema. Gives `false` if more than bounds went into words, so that the shape is not all there.
fn restrict(root: &mut Value) -> bool {
    if let Some(definitions) = root.get_mut("$defs") {
        subschemas("$defs", definitions).into_iter().for_each(|definition| _ = open_cycles(definition, false));
    }
    keep_known(root)
}

fn is_known(keyword: &str, value: &Value) -> bool {
    match keyword {
        "$defs" | "$ref" | "type" | "format" | "title" | "description" | "anyOf" | "oneOf" => true,
        "properties" | "additionalProperties" | "required" | "items" | "prefixItems" => true,
        "minItems" | "maxItems" | "minimum" | "maximum" => true,
        "enum" => items_of(value).iter().all(|member| member.is_string() || member.is_number()),
        _ => false,
    }
}

fn keep_known(value: &mut Value) -> bool {
    let Value::Object(schema) = value else { return true };
    let mut unknown: Object =
        schema.iter().filter(|(key, value)| !is_known(key, value)).map(|(k, v)| (k.clone(), v.clone())).collect();
    // Alone, it would refuse the properties that the patterns allow.
    if unknown.contains_key("patternProperties") {
        unknown.extend(schema.remove_entry("additionalProperties"));
    }
    schema.retain(|keyword, _| !unknown.contains_key(keyword));
    unknown.retain(|keyword, value| match keyword.as_str() {
        "enum" => {
            describe(schema, &format!("One of {value}."));
            false
        }
        _ => sentence(keyword, value).map(|sentence| describe(schema, &sentence)).is_none(),
    });
    let is_whole = unknown.is_empty();
    if !is_whole {
        describe(schema, &format!("Also fits the JSON Schema {}.", Value::from(unknown)));
    }
    let is_whole = children(schema).map(keep_known).fold(is_whole, |all, one| all & one);
    // Nothing may stand beside a reference.
    if schema.len() > 1
        && let Some(reference) = schema.remove("$ref")
    {
        schema.entry("anyOf").or_insert(json!([{"$ref": reference}]));
    }
    is_whole
}

/// Gemini unrolls a cycle, and can stop only at an optional property. So in a definition, a property that leads to a
/// reference becomes optional. Gives whether `value` has a reference that no property of its own holds.
fn open_cycles(value: &mut Value, is_in_property: bool) -> bool {
    let Value::Object(schema) = value else { return false };
    if !is_in_property && let Some(reference) = schema.remove("$ref") {
        describe(schema, &format!("As {reference} says."));
    }
    let (mut refers, mut opened) = (schema.contains_key("$ref"), Vec::new());
    for (keyword, held) in schema.iter_mut() {
        match held {
            Value::Object(properties) if keyword == "properties" => opened.extend(
                properties.iter_mut().filter_map(|(name, held)| open_cycles(held, true).then(|| Value::from(&**name))),
            ),
            _ => subschemas(keyword, held).into_iter().for_each(|child| refers |= open_cycles(child, is_in_property)),
        }
    }
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        let opened: Vec<_> = required.extract_if(.., |name| opened.contains(name)).collect();
        opened.iter().for_each(|name| describe(schema, &format!("{name} is required.")));
    }
    refers
}
