//! Writes two schemas that both apply as one.

use serde_json::{Value, json};

use super::keywords::{Object, is_annotation, is_within, names};
use crate::util::items_of;

/// Keywords whose meaning depends on others beside them.
const CONTEXTUAL: [&str; 10] = [
    "unevaluatedProperties",
    "unevaluatedItems",
    "patternProperties",
    "prefixItems",
    "if",
    "then",
    "else",
    "contains",
    "minContains",
    "maxContains",
];

/// The schema of what fits both, if there is a simple one. The annotations of `outer` win.
pub(super) fn merge(outer: &Object, inner: &Object) -> Option<Object> {
    if would_change(outer, inner) || would_change(inner, outer) {
        return None;
    }
    let mut merged = outer.clone();
    for (keyword, theirs) in inner {
        let ours = merged.entry(keyword).or_insert_with(|| theirs.clone());
        if ours != theirs && !is_annotation(keyword) {
            *ours = both(keyword, ours, theirs)?;
        }
    }
    Some(merged)
}

/// Whether `schema` would mean something else with the keywords of `other` beside it.
fn would_change(schema: &Object, other: &Object) -> bool {
    let is_contextual = CONTEXTUAL.iter().any(|keyword| schema.contains_key(*keyword));
    let is_limited = schema.get("additionalProperties").is_some_and(|rest| rest != true);
    let lists = |name| schema.get("properties").is_some_and(|all| all.get(name).is_some());
    let mut added = other.get("properties").and_then(Value::as_object).into_iter().flat_map(Object::keys);
    (is_contextual && other.keys().any(|keyword| keyword != "type" && !is_annotation(keyword)))
        || (is_limited && added.any(|name| !lists(name)))
}

fn both(keyword: &str, ours: &Value, theirs: &Value) -> Option<Value> {
    let (our_list, their_list) = (items_of(ours), items_of(theirs));
    Some(match keyword {
        "type" => {
            let within = |these, those| {
                names(these).into_iter().filter(move |kind| names(those).iter().any(|other| is_within(kind, other)))
            };
            within(ours, theirs).chain(within(theirs, ours)).collect()
        }
        "enum" => our_list.iter().filter(|one| their_list.iter().any(|other| is_same(one, other))).cloned().collect(),
        "required" => {
            our_list.iter().chain(their_list.iter().filter(|name| !our_list.contains(name))).cloned().collect()
        }
        "minimum" | "exclusiveMinimum" | "minLength" | "minItems" | "minProperties" => {
            if ours.as_f64()? > theirs.as_f64()? { ours } else { theirs }.clone()
        }
        "maximum" | "exclusiveMaximum" | "maxLength" | "maxItems" | "maxProperties" => {
            if ours.as_f64()? < theirs.as_f64()? { ours } else { theirs }.clone()
        }
        "items" => json!({"allOf": [ours, theirs]}),
        "properties" => {
            let mut all = ours.as_object()?.clone();
            for (name, theirs) in theirs.as_object()? {
                all.entry(name).and_modify(|ours| *ours = json!({"allOf": [ours, theirs]})).or_insert(theirs.clone());
            }
            all.into()
        }
        _ => return None,
    })
}

/// Equality as JSON Schema has it, where `1` is `1.0`.
pub(super) fn is_same(one: &Value, other: &Value) -> bool {
    one == other || ((one.is_f64() || other.is_f64()) && one.as_f64() == other.as_f64())
}
