//! Says a `discriminator` in JSON Schema: each branch requires its own value of the tag.

use std::ptr;

use serde_json::{Value, json};

use super::{Object, keywords, merge::merge};
use crate::{document::Document, text::list};

pub(super) struct Discriminator<'d> {
    document: &'d Document,
    property: &'d str,
    /// Each value of the tag, with the reference that it names and that one's target.
    mapping: Vec<(&'d str, &'d str, &'d Value)>,
}

impl<'d> Discriminator<'d> {
    pub(super) fn of(schema: &'d Value, document: &'d Document) -> Option<Self> {
        let discriminator = &schema["discriminator"];
        let property = discriminator["propertyName"].as_str().or(discriminator.as_str())?;
        let mapping = discriminator["mapping"].as_object().into_iter().flatten().filter_map(|(tag, reference)| {
            let reference = reference.as_str()?;
            Some((tag.as_str(), reference, document.target(reference).ok()?))
        });
        Some(Self { document, property, mapping: mapping.collect() })
    }

    /// The references that the mapping names, with each target once.
    pub(super) fn references(&self) -> impl Iterator<Item = &'d str> {
        let is_first = |at: usize, target| !self.mapping[..at].iter().any(|(_, _, other)| ptr::eq(*other, target));
        self.mapping
            .iter()
            .enumerate()
            .filter(move |(at, (.., target))| is_first(*at, *target))
            .map(|(_, entry)| entry.1)
    }

    /// Adds the tag to `branch`, which is what `reference` became.
    pub(super) fn tag(&self, branch: &mut Object, reference: &str) {
        let Ok(target) = self.document.target(reference) else { return };
        let mapped = self.mapping.iter().filter(|(.., mapped)| ptr::eq(*mapped, target));
        let mut tags: Vec<Value> = mapped.map(|(tag, ..)| (*tag).into()).collect();
        // A branch that has stayed a `$ref` shows no properties, so the document is asked.
        let declared = || {
            let mut parts = [target].into_iter().chain(list(&target["allOf"]).iter().rev());
            parts.find_map(|part| {
                self.document.follow(self.document.follow(part).ok()?["properties"].get(self.property)?).ok()
            })
        };
        let own = branch
            .get("properties")
            .and_then(|properties| properties.get(self.property))
            .or_else(declared)
            .unwrap_or(&Value::Null);
        if tags.is_empty() {
            let name = reference.trim_end_matches('#').rsplit('/').next().unwrap_or(reference);
            let is_file = !reference.contains("#/") && reference.contains('.');
            let allows_name = own.get("const").is_none()
                && own.get("enum").is_none_or(|members| list(members).iter().any(|member| member == name));
            tags.extend((allows_name && !is_file).then(|| name.into()));
        }
        let mut tag = json!({"required": [self.property]});
        if !tags.is_empty() {
            tag["properties"] = json!({self.property: {"enum": keywords::members(&tags.into(), &own["type"])}});
        }
        if let Value::Object(tag) = tag {
            merge(branch, tag);
        }
    }
}
