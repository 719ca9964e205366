//! Regular expressions that a provider's engine may not know. It would refuse the whole request for one.

use serde_json::Value;

use super::{
    keywords::{Object, subschemas},
    words::{describe, sentence},
};

/// Whether a pattern keeps to what every engine has: no lookaround, flags, backreferences, word
/// boundaries or Unicode classes. A doubt only moves it into the description.
pub(super) fn is_plain(pattern: &str) -> bool {
    let mut rest = pattern.chars();
    while let Some(next) = rest.next() {
        let is_special = match next {
            '\\' => rest.next().is_none_or(|escaped| escaped.is_alphanumeric() && !"dDsSwWnrt".contains(escaped)),
            '(' => rest.as_str().starts_with('?') && !rest.as_str().starts_with("?:"),
            _ => false,
        };
        if is_special {
            return false;
        }
    }
    true
}

/// Says each pattern that is not plain in words, at any depth. The schema then allows at least what it did.
pub(super) fn describe_patterns(schema: &mut Value) {
    let Value::Object(schema) = schema else { return };
    if let Some(pattern) = schema.get("pattern").filter(|pattern| !pattern.as_str().is_some_and(is_plain)) {
        let said = sentence("pattern", pattern).unwrap_or_default();
        schema.remove("pattern");
        describe(schema, &said);
    }
    let keys = schema.get("patternProperties").and_then(Value::as_object);
    if keys.is_some_and(|all| !all.keys().all(|pattern| is_plain(pattern))) {
        describe_whole(schema, &["patternProperties", "additionalProperties", "unevaluatedProperties"]);
    }
    // To loosen a condition would tighten the schema.
    for group in [&["not"][..], &["if", "then", "else"]] {
        let Some(condition) = schema.get(group[0]) else { continue };
        let mut loosened = condition.clone();
        describe_patterns(&mut loosened);
        if loosened != *condition {
            describe_whole(schema, group);
        }
    }
    let parts = schema.iter_mut().filter(|(keyword, _)| !matches!(keyword.as_str(), "not" | "if"));
    parts.flat_map(|(keyword, value)| subschemas(keyword, value)).for_each(describe_patterns);
}

fn describe_whole(schema: &mut Object, keywords: &[&str]) {
    let taken: Object = keywords.iter().filter_map(|keyword| schema.remove_entry(*keyword)).collect();
    describe(schema, &format!("Also fits the JSON Schema {}.", Value::from(taken)));
}
