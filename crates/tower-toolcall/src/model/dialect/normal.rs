//! One way to write a schema, whoever it is for. It allows the same values as the original.
//!
//! It is 2020-12 with references inlined. Where that can be done simply, there is no `allOf`, a
//! choice is an `anyOf` with only annotations beside it, and all else has a single `type`.

use std::mem::take;

use serde_json::{Value, json};

use super::{
    inline::inline,
    keywords::{Object, applies_to, children, is_annotation, is_within, names, subschemas, type_of},
    merge::merge,
    unions::{alternatives, are_exclusive},
};
use crate::util::items_of;

pub(super) fn normalise(schema: &Value) -> Value {
    simplify_all(inline(schema))
}

/// Arguments are an object, whatever else their schema allows.
pub(super) fn normalise_parameters(schema: &Value) -> Value {
    let mut schema = inline(schema);
    schema["type"] = "object".into();
    simplify_all(schema)
}

fn simplify_all(mut schema: Value) -> Value {
    let definitions = schema.as_object_mut().and_then(|root| root.remove("$defs"));
    simplify(&mut schema);
    if let Some(mut definitions) = definitions {
        subschemas("$defs", &mut definitions).into_iter().for_each(simplify);
        schema["$defs"] = definitions;
    }
    schema
}

fn simplify(value: &mut Value) {
    let Value::Object(schema) = value else { return };
    merge_all_of(schema);
    move_into_branches(schema);
    split_types(schema);
    children(schema).for_each(simplify);
    tuple_as_list(schema);
    tidy_union(schema);
}

fn merge_all_of(schema: &mut Object) {
    let Some(Value::Array(parts)) = schema.remove("allOf") else { return };
    let mut left = Vec::new();
    for part in parts {
        let Value::Object(mut part) = part else { continue };
        merge_all_of(&mut part);
        match merge(schema, &part).filter(|_| !part.contains_key("allOf")) {
            Some(merged) => *schema = merged,
            None => left.push(part),
        }
    }
    if !left.is_empty() {
        schema.insert("allOf".into(), left.into());
    }
}

/// Copies what stands beside a union into its branches. Subschemas stay, as copying them would
/// multiply at each level.
fn move_into_branches(schema: &mut Object) {
    let Some(keyword) = ["anyOf", "oneOf"].into_iter().find(|keyword| schema.contains_key(*keyword)) else { return };
    let is_shared = |other: &str| other != keyword && !is_annotation(other);
    let mut shared: Object =
        schema.iter().filter(|(other, _)| is_shared(other)).map(|(key, value)| (key.clone(), value.clone())).collect();
    if shared.is_empty() || children(&mut shared).next().is_some() {
        return;
    }
    schema.retain(|other, _| !is_shared(other));
    for branch in subschemas(keyword, &mut schema[keyword]) {
        *branch = json!({"allOf": [shared, branch.take()]});
    }
}

fn split_types(schema: &mut Object) {
    let Some(kinds) = possible_types(schema) else { return };
    if let [kind] = kinds.as_slice() {
        return narrow(schema, kind);
    }
    let applies_in_place = |keyword| schema.contains_key(keyword);
    if ["allOf", "anyOf", "oneOf", "not", "if"].into_iter().any(applies_in_place) && !kinds.is_empty() {
        schema.remove("type");
        let choice = json!({"anyOf": kinds.iter().map(|kind| json!({"type": kind})).collect::<Value>()});
        let all = schema.entry("allOf").or_insert(Value::Null);
        *all = items_of(all).iter().cloned().chain([choice]).collect();
        return;
    }
    let (annotations, rest): (Object, Object) =
        take(schema).into_iter().partition(|(keyword, _)| is_annotation(keyword));
    let branches = kinds.iter().map(|kind| {
        let mut branch = rest.clone();
        narrow(&mut branch, kind);
        branch
    });
    *schema = annotations;
    schema.insert("anyOf".into(), branches.collect());
}

/// The types that `type` and `enum` leave, with null last, or `None` if neither is there.
fn possible_types(schema: &Object) -> Option<Vec<&'static str>> {
    let (declared, listed) = (schema.get("type").map(names), schema.get("enum").map(items_of));
    let is_possible = |kind: &&str| match (&declared, listed) {
        (Some(declared), None) => declared.contains(kind),
        (Some(declared), Some(listed)) => {
            declared.contains(kind) && listed.iter().any(|member| is_within(type_of(member), kind))
        }
        (None, listed) => listed.into_iter().flatten().any(|member| type_of(member) == *kind),
    };
    let all = ["string", "number", "integer", "boolean", "array", "object", "null"];
    let mut kinds: Vec<_> = all.into_iter().filter(is_possible).collect();
    if kinds.contains(&"number") {
        kinds.retain(|kind| *kind != "integer");
    }
    (declared.is_some() || listed.is_some()).then_some(kinds)
}

fn narrow(schema: &mut Object, kind: &str) {
    schema.retain(|keyword, _| applies_to(keyword, kind) && (keyword != "enum" || kind != "null"));
    schema.insert("type".into(), kind.into());
    if let Some(Value::Array(listed)) = schema.get_mut("enum") {
        listed.retain(|member| is_within(type_of(member), kind));
    }
}

/// A tuple with nothing after it has a `maxItems`, and is a list if its items are all alike.
fn tuple_as_list(schema: &mut Object) {
    let Some(Value::Array(tuple)) = schema.get("prefixItems") else { return };
    let (length, alike) = (tuple.len() as u64, tuple.first().filter(|first| tuple.iter().all(|item| item == *first)));
    let most = schema.get("maxItems").and_then(Value::as_u64).filter(|most| *most <= length);
    let Some(most) = most.or(schema.get("items").is_some_and(is_never).then_some(length)) else { return };
    match alike.cloned() {
        Some(item) => {
            schema.remove("prefixItems");
            schema.insert("items".into(), item)
        }
        None => schema.remove("items"),
    };
    schema.insert("maxItems".into(), most.into());
}

fn tidy_union(schema: &mut Object) {
    if let Some(Value::Array(branches)) = schema.get("oneOf").filter(|_| !schema.contains_key("anyOf")) {
        let possible = branches.iter().filter(|branch| !is_never(branch));
        if are_exclusive(&possible.flat_map(|branch| alternatives(branch, &Value::Null)).collect::<Vec<_>>()) {
            let branches = schema.remove("oneOf");
            schema.insert("anyOf".into(), branches.into());
        }
    }
    let Some(Value::Array(nested)) = schema.remove("anyOf") else { return };
    let mut branches = Vec::new();
    for branch in nested.into_iter().filter(|branch| !is_never(branch)) {
        match branch.as_object().filter(|branch| branch.len() == 1).and_then(|branch| branch.get("anyOf")) {
            Some(inner) => branches.extend_from_slice(items_of(inner)),
            None => branches.push(branch),
        }
    }
    if branches.is_empty() {
        schema.insert("not".into(), json!({}));
    } else if let [Value::Object(only)] = branches.as_slice()
        && schema.keys().all(|keyword| is_annotation(keyword))
        && let Some(merged) = merge(schema, only)
    {
        *schema = merged;
    } else {
        schema.insert("anyOf".into(), branches.into());
    }
}

fn is_never(schema: &Value) -> bool {
    schema["not"].as_object().is_some_and(Object::is_empty)
}
