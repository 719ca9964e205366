//! Makes one schema of the parts of an `allOf`.
//!
//! It is read as its authors mean it, as inheritance: a part that forbids other properties does not forbid those of the
//! other parts, and where two parts cannot both hold, the later one does.

use serde_json::{Value, json};

use super::Object;
use crate::text::list;

pub(super) fn merge(schema: &mut Object, mut part: Object) {
    let mut apart = Object::new();
    // A `then` or an `else` belongs to its own `if`.
    if schema.contains_key("if") {
        apart.extend(["if", "then", "else"].into_iter().filter_map(|keyword| part.remove_entry(keyword)));
    }
    for (keyword, new) in part {
        let Some(old) = schema.get_mut(&keyword).filter(|old| **old != new) else {
            schema.insert(keyword, new);
            continue;
        };
        match (keyword.as_str(), old, new) {
            ("properties", Value::Object(old), Value::Object(new)) => {
                for (name, new) in new {
                    merge_values(old.entry(name).or_insert(json!({})), new);
                }
            }
            ("items", old, new) => merge_values(old, new),
            ("required" | "allOf", Value::Array(old), Value::Array(mut new)) => {
                new.retain(|item| !old.contains(item));
                old.append(&mut new);
            }
            ("type", old, new) => *old = common_types(old, &new).unwrap_or(new),
            ("enum", Value::Array(old), Value::Array(new)) => {
                old.retain(|member| new.contains(member));
                if old.is_empty() {
                    *old = new;
                }
            }
            (bound, old, new) if is_bound(bound) => {
                let is_lower = bound.starts_with("min") || bound == "exclusiveMinimum";
                if (new.as_f64() > old.as_f64()) == is_lower {
                    *old = new;
                }
            }
            (
                "description" | "title" | "default" | "examples" | "format" | "const" | "additionalProperties",
                old,
                new,
            ) => {
                *old = new;
            }
            (_, _, new) => drop(apart.insert(keyword, new)),
        }
    }
    if !apart.is_empty() {
        merge(schema, Object::from_iter([("allOf".to_owned(), json!([apart]))]));
    }
}

fn merge_values(old: &mut Value, new: Value) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => merge(old, new),
        (old, new) => *old = new,
    }
}

fn is_bound(keyword: &str) -> bool {
    ["min", "max", "exclusive"].iter().any(|start| keyword.starts_with(start))
}

fn common_types(these: &Value, those: &Value) -> Option<Value> {
    let has =
        |kinds: &Value, kind: &str| list(kinds).iter().any(|has| has == kind || (has == "number" && kind == "integer"));
    let mut common = vec!["string", "number", "integer", "boolean", "array", "object", "null"];
    common.retain(|kind| has(these, kind) && has(those, kind));
    match common[..] {
        [] => None,
        [only] | [only @ "number", "integer"] => Some(only.into()),
        _ => Some(common.into()),
    }
}
