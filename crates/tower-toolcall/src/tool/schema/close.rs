//! Makes a schema from Rust types refuse unknown properties at every depth.
//!
//! `additionalProperties` sees only the `properties` beside it. Where an object is spread over a
//! union, as with a flattened enum, the shared part therefore moves into each branch, and the
//! branches are closed. `unevaluatedProperties` would be shorter, but few providers take it.

use std::mem::take;

use serde_json::{Map, Value, json};

use crate::schema::local_target;

type Object = Map<String, Value>;

const UNIONS: [&str; 3] = ["oneOf", "anyOf", "$ref"];

pub(super) fn close(mut schema: Value) -> Value {
    let open = schema.as_object_mut().and_then(|root| root.remove("$defs")).unwrap_or_else(|| json!({}));
    let mut definitions = open.as_object().cloned().unwrap_or_default();
    let mut closer = Closer { open: json!({"$defs": open}), extended: Vec::new() };
    closer.close(&mut schema);
    definitions.values_mut().for_each(|definition| closer.close(definition));
    definitions.extend(closer.extended.into_iter().map(|extended| (extended.name, extended.schema)));
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
    schema
}

struct Closer {
    /// The recursive types as they were generated, under `$defs`.
    open: Value,
    extended: Vec<Extended>,
}

/// A recursive type with other properties flattened beside it. Inlining it might never end.
struct Extended {
    reference: String,
    shared: Object,
    name: String,
    schema: Value,
}

impl Closer {
    fn close(&mut self, schema: &mut Value) {
        let Value::Object(schema) = schema else { return };
        // serde has no such forms. They were written by hand, and closing could break them.
        let by_hand = schema.contains_key("if") || members(schema, "allOf").any(|member| !is_bare_union(member));
        if !by_hand {
            if let Some(rest) = schema.remove("unevaluatedProperties") {
                schema.entry("additionalProperties").or_insert(rest);
            }
            self.close_here(schema);
        }
        for (keyword, value) in schema {
            match (keyword.as_str(), value) {
                ("properties" | "patternProperties", Value::Object(all)) => {
                    all.values_mut().for_each(|one| self.close(one))
                }
                ("prefixItems", Value::Array(all)) => all.iter_mut().for_each(|one| self.close(one)),
                ("items" | "additionalProperties", one) => self.close(one),
                _ => {}
            }
        }
    }

    fn close_here(&mut self, schema: &mut Object) {
        let mut unions = take_unions(schema).into_iter();
        let Some((keyword, mut union)) = unions.next() else {
            if may_be_object(schema) {
                schema.entry("additionalProperties").or_insert(false.into());
            }
            return;
        };
        let mut shared = take_object_part(schema);
        if unions.len() > 0 {
            shared.insert("allOf".into(), unions.map(|(keyword, union)| json!({ keyword: union })).collect());
        }
        match &mut union {
            Value::String(reference) if !shared.is_empty() => *reference = self.extend(reference, shared),
            Value::Array(branches) => {
                for branch in branches {
                    add_shared(branch, &shared);
                    self.close(branch);
                }
            }
            _ => {}
        }
        schema.insert(keyword, union);
    }

    /// A reference to the closed form of a recursive type with `shared` beside it.
    fn extend(&mut self, reference: &str, shared: Object) -> String {
        let known = self.extended.iter().position(|known| known.reference == reference && known.shared == shared);
        let index = known.unwrap_or(self.extended.len());
        let name = format!("flattened-{index}");
        if known.is_none() {
            let mut schema = local_target(&self.open, reference).cloned().unwrap_or(Value::Bool(true));
            add_shared(&mut schema, &shared);
            self.extended.push(Extended {
                reference: reference.into(),
                shared,
                name: name.clone(),
                schema: Value::Null,
            });
            self.close(&mut schema);
            self.extended[index].schema = schema;
        }
        format!("#/$defs/{name}")
    }
}

fn members<'a>(schema: &'a Object, keyword: &str) -> impl Iterator<Item = &'a Value> {
    schema.get(keyword).and_then(Value::as_array).into_iter().flatten()
}

fn is_bare_union(schema: &Value) -> bool {
    schema.as_object().is_some_and(|schema| schema.keys().all(|keyword| UNIONS.contains(&keyword.as_str())))
}

fn may_be_object(schema: &Object) -> bool {
    schema.get("type").is_some_and(|kind| kind == "object") || members(schema, "type").any(|kind| kind == "object")
}

/// Takes every union that the value has to satisfy. Two flattened enums make an `allOf` of two.
fn take_unions(schema: &mut Object) -> Vec<(String, Value)> {
    let mut unions: Vec<_> = UNIONS.iter().filter_map(|keyword| schema.remove_entry(*keyword)).collect();
    if let Some(Value::Array(mut all)) = schema.remove("allOf") {
        unions.extend(all.iter_mut().filter_map(Value::as_object_mut).flat_map(take));
    }
    unions
}

fn take_object_part(schema: &mut Object) -> Object {
    const KEYWORDS: [&str; 4] = ["properties", "patternProperties", "required", "additionalProperties"];
    let mut part: Object = KEYWORDS.iter().filter_map(|keyword| schema.remove_entry(*keyword)).collect();
    if may_be_object(schema) {
        part.insert("type".into(), schema["type"].clone());
    }
    part
}

fn add_shared(branch: &mut Value, shared: &Object) {
    if shared.is_empty() {
        return;
    }
    *branch = as_flattened(take(branch));
    let Value::Object(branch) = branch else { return };
    if let Some(rest) = branch.remove("unevaluatedProperties") {
        branch.entry("additionalProperties").or_insert(rest);
    }
    for (keyword, value) in shared {
        match (keyword.as_str(), branch.entry(keyword).or_insert_with(|| value.clone()), value) {
            ("properties" | "patternProperties", Value::Object(own), Value::Object(more)) => {
                for (name, schema) in more {
                    own.entry(name).or_insert_with(|| schema.clone());
                }
            }
            ("required" | "allOf", Value::Array(own), Value::Array(more)) => {
                for item in more {
                    if !own.contains(item) {
                        own.push(item.clone());
                    }
                }
            }
            ("additionalProperties", own @ Value::Bool(false), _) => *own = value.clone(),
            _ => {}
        }
    }
}

/// A branch as serde reads it among other properties: any value takes all of them, and a unit
/// variant is a key whose value is null.
fn as_flattened(mut branch: Value) -> Value {
    if branch == true {
        return json!({"additionalProperties": true});
    }
    let Value::Object(schema) = &mut branch else { return branch };
    if schema.len() == 1 && schema.contains_key("description") {
        schema.insert("additionalProperties".into(), true.into());
    }
    let names = schema.get("const").into_iter().chain(members(schema, "enum")).filter_map(Value::as_str);
    let variants: Vec<_> =
        names.map(|name| json!({"properties": {name: {"type": "null"}}, "required": [name]})).collect();
    if !variants.is_empty() {
        schema.retain(|keyword, _| keyword == "description");
        schema.insert("oneOf".into(), variants.into());
    }
    branch
}
