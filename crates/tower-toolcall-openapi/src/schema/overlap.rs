//! Finds a `oneOf` that its author cannot have meant strictly.
//!
//! Generators list subtypes that differ only in optional properties, and strings that differ only in a `format`, which
//! is not checked. Each value then fits two branches, and would be refused.

use serde_json::Value;

use crate::text::list;

/// Whether the ordinary values of some branch all fit another as well.
pub(super) fn has_unusable_branch(branches: &[Value]) -> bool {
    let numbered = || branches.iter().enumerate();
    numbered().any(|(this, wide)| numbered().any(|(that, narrow)| this != that && covers(wide, narrow)))
}

/// Whether `wide` takes each value of `narrow` that has only the properties which `narrow` lists.
fn covers(wide: &Value, narrow: &Value) -> bool {
    let Some(keywords) = wide.as_object() else { return wide == narrow };
    let is_within = |all: &Value, some: &Value| list(some).iter().all(|one| list(all).contains(one));
    keywords.iter().all(|(keyword, asked)| {
        let given = &narrow[keyword];
        match keyword.as_str() {
            "description" | "examples" | "default" | "deprecated" | "format" | "nullable" => true,
            "type" if asked == "number" && given == "integer" => true,
            "type" | "enum" => !given.is_null() && is_within(asked, given),
            "required" => is_within(given, asked),
            "properties" => {
                let mut properties = asked.as_object().into_iter().flatten();
                properties.all(|(name, wide)| given.get(name).is_none_or(|narrow| covers(wide, narrow)))
            }
            "items" => covers(asked, given),
            "additionalProperties" if *asked == true => true,
            "additionalProperties" => asked == given && wide["properties"] == narrow["properties"],
            _ => asked == given,
        }
    })
}
