//! The keywords of JSON Schema 2020-12, by what they hold and what they apply to.

use serde_json::{Map, Value};

pub(super) type Object = Map<String, Value>;

const ANNOTATIONS: [&str; 5] = ["title", "description", "default", "examples", "deprecated"];

const FOR_ANY_TYPE: [&str; 10] = ["type", "enum", "const", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"];

/// Whether the keyword tells a model anything.
pub(super) fn is_known(keyword: &str) -> bool {
    ANNOTATIONS.contains(&keyword) || FOR_ANY_TYPE.contains(&keyword) || subject(keyword).is_some()
}

pub(super) fn is_annotation(keyword: &str) -> bool {
    ANNOTATIONS.contains(&keyword)
}

/// Whether the keyword says anything about a value of this type.
pub(super) fn applies_to(keyword: &str, kind: &str) -> bool {
    subject(keyword).is_none_or(|subject| is_within(kind, subject))
}

/// Whether every value of one type is also of the other.
pub(super) fn is_within(kind: &str, other: &str) -> bool {
    kind == other || (kind, other) == ("integer", "number")
}

fn subject(keyword: &str) -> Option<&'static str> {
    Some(match keyword {
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => "number",
        "minLength" | "maxLength" | "pattern" | "format" | "contentEncoding" | "contentMediaType" => "string",
        "items" | "prefixItems" | "unevaluatedItems" | "minItems" | "maxItems" | "uniqueItems" => "array",
        "contains" | "minContains" | "maxContains" => "array",
        "properties" | "patternProperties" | "additionalProperties" | "unevaluatedProperties" => "object",
        "required" | "propertyNames" | "minProperties" | "maxProperties" => "object",
        "dependentRequired" | "dependentSchemas" => "object",
        _ => return None,
    })
}

pub(super) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|number| number.fract() == 0.0) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The strings in a list, or the one that stands in its place.
pub(super) fn names(value: &Value) -> Vec<&str> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str).collect()
}

pub(super) fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// The schemas that a keyword holds. A boolean that opens or closes an object is not counted.
pub(super) fn subschemas<'a>(keyword: &str, value: &'a mut Value) -> Vec<&'a mut Value> {
    match (keyword, value) {
        ("properties" | "patternProperties" | "dependentSchemas" | "$defs", Value::Object(all)) => {
            all.values_mut().collect()
        }
        ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(all)) => all.iter_mut().collect(),
        ("additionalProperties" | "unevaluatedProperties" | "unevaluatedItems", one @ Value::Object(_))
        | ("items" | "contains" | "propertyNames" | "not" | "if" | "then" | "else", one) => vec![one],
        _ => Vec::new(),
    }
}

pub(super) fn children(schema: &mut Object) -> impl Iterator<Item = &mut Value> {
    schema.iter_mut().flat_map(|(keyword, value)| subschemas(keyword, value))
}
