//! Rewrites a schema of any draft as 2020-12, with each `$ref` replaced by what it points at.
//!
//! A reference that recurs, or that would make the schema too large, points into `$defs` instead.

use std::ptr;

use jsonschema::Draft;
use serde_json::{Value, json};

use super::keywords::{Object, children, is_annotation, is_known};
use crate::{
    schema::{REFERENCE_KEYWORDS, References, rewritten, without_nullable},
    util::items_of,
};

/// How many bytes of schema may be copied in place of references.
const MAX_COPIED: usize = 64 * 1024;
/// How deep in the schema a reference may still be replaced.
const MAX_DEPTH: usize = 48;

pub(super) fn inline(root: &Value) -> Value {
    let root = &*without_nullable(root);
    let mut inliner = Inliner {
        draft: Draft::Draft202012.detect(root),
        references: References::new(root),
        targets: Vec::new(),
        open: Vec::new(),
        kept: Vec::new(),
        bytes_left: MAX_COPIED,
    };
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

struct Inliner<'a> {
    draft: Draft,
    references: References<'a>,
    /// A copy cannot be looked up in `references`, so its `$ref` is replaced by an index into this.
    targets: Vec<&'a Value>,
    /// The targets that are being copied.
    open: Vec<&'a Value>,
    /// The targets that go into `$defs`.
    kept: Vec<&'a Value>,
    bytes_left: usize,
}

impl<'a> Inliner<'a> {
    fn expand(&mut self, target: &'a Value, depth: usize) -> Value {
        let mut schema = rewritten(target, &mut |original, copy| {
            if let Some(target) = self.references.target(original) {
                copy.insert("$ref".into(), self.targets.len().into());
                self.targets.push(target);
            }
        });
        self.open.push(target);
        self.rewrite(&mut schema, depth);
        self.open.pop();
        schema
    }

    fn rewrite(&mut self, value: &mut Value, depth: usize) {
        let Value::Object(schema) = value else {
            *value = if *value == false { json!({"not": {}}) } else { json!({}) };
            return;
        };
        let reference = REFERENCE_KEYWORDS.into_iter().find_map(|keyword| schema.remove(keyword));
        if reference.is_some() && matches!(self.draft, Draft::Draft4 | Draft::Draft6 | Draft::Draft7) {
            // These drafts ignore what stands beside a reference.
            schema.retain(|keyword, _| is_annotation(keyword));
        }
        upgrade(schema);
        schema.retain(|keyword, _| is_known(keyword));
        children(schema).for_each(|child| self.rewrite(child, depth + 1));
        if let Some(reference) = reference {
            let target = reference.as_u64().and_then(|index| self.targets.get(index as usize)).copied();
            // What cannot be found here could be anything.
            also(schema, target.map_or(json!({}), |target| self.follow(target, depth + 1)));
        }
    }

    fn follow(&mut self, target: &'a Value, depth: usize) -> Value {
        let kept = self.kept.iter().position(|kept| ptr::eq(*kept, target));
        let recurs = self.open.iter().any(|open| ptr::eq(*open, target));
        if kept.is_none() && !recurs && depth < MAX_DEPTH && self.bytes_left > 0 {
            self.bytes_left = self.bytes_left.saturating_sub(target.to_string().len());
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
    *all = items_of(all).iter().cloned().chain([other]).collect();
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
