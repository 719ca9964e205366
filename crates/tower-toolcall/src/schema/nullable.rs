//! Says OpenAPI 3.0's `"nullable": true` in JSON Schema, where it would otherwise be ignored.
//!
//! It is read as its authors mean it: `null` is allowed, whatever stands beside it.

use std::{borrow::Cow, collections::HashSet, ptr};

use serde_json::{Map, Value, json};

use super::{References, address, local_target, parts, rewritten};

/// The keywords besides `type` and `enum` that can refuse `null`. They move into a branch of a union.
const MOVED: [&str; 9] = ["$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "const"];

pub(crate) fn without_nullable(root: &Value) -> Cow<'_, Value> {
    if !parts(root).any(|part| part["nullable"] == true) {
        return Cow::Borrowed(root);
    }
    let references = References::new(root);
    let nullable: HashSet<_> = references.subschemas().filter(|schema| is_nullable(schema)).map(address).collect();
    Cow::Owned(rewritten(root, &mut |original, schema| {
        if let Some(target) = references.target(original)
            && let Some(Value::String(reference)) = schema.get_mut("$ref")
            && local_target(root, reference).is_some_and(|local| ptr::eq(local, target))
        {
            *reference = after_moves(reference, root, &nullable);
        }
        if nullable.contains(&address(original)) {
            allow_null(schema);
        }
    }))
}

/// Nothing may stand beside a `$ref` in OpenAPI 3.0, so `allOf: [{$ref}, {nullable: true}]` is written too.
fn is_nullable(schema: &Value) -> bool {
    let says_no_more = |part: &Value| {
        let is_note = |key: &String| ["nullable", "description", "title", "default", "example"].contains(&key.as_str());
        part["nullable"] == true && part.as_object().is_some_and(|part| part.keys().all(is_note))
    };
    schema["nullable"] == true || schema["allOf"].as_array().is_some_and(|all| all.iter().any(says_no_more))
}

fn allow_null(schema: &mut Map<String, Value>) {
    schema.remove("nullable");
    if let Some(kind) = schema.get_mut("type").filter(|kind| kind.is_string()) {
        *kind = json!([kind]);
    }
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null)] {
        if let Some(Value::Array(allowed)) = schema.get_mut(keyword)
            && !allowed.contains(&null)
        {
            allowed.push(null);
        }
    }
    let moved: Map<_, _> = MOVED.into_iter().filter_map(|keyword| schema.remove_entry(keyword)).collect();
    if !moved.is_empty() {
        schema.insert("anyOf".into(), json!([moved, {"type": "null"}]));
    }
}

/// A pointer that passes through a keyword that moves has to follow it.
fn after_moves(reference: &str, root: &Value, nullable: &HashSet<usize>) -> String {
    let (mut pointer, mut at) = ("#".to_owned(), Some(root));
    for segment in reference.split('/').skip(1) {
        if MOVED.contains(&segment) && at.is_some_and(|schema| nullable.contains(&address(schema))) {
            pointer.push_str("/anyOf/0");
        }
        pointer.extend(["/", segment]);
        at = at.and_then(|schema| local_target(schema, &format!("#/{segment}")));
    }
    pointer
}
