//! The form that every provider takes outside its strict mode. It may allow more than the original.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    keywords::{Object, children, is_annotation, names, properties},
    patterns::describe_patterns,
    unions::optional,
    words::{append, describe},
};
use crate::{schema::local_target, util::items_of};

/// Makes the root a plain object. What that loses goes into the function's `description`, since
/// some servers drop the root's own.
pub(super) fn loosen(normal: Value, description: &mut String) -> Value {
    let mut root = normal;
    let mut offered = Offered::default();
    let mut required = offered.visit(&root, &root, &mut Vec::new());
    if let Some(conditions) = conditions(&root) {
        append(description, &format!("The arguments must be: {conditions}."));
    }
    let Value::Object(schema) = &mut root else { return root };
    if IN_PLACE.iter().any(|keyword| schema.contains_key(*keyword)) {
        schema.retain(|keyword, _| !IN_PLACE.contains(&keyword.as_str()) && keyword != "unevaluatedProperties");
        if !schema.contains_key("additionalProperties") {
            offered.add_to(schema);
        }
        required.sort();
        required.dedup();
        schema.insert("required".into(), required.into());
    }
    schema.insert("type".into(), "object".into());
    schema.entry("properties").or_insert(json!({}));
    describe_patterns(&mut root);
    make_portable(&mut root);
    root
}

/// What may not stand at the root.
const IN_PLACE: [&str; 6] = ["allOf", "anyOf", "oneOf", "not", "enum", "$ref"];

/// The properties that the parts of a root list, each with its different schemas.
#[derive(Default)]
struct Offered(BTreeMap<String, Vec<Value>>);

impl Offered {
    /// Gathers the properties of `part`, and gives the names that it requires in every case.
    fn visit<'a>(&mut self, part: &'a Value, root: &'a Value, followed: &mut Vec<&'a str>) -> Vec<String> {
        for (name, schema) in properties(part) {
            let known = self.0.entry(name.clone()).or_default();
            if !known.contains(schema) {
                known.push(schema.clone());
            }
        }
        let mut required: Vec<_> = names(&part["required"]).into_iter().map(str::to_owned).collect();
        // Each definition is gathered once, so that a cycle ends.
        let reference = part["$ref"].as_str().filter(|next| !followed.contains(next) && followed.len() < MAX_FOLLOWED);
        followed.extend(reference);
        for also in items_of(&part["allOf"]).iter().chain(reference.and_then(|reference| local_target(root, reference)))
        {
            required.extend(self.visit(also, root, followed));
        }
        for keyword in ["anyOf", "oneOf"] {
            let each = items_of(&part[keyword]).iter().map(|branch| self.visit(branch, root, followed));
            let common = each.reduce(|common, next| common.into_iter().filter(|name| next.contains(name)).collect());
            required.extend(common.unwrap_or_default());
        }
        required
    }

    fn add_to(self, root: &mut Object) {
        let Value::Object(listed) = root.entry("properties").or_insert(json!({})) else { return };
        for (name, mut schemas) in self.0 {
            listed.entry(name).or_insert(if schemas.len() == 1 {
                schemas.remove(0)
            } else {
                json!({"anyOf": schemas})
            });
        }
    }
}

/// How many references are followed to find the properties of a root.
const MAX_FOLLOWED: usize = 16;

/// What the keywords in [`IN_PLACE`] ask of an object, if there are any.
fn conditions(schema: &Value) -> Option<String> {
    let parts = |keyword: &str| items_of(&schema[keyword]).iter().map(|part| format!("({})", outline(part)));
    let mut all: Vec<_> = parts("allOf").collect();
    for (keyword, lead) in [("anyOf", "one of"), ("oneOf", "exactly one of")] {
        all.extend(schema.get(keyword).map(|_| format!("{lead} {}", parts(keyword).collect::<Vec<_>>().join(" or "))));
    }
    all.extend(schema.get("not").map(|refused| format!("not ({})", outline(refused))));
    all.extend(schema.get("enum").map(|listed| format!("one of {listed}")));
    all.extend(schema["$ref"].as_str().map(|reference| format!("as {reference} says")));
    (!all.is_empty()).then(|| all.join(", and "))
}

/// One part of the root: which properties it needs, and which it takes.
fn outline(part: &Value) -> String {
    let property = |name: &str| match items_of(&part["properties"][name]["enum"]) {
        [] => format!("`{name}`"),
        [only] => format!("`{name}` = {only}"),
        several => format!("`{name}` in {}", Value::from(several)),
    };
    let needed = names(&part["required"]).into_iter().map(property);
    let taken = optional(part).map(|(name, _)| format!("optionally {}", property(name)));
    let is_said = |keyword: &str| {
        is_annotation(keyword)
            || IN_PLACE.contains(&keyword)
            || ["type", "properties", "required"].contains(&keyword)
            || (keyword == "additionalProperties" && part[keyword].is_boolean())
    };
    let rest = part.as_object().into_iter().flatten().filter(|(keyword, _)| !is_said(keyword));
    let rest = rest.map(|(keyword, value)| format!("{keyword} {value}"));
    let said = needed.chain(taken).chain(conditions(part)).chain(rest).collect::<Vec<_>>().join(", ");
    let said = match (said.is_empty(), part["additionalProperties"] == false) {
        (true, true) => "nothing".into(),
        (true, false) => "anything".into(),
        (false, _) => said,
    };
    part["description"].as_str().map_or(said.clone(), |description| format!("{said}: {description}"))
}

fn make_portable(schema: &mut Value) {
    let Value::Object(schema) = schema else { return };
    children(schema).for_each(make_portable);
    if schema.get("type").is_some_and(|kind| kind == "array") {
        schema.entry("items").or_insert(json!({}));
    }
    if !schema.contains_key("anyOf")
        && let Some(branches) = schema.remove("oneOf")
    {
        schema.insert("anyOf".into(), branches);
        describe(schema, "Fits exactly one of the alternatives.");
    }
}
