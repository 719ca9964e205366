//! Rewrites a schema of any draft as 2020-12, with each `$ref` replaced by what it points at.
//!
//! A reference that recurs, or that would make the schema too large, points into `$defs` instead.

use std::{collections::HashMap, ptr};

use jsonschema::Draft;
use serde_json::{Value, json};

use super::keywords::{Object, children, is_annotation, is_known, members};

/// How many bytes of schema may be copied in place of references.
const MAX_COPIED: usize = 64 * 1024;
/// How deep in the schema a reference may still be replaced.
const MAX_DEPTH: usize = 48;

pub(super) fn inline(root: &Value) -> Value {
    let draft = Draft::Draft202012.detect(root);
    let mut inliner =
        Inliner { draft, named: HashMap::new(), open: Vec::new(), kept: Vec::new(), bytes_left: MAX_COPIED };
    let root = Place { schema: root, base: root };
    inliner.find_names(root);
    let mut schema = inliner.expand(root, 0);
    let mut definitions = Object::new();
    while let Some(&target) = inliner.kept.get(definitions.len()) {
        definitions.insert(definition_name(definitions.len()), inliner.expand(target, 0));
    }
    if !definitions.is_empty() {
        schema["$defs"] = definitions.into();
    }
    schema
}

fn definition_name(index: usize) -> String {
    format!("shape{}", index + 1)
}

/// A subschema, and the enclosing one from which its `#` references start.
#[derive(Clone, Copy)]
struct Place<'a> {
    schema: &'a Value,
    base: &'a Value,
}

struct Inliner<'a> {
    draft: Draft,
    /// Subschemas by their id, and by `#anchor`.
    named: HashMap<String, Place<'a>>,
    /// The targets that are being copied.
    open: Vec<&'a Value>,
    /// The targets that go into `$defs`.
    kept: Vec<Place<'a>>,
    bytes_left: usize,
}

impl<'a> Inliner<'a> {
    fn id<'s>(&self, schema: &'s Value) -> Option<&'s str> {
        schema[if self.draft == Draft::Draft4 { "id" } else { "$id" }].as_str()
    }

    fn enter(&self, base: &'a Value, schema: &'a Value) -> Place<'a> {
        Place { schema, base: if self.id(schema).is_some_and(|id| !id.starts_with('#')) { schema } else { base } }
    }

    fn find_names(&mut self, place: Place<'a>) {
        let anchors = ["$anchor", "$dynamicAnchor"].into_iter().filter_map(|keyword| place.schema[keyword].as_str());
        let id = self.id(place.schema).map(|id| id.trim_end_matches('#').to_owned());
        self.named.extend(anchors.map(|anchor| format!("#{anchor}")).chain(id).map(|name| (name, place)));
        for child in self.draft.subresources_of(place.schema) {
            self.find_names(self.enter(place.base, child));
        }
    }

    fn resolve(&self, base: &'a Value, reference: &str) -> Option<Place<'a>> {
        let (id, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return self.named.get(&format!("#{fragment}")).copied();
        }
        let base = if id.is_empty() { base } else { self.named.get(id)?.schema };
        Some(self.enter(base, base.pointer(&fragment)?))
    }

    fn expand(&mut self, target: Place<'a>, depth: usize) -> Value {
        self.open.push(target.schema);
        let mut schema = target.schema.clone();
        self.rewrite(&mut schema, target.base, depth);
        self.open.pop();
        schema
    }

    fn rewrite(&mut self, value: &mut Value, base: &'a Value, depth: usize) {
        let base = self.id_base(value).unwrap_or(base);
        let Value::Object(schema) = value else {
            *value = if *value == false { json!({"not": {}}) } else { json!({}) };
            return;
        };
        let reference = ["$ref", "$dynamicRef", "$recursiveRef"].into_iter().find_map(|keyword| schema.remove(keyword));
        if reference.is_some() && matches!(self.draft, Draft::Draft4 | Draft::Draft6 | Draft::Draft7) {
            // These drafts ignore what stands beside a reference.
            schema.retain(|keyword, _| is_annotation(keyword));
        }
        upgrade(schema);
        schema.retain(|keyword, _| is_known(keyword));
        children(schema).for_each(|child| self.rewrite(child, base, depth + 1));
        if let Some(Value::String(reference)) = reference {
            let target = self.resolve(base, &reference);
            // What cannot be found here could be anything.
            also(schema, target.map_or(json!({}), |target| self.follow(target, depth + 1)));
        }
    }

    /// The original of a copied subschema, if references in it start from there.
    fn id_base(&self, copy: &Value) -> Option<&'a Value> {
        self.named.get(self.id(copy)?.trim_end_matches('#')).map(|place| place.base)
    }

    fn follow(&mut self, target: Place<'a>, depth: usize) -> Value {
        let kept = self.kept.iter().position(|kept| ptr::eq(kept.schema, target.schema));
        let recurs = self.open.iter().any(|open| ptr::eq(*open, target.schema));
        if kept.is_none() && !recurs && depth < MAX_DEPTH && self.bytes_left > 0 {
            self.bytes_left = self.bytes_left.saturating_sub(target.schema.to_string().len());
            return self.expand(target, depth);
        }
        let index = kept.unwrap_or_else(|| {
            self.kept.push(target);
            self.kept.len() - 1
        });
        json!({"$ref": format!("#/$defs/{}", definition_name(index))})
    }
}

/// Adds a schema that the value has to fit as well.
fn also(schema: &mut Object, other: Value) {
    let all = schema.entry("allOf").or_insert(Value::Null);
    *all = members(all).iter().cloned().chain([other]).collect();
}

/// No older form has a meaning in 2020-12, so each is known by its shape.
fn upgrade(schema: &mut Object) {
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(&Value::Bool(is_exclusive)) = schema.get(exclusive) {
            schema.remove(exclusive);
            if is_exclusive && let Some(bound) = schema.remove(bound) {
                schema.insert(exclusive.into(), bound);
            }
        }
    }
    if let Some(tuple) = schema.get_mut("items").filter(|items| items.is_array()).map(Value::take) {
        let rest = schema.remove("additionalItems").unwrap_or(true.into());
        schema.extend([("prefixItems".into(), tuple), ("items".into(), rest)]);
    }
    if let Some(Value::Object(dependencies)) = schema.remove("dependencies") {
        for (name, needs) in dependencies {
            let keyword = if needs.is_array() { "dependentRequired" } else { "dependentSchemas" };
            if let Value::Object(all) = schema.entry(keyword).or_insert(json!({})) {
                all.insert(name, needs);
            }
        }
    }
    // Servers that drop `const` keep `enum`.
    if let Some(only) = schema.remove("const") {
        also(schema, json!({"enum": [only]}));
    }
}
