//! Finds what a `$ref` points at, with the resolver that the validator uses, so that the two agree.

use std::{
    collections::{HashMap, HashSet},
    error::Error,
};

use jsonschema::{Draft, ReferencingError, Registry, Retrieve, Uri, uri};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{address, parts};

/// The dynamic ones are followed to where they first point.
pub(crate) const REFERENCE_KEYWORDS: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

/// Where each `$ref` in a schema leads: by JSON Pointer, `$anchor` or `$id`. Nothing is fetched.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::schema::References;
///
/// let schema = json!({
///     "properties": {"home": {"$ref": "#city"}},
///     "$defs": {"City": {"$anchor": "city", "type": "string"}},
/// });
/// let references = References::new(&schema);
/// assert_eq!(references.target(&schema["properties"]["home"]), Some(&schema["$defs"]["City"]));
/// ```
#[derive(Debug)]
pub struct References<'a> {
    root: &'a Value,
    /// By the address of the subschema that has the reference.
    targets: HashMap<usize, &'a Value>,
}

impl<'a> References<'a> {
    /// Resolves the references of a schema in the dialect of its `$schema`, or else in 2020-12.
    ///
    /// A schema in which an `$id` or a `$ref` is not a URI is invalid, and none of its references resolve.
    pub fn new(root: &'a Value) -> Self {
        Self::in_draft(root, Draft::Draft202012.detect(root))
    }

    pub(crate) fn in_draft(root: &'a Value, draft: Draft) -> Self {
        let has_any = parts(root).any(|part| reference_in(part).is_some());
        Self { root, targets: has_any.then(|| resolve(root, draft).ok()).flatten().unwrap_or_default() }
    }

    /// What the reference in `subschema` points at, which is `None` if that is not within the schema.
    ///
    /// `subschema` must be borrowed from the schema, since a copy does not say where it stood.
    pub fn target(&self, subschema: &Value) -> Option<&'a Value> {
        self.targets.get(&address(subschema)).copied()
    }

    /// Every subschema, also those that only a reference leads to, such as OpenAPI's `components`.
    pub(super) fn subschemas(&self) -> impl Iterator<Item = &'a Value> {
        let (mut pending, mut seen) = (vec![self.root], HashSet::from([address(self.root)]));
        std::iter::from_fn(move || {
            let schema = pending.pop()?;
            pending.extend(children(schema).chain(self.target(schema)).filter(|next| seen.insert(address(next))));
            Some(schema)
        })
    }
}

/// What a reference points at in a generated schema, which has no ids and may be changed as it is read.
pub(crate) fn local_target<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    root.pointer(&percent_decode_str(reference.strip_prefix('#')?).decode_utf8_lossy())
}

fn resolve(root: &Value, draft: Draft) -> Result<HashMap<usize, &Value>, ReferencingError> {
    const BASE: &str = "json-schema:///";
    let draft = if draft == Draft::Unknown { Draft::Draft202012 } else { draft };
    let registry =
        Registry::new().draft(draft).retriever(Blank).add(BASE, draft.create_resource_ref(root))?.prepare()?;
    // What the registry lends does not outlive it, and may be part of a meta-schema.
    let own: HashMap<_, _> = parts(root).map(|part| (address(part), part)).collect();
    let (_, resolver, _) = registry.resolver(uri::from_str(BASE)?).lookup("#")?.into_inner();
    let (mut pending, mut seen, mut targets) = (vec![(root, resolver)], HashSet::from([address(root)]), HashMap::new());
    while let Some((schema, resolver)) = pending.pop() {
        for child in children(schema).filter(|child| seen.insert(address(child))) {
            pending.extend(resolver.in_subresource(draft.create_resource_ref(child)).map(|inner| (child, inner)));
        }
        if let Some(Ok(found)) = reference_in(schema).map(|reference| resolver.lookup(reference))
            && let Some(&target) = own.get(&address(found.contents()))
        {
            targets.insert(address(schema), target);
            pending.extend(seen.insert(address(target)).then(|| (target, found.resolver().clone())));
        }
    }
    Ok(targets)
}

fn reference_in(schema: &Value) -> Option<&str> {
    REFERENCE_KEYWORDS.into_iter().find_map(|keyword| schema[keyword].as_str())
}

/// Real schemas mix the keywords of several drafts, and these two have all that hold a subschema.
fn children(schema: &Value) -> impl Iterator<Item = &Value> {
    Draft::Draft202012.subresources_of(schema).chain(Draft::Draft7.subresources_of(schema))
}

/// Stands in for any other document, so that one reference to the outside does not spoil the rest.
struct Blank;

impl Retrieve for Blank {
    fn retrieve(&self, _: &Uri<String>) -> Result<Value, Box<dyn Error + Send + Sync>> {
        Ok(json!({}))
    }
}
