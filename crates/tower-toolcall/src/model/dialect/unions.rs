//! Questions about the alternatives of a schema in normal form.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    keywords::{is_within, names, properties},
    merge::is_same,
};
use crate::{schema::local_target, util::items_of};

/// The schemas that `schema` is a choice of, through any references into `root`.
pub(super) fn alternatives<'a>(schema: &'a Value, root: &'a Value) -> Vec<&'a Value> {
    let (mut found, mut pending, mut followed) = (Vec::new(), vec![schema], HashSet::new());
    while let Some(schema) = pending.pop() {
        if let Some(branches) = schema["anyOf"].as_array() {
            pending.extend(branches.iter().rev());
        } else if let Some(reference) = schema["$ref"].as_str()
            && let Some(target) = local_target(root, reference)
        {
            pending.extend(followed.insert(reference).then_some(target));
        } else {
            found.push(schema);
        }
    }
    found
}

pub(super) fn allows_null(schema: &Value, root: &Value) -> bool {
    alternatives(schema, root).iter().any(|one| one["type"].is_null() || one["type"] == "null")
}

/// Whether it is plain that no value fits two of these.
pub(super) fn are_exclusive(schemas: &[&Value]) -> bool {
    schemas.iter().enumerate().all(|(index, one)| schemas[..index].iter().all(|other| are_apart(one, other)))
}

fn are_apart(one: &Value, other: &Value) -> bool {
    let (Some(kind), Some(other_kind)) = (one["type"].as_str(), other["type"].as_str()) else { return false };
    (!is_within(kind, other_kind) && !is_within(other_kind, kind))
        || share_no_member(one, other)
        || (kind == "object" && (requires_what_is_refused(one, other) || requires_what_is_refused(other, one)))
}

fn share_no_member(one: &Value, other: &Value) -> bool {
    let is_shared = |member| items_of(&other["enum"]).iter().any(|theirs| is_same(member, theirs));
    one["enum"].is_array() && other["enum"].is_array() && !items_of(&one["enum"]).iter().any(is_shared)
}

fn requires_what_is_refused(one: &Value, other: &Value) -> bool {
    let is_closed = other["additionalProperties"] == false && other["patternProperties"].is_null();
    names(&one["required"]).into_iter().any(|name| match other["properties"].get(name) {
        Some(theirs) => share_no_member(&one["properties"][name], theirs),
        None => is_closed,
    })
}

/// The listed properties that may be left out.
pub(super) fn optional(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let required = names(&schema["required"]);
    properties(schema).filter(move |(name, _)| !required.contains(&name.as_str()))
}
