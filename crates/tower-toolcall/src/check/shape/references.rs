//! Finds what a `$ref` points at, within the schema and nowhere else.

use std::collections::HashMap;

use jsonschema::Draft;
use serde_json::Value;

/// A subschema, and the enclosing one with an id, from which its `#` references start.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) schema: &'a Value,
    base: &'a Value,
}

pub(super) struct References<'a> {
    id_keyword: &'static str,
    /// Subschemas by their id, and by `#anchor`.
    named: HashMap<String, Place<'a>>,
    root: Place<'a>,
}

impl<'a> References<'a> {
    pub(super) fn new(root: &'a Value, draft: Draft) -> Self {
        let id_keyword = if draft == Draft::Draft4 { "id" } else { "$id" };
        let mut references = Self { id_keyword, named: HashMap::new(), root: Place { schema: root, base: root } };
        let mut pending = vec![references.root];
        while let Some(place) = pending.pop() {
            let anchors = ["$anchor", "$dynamicAnchor"].into_iter().filter_map(|key| place.schema[key].as_str());
            let id = place.schema[id_keyword].as_str().map(|id| id.trim_end_matches('#').to_owned());
            references.named.extend(anchors.map(|anchor| format!("#{anchor}")).chain(id).map(|name| (name, place)));
            pending.extend(draft.subresources_of(place.schema).map(|child| references.within(place, child)));
        }
        references
    }

    pub(super) fn root(&self) -> Place<'a> {
        self.root
    }

    pub(super) fn within(&self, parent: Place<'a>, schema: &'a Value) -> Place<'a> {
        let has_id = schema[self.id_keyword].as_str().is_some_and(|id| !id.starts_with('#'));
        Place { schema, base: if has_id { schema } else { parent.base } }
    }

    pub(super) fn resolve(&self, from: Place<'a>, reference: &str) -> Option<Place<'a>> {
        let (id, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let base = if id.is_empty() { from.base } else { self.named.get(id)?.schema };
        let fragment = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
        if fragment.is_empty() || fragment.starts_with('/') {
            Some(self.within(Place { schema: base, base }, base.pointer(&fragment)?))
        } else {
            self.named.get(&format!("#{fragment}")).copied()
        }
    }
}
