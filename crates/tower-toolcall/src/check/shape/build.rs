use std::collections::HashMap;

use jsonschema::Draft;
use serde_json::{Map, Value, json};

use super::{Keywords, Members, Node, NodeId, Shape, Types};
use crate::schema::References;

const LIMITS: [&str; 11] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "minItems",
    "maxItems",
    "uniqueItems",
];

impl Shape {
    /// Fails on a schema that refers outside itself or loops on itself.
    pub(crate) fn new(schema: &Value, draft: Draft) -> Result<Self, String> {
        let references = References::in_draft(schema, draft);
        let mut builder = Builder { draft, references, ids: HashMap::new(), subschemas: Vec::new() };
        builder.id_of(schema);
        let (mut nodes, mut in_place) = (Vec::new(), Vec::new());
        while let Some(&next) = builder.subschemas.get(nodes.len()) {
            let (node, same_value) = builder.node(next)?;
            nodes.push(node);
            in_place.push(same_value);
        }
        if has_cycle(&in_place) {
            return Err("a `$ref` leads back to itself without entering a property or an item".into());
        }
        let wants_integers = nodes.iter().any(|node: &Node| node.types & Types::NUMBER == Types::INTEGER);
        Ok(Self { wants_integers, nodes, in_place })
    }
}

struct Builder<'a> {
    draft: Draft,
    references: References<'a>,
    ids: HashMap<*const Value, NodeId>,
    subschemas: Vec<&'a Value>,
}

impl<'a> Builder<'a> {
    fn id_of(&mut self, schema: &'a Value) -> NodeId {
        *self.ids.entry(schema).or_insert_with(|| {
            self.subschemas.push(schema);
            self.subschemas.len() - 1
        })
    }

    fn children(&mut self, parent: &'a Value, keyword: &str) -> Vec<NodeId> {
        parent[keyword].as_array().into_iter().flatten().map(|schema| self.id_of(schema)).collect()
    }

    fn named_children(&mut self, parent: &'a Value, keyword: &str) -> Vec<(String, NodeId)> {
        let entries = parent[keyword].as_object().into_iter().flatten();
        entries.map(|(name, schema)| (name.clone(), self.id_of(schema))).collect()
    }

    fn only_child(&mut self, parent: &'a Value, keyword: &str) -> Option<NodeId> {
        parent.get(keyword).map(|schema| self.id_of(schema))
    }

    /// The node, and every subschema that applies to the same value as it does.
    fn node(&mut self, mut schema: &'a Value) -> Result<(Node, Vec<NodeId>), String> {
        // Also those that repair does not walk, as they too may hold a bad reference.
        for child in self.draft.subresources_of(schema) {
            self.id_of(child);
        }
        let description = schema["description"].as_str().map(str::to_owned);
        let default = schema.get("default").cloned();
        let mut also = Vec::new();
        if let Some(reference) = schema["$ref"].as_str() {
            let target = self.references.target(schema);
            also.push(self.id_of(target.ok_or_else(|| format!("the `$ref` {reference:?} points outside the schema"))?));
            if matches!(self.draft, Draft::Draft4 | Draft::Draft6 | Draft::Draft7) {
                // These drafts ignore whatever stands beside a `$ref`.
                schema = &Value::Bool(true);
            }
        }
        also.extend(self.children(schema, "allOf"));

        let mut members = members_of(schema, self.draft);
        let mut unions = Vec::new();
        for keyword in ["anyOf", "oneOf"].into_iter().filter(|keyword| schema[keyword].is_array()) {
            match self.as_members(&schema[keyword]).filter(|_| members.is_none()) {
                Some(values) => members = Some(values),
                None => unions.push(self.children(schema, keyword)),
            }
        }
        let (first_items, other_items) = match &schema["items"] {
            Value::Array(_) => (self.children(schema, "items"), self.only_child(schema, "additionalItems")),
            _ if self.draft == Draft::Draft202012 => {
                (self.children(schema, "prefixItems"), self.only_child(schema, "items"))
            }
            _ => (Vec::new(), self.only_child(schema, "items")),
        };
        let limits: Map<_, _> =
            LIMITS.iter().filter_map(|key| Some(((*key).to_owned(), schema.get(key)?.clone()))).collect();
        let keywords = |schema| Keywords::new(schema, Draft::Draft202012);
        let patterns = self.named_children(schema, "patternProperties").into_iter();

        let mut same_value: Vec<_> = also.iter().chain(unions.iter().flatten()).copied().collect();
        same_value
            .extend(["not", "if", "then", "else"].into_iter().filter_map(|keyword| self.only_child(schema, keyword)));
        for keyword in ["dependentSchemas", "dependencies"] {
            same_value.extend(self.named_children(schema, keyword).into_iter().map(|(_, id)| id));
        }
        let node = Node {
            types: types_of(schema, members.as_deref()),
            description,
            default,
            format: schema["format"].as_str().map(str::to_owned),
            members: members.map(|values| Members { check: keywords(json!({"enum": values})), values }),
            limits: (!limits.is_empty()).then(|| Keywords::new(limits.into(), self.draft)),
            properties: self.named_children(schema, "properties").into_iter().collect(),
            pattern_properties: patterns.map(|(pattern, id)| (keywords(json!({"pattern": pattern})), id)).collect(),
            other_properties: self.only_child(schema, "additionalProperties"),
            required: schema["required"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .map(Into::into)
                .collect(),
            first_items,
            other_items,
            also,
            unions,
        };
        Ok((node, same_value))
    }

    /// A union of constants is how a documented enum is written, and is cheaper as one enum.
    fn as_members(&self, branches: &Value) -> Option<Vec<Value>> {
        let mut all = Vec::new();
        for branch in branches.as_array()? {
            let says_more = |key: &String| !matches!(key.as_str(), "const" | "enum" | "type" | "title" | "description");
            if branch.as_object()?.keys().any(says_more) {
                return None;
            }
            let types = types_of(branch, None);
            all.extend(members_of(branch, self.draft)?.into_iter().filter(|member| types.meets(Types::of(member))));
        }
        Some(all)
    }
}

fn members_of(schema: &Value, draft: Draft) -> Option<Vec<Value>> {
    let constant = schema.get("const").filter(|_| draft != Draft::Draft4);
    constant.map(|value| vec![value.clone()]).or_else(|| schema["enum"].as_array().cloned())
}

fn types_of(schema: &Value, members: Option<&[Value]>) -> Types {
    let forbids_all = |not: &Value| *not == true || not.as_object().is_some_and(Map::is_empty);
    if *schema == false || forbids_all(&schema["not"]) {
        return Types::NONE;
    }
    let of_members = members.map(|members| members.iter().fold(Types::NONE, |types, member| types | Types::of(member)));
    Types::named(&schema["type"]) & of_members.unwrap_or(Types::ANY)
}

fn has_cycle(edges: &[Vec<NodeId>]) -> bool {
    let mut incoming = vec![0usize; edges.len()];
    edges.iter().flatten().for_each(|to| incoming[*to] += 1);
    let mut free: Vec<_> = (0..edges.len()).filter(|id| incoming[*id] == 0).collect();
    while let Some(id) = free.pop() {
        for &to in &edges[id] {
            incoming[to] -= 1;
            free.extend((incoming[to] == 0).then_some(to));
        }
    }
    incoming.iter().any(|count| *count > 0)
}
