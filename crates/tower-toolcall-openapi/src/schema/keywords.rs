//! The keywords that hold no subschema, as 2020-12 spells them. One whose value cannot be used is left out.

use std::collections::HashMap;

use jsonschema::PatternOptions;
use serde_json::{Number, Value, json};

use super::Object;
use crate::text::{flag, list, scalar};

const COUNTS: [&str; 8] =
    ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains"];

/// Which patterns compile. A document repeats a few of them many times.
#[derive(Default)]
pub(crate) struct Patterns(HashMap<(String, bool), bool>);

impl Patterns {
    /// The checker runs a pattern for property names only on the `linear` engine.
    pub(super) fn compiles(&mut self, pattern: &str, linear: bool) -> bool {
        *self.0.entry((pattern.to_owned(), linear)).or_insert_with(|| {
            let (options, schema) = (jsonschema::options(), json!({"pattern": pattern}));
            let options = if linear { options.with_pattern_options(PatternOptions::regex()) } else { options };
            options.build(&schema).is_ok()
        })
    }
}

pub(super) fn copy_type(from: &Value, to: &mut Object) {
    let mut kinds = Vec::new();
    for kind in list(&from["type"]) {
        let kind = match kind.as_str().unwrap_or("null").to_ascii_lowercase().as_str() {
            "string" | "file" | "text" | "date" | "datetime" | "date-time" | "uuid" => "string",
            "integer" | "int" | "int32" | "int64" | "long" => "integer",
            "number" | "float" | "double" | "decimal" => "number",
            "boolean" | "bool" => "boolean",
            "array" | "list" => "array",
            "object" | "dict" | "map" => "object",
            "null" => "null",
            _ => return,
        };
        kinds.extend((!kinds.contains(&kind)).then_some(kind));
    }
    match kinds[..] {
        [] => {}
        // Kubernetes reads `80` as a port's number, and `"80"` as its name.
        ["string"] if from["format"] == "int-or-string" => drop(to.insert("type".into(), json!(["integer", "string"]))),
        [only] => drop(to.insert("type".into(), only.into())),
        _ => drop(to.insert("type".into(), kinds.into())),
    }
}

pub(super) fn is_nullable(schema: &Value) -> bool {
    flag(&schema["nullable"]).or_else(|| flag(&schema["x-nullable"])) == Some(true)
}

/// The type has to be in `to` already.
pub(super) fn copy_limits(from: &Value, to: &mut Object, patterns: &mut Patterns) {
    let kinds = to.get("type").cloned().unwrap_or_default();
    let mut set = |keyword: &str, value: Value| drop(to.insert(keyword.into(), value));
    for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        if let Some(limit) = number(&from[bound]) {
            set(if flag(&from[exclusive]) == Some(true) { exclusive } else { bound }, limit.into());
        }
        number(&from[exclusive]).into_iter().for_each(|limit| set(exclusive, limit.into()));
    }
    if let Some(step) = number(&from["multipleOf"]).filter(|step| step.as_f64() > Some(0.0)) {
        set("multipleOf", step.into());
    }
    for keyword in COUNTS {
        if let Some(count) = number(&from[keyword]).and_then(|count| count.as_f64()).filter(|count| *count >= 0.0) {
            set(keyword, (count as u64).into());
        }
    }
    for keyword in ["uniqueItems", "deprecated"].into_iter().filter(|keyword| flag(&from[keyword]) == Some(true)) {
        set(keyword, true.into());
    }
    if let Some(pattern) = from["pattern"].as_str() {
        let as_in_javascript = pattern.strip_prefix('/').and_then(|inner| inner.strip_suffix('/'));
        let pattern =
            as_in_javascript.filter(|inner| inner.starts_with('^') || inner.ends_with('$')).unwrap_or(pattern);
        if patterns.compiles(pattern, false) {
            set("pattern", pattern.into());
        }
    }
    if is_file(from) {
        set("format", "binary".into());
    } else if let Some(format) = from["format"].as_str() {
        set("format", format.into());
    }
    if let Some(needs) = from["dependentRequired"].as_object() {
        set("dependentRequired", needs.iter().map(|(name, others)| (name.clone(), names(others))).collect());
    }
    // An array's `enum` of scalars is meant for its items.
    if !list(&from["enum"]).is_empty() && !has_enum_of_items(from) {
        set("enum", members(&from["enum"], &kinds));
    }
    from.get("const").into_iter().for_each(|only| set("const", typed(only, &kinds).unwrap_or_else(|| only.clone())));
    from.get("default").and_then(|default| typed(default, &kinds)).into_iter().for_each(|value| set("default", value));
}

pub(super) fn has_enum_of_items(schema: &Value) -> bool {
    let members = list(&schema["enum"]);
    schema["type"] == "array" && !members.is_empty() && members.iter().all(|member| scalar(member).is_some())
}

/// The members of an `enum`, each of the type that its schema says.
pub(super) fn members(listed: &Value, kinds: &Value) -> Value {
    list(listed).iter().map(|member| typed(member, kinds).unwrap_or_else(|| member.clone())).collect()
}

/// A list of property names, with none twice.
pub(super) fn names(listed: &Value) -> Value {
    let mut seen = std::collections::HashSet::new();
    let listed = if listed.is_boolean() { &[] } else { list(listed) };
    listed.iter().filter_map(scalar).filter(|name| seen.insert(name.clone())).map(Value::from).collect()
}

fn is_file(schema: &Value) -> bool {
    let is_raw = |media: &str| !media.starts_with("text/") && !media.contains("json") && !media.contains("xml");
    schema["type"] == "file"
        || schema["format"] == "binary"
        || schema["format"] == "file"
        || schema["contentEncoding"] == "binary"
        || (schema["contentMediaType"].as_str().is_some_and(is_raw) && schema.get("contentEncoding").is_none())
}

fn number(value: &Value) -> Option<Number> {
    value.as_number().cloned().or_else(|| value.as_str()?.trim().parse().ok())
}

/// `value` as one of `kinds`. Documents leave quotes off strings, and put them on numbers.
fn typed(value: &Value, kinds: &Value) -> Option<Value> {
    let allows = |kind: &str| kinds.is_null() || list(kinds).iter().any(|known| known == kind);
    let fits = match value {
        Value::Null => true,
        Value::Bool(_) => allows("boolean"),
        Value::Number(_) => allows("number") || allows("integer"),
        Value::String(_) => allows("string"),
        Value::Array(_) => allows("array"),
        Value::Object(_) => allows("object"),
    };
    match value {
        _ if fits => Some(value.clone()),
        _ if allows("string") => scalar(value).map(Value::from),
        _ if allows("boolean") => flag(value).map(Value::from),
        _ if allows("number") || allows("integer") => number(value).map(Value::from),
        _ => None,
    }
}
