//! A schema as a graph that repair can walk.
//!
//! It holds the keywords that say where a value goes and what type it has. It never asks more than
//! the schema does, and the validator has the last word on the keywords that it leaves out.

mod build;
mod effort;
mod types;

use std::{
    collections::{BTreeMap, HashSet},
    sync::OnceLock,
};

use jsonschema::{Draft, Validator};
use serde_json::Value;

pub(crate) use self::types::Types;

pub(crate) type NodeId = usize;

#[derive(Debug)]
pub(crate) struct Shape {
    nodes: Vec<Node>,
    /// Somewhere an integer is allowed and a fraction is not.
    pub(crate) wants_integers: bool,
    /// For each node, every subschema that applies to the same value as it does.
    in_place: Vec<Vec<NodeId>>,
}

/// One subschema.
#[derive(Debug)]
pub(crate) struct Node {
    pub(crate) types: Types,
    pub(crate) description: Option<String>,
    pub(crate) default: Option<Value>,
    pub(crate) format: Option<String>,
    pub(crate) members: Option<Members>,
    /// Bounds, lengths and patterns.
    pub(crate) limits: Option<Keywords>,
    pub(crate) properties: BTreeMap<String, NodeId>,
    pub(crate) pattern_properties: Vec<(Keywords, NodeId)>,
    pub(crate) other_properties: Option<NodeId>,
    pub(crate) required: Vec<String>,
    pub(crate) first_items: Vec<NodeId>,
    pub(crate) other_items: Option<NodeId>,
    /// `$ref` and `allOf`.
    pub(crate) also: Vec<NodeId>,
    /// `anyOf` and `oneOf`.
    pub(crate) unions: Vec<Vec<NodeId>>,
}

#[derive(Debug)]
pub(crate) struct Members {
    pub(crate) values: Vec<Value>,
    pub(crate) check: Keywords,
}

/// A few keywords as a schema of their own, compiled when a faulty call first needs them.
#[derive(Debug)]
pub(crate) struct Keywords {
    schema: Value,
    draft: Draft,
    validator: OnceLock<Option<Validator>>,
}

impl Keywords {
    fn new(schema: Value, draft: Draft) -> Self {
        Self { schema, draft, validator: OnceLock::new() }
    }

    pub(crate) fn validator(&self) -> Option<&Validator> {
        self.validator.get_or_init(|| super::schema::compile_as(&self.schema, Some(self.draft)).ok()).as_ref()
    }

    pub(crate) fn allow(&self, value: &Value) -> bool {
        self.validator().is_none_or(|validator| validator.is_valid(value))
    }
}

impl Node {
    /// The subschemas that the value of `key` must satisfy.
    pub(crate) fn of_property(&self, key: &str) -> Vec<NodeId> {
        let mut nodes: Vec<_> = self.properties.get(key).copied().into_iter().collect();
        nodes
            .extend(self.pattern_properties.iter().filter(|(pattern, _)| pattern.allow(&key.into())).map(|(_, id)| id));
        if nodes.is_empty() {
            nodes.extend(self.other_properties);
        }
        nodes
    }

    pub(crate) fn of_item(&self, index: usize) -> Option<NodeId> {
        self.first_items.get(index).copied().or(self.other_items)
    }
}

/// Subschemas that a value must satisfy together, and the unions among them that are still undecided.
#[derive(Clone)]
pub(crate) struct Demand<'s> {
    shape: &'s Shape,
    pub(crate) nodes: Vec<&'s Node>,
    unions: Vec<&'s [NodeId]>,
    /// How many alternatives this is one of.
    breadth: usize,
}

impl Shape {
    pub(crate) const ROOT: NodeId = 0;

    pub(crate) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter()
    }

    pub(crate) fn demand(&self, ids: &[NodeId]) -> Demand<'_> {
        Demand { shape: self, nodes: Vec::new(), unions: Vec::new(), breadth: 1 }.and(ids)
    }
}

impl<'s> Demand<'s> {
    /// Unions that multiply beyond this are left to the validator, and get no repair.
    const MAX_BREADTH: usize = 4096;

    fn and(mut self, ids: &[NodeId]) -> Self {
        let mut next = self.nodes.len();
        let mut ids = ids;
        loop {
            for node in ids.iter().map(|id| self.shape.node(*id)) {
                if !self.nodes.iter().any(|known| std::ptr::eq(*known, node)) {
                    self.nodes.push(node);
                    self.unions.extend(node.unions.iter().map(Vec::as_slice));
                }
            }
            let Some(node) = self.nodes.get(next) else { return self };
            (ids, next) = (&node.also, next + 1);
        }
    }

    /// One demand for each branch of a union, or `None` if no union is left.
    pub(crate) fn branches(&self) -> Option<Vec<Self>> {
        let mut rest = self.unions.split_last().map(|_| self.clone())?;
        let union = rest.unions.pop()?;
        // A union of one counts too, which bounds the depth of recursion as well.
        rest.breadth = self.breadth.saturating_mul(union.len().max(2));
        (rest.breadth <= Self::MAX_BREADTH).then(|| union.iter().map(|branch| rest.clone().and(&[*branch])).collect())
    }

    /// Whether no union is left. One of the [`alternatives`](Self::alternatives) has some if there are too many.
    pub(crate) fn is_decided(&self) -> bool {
        self.unions.is_empty()
    }

    /// Every way of deciding the unions.
    pub(crate) fn alternatives(self) -> Vec<Self> {
        match self.branches() {
            Some(branches) => branches.into_iter().flat_map(Self::alternatives).collect(),
            None => vec![self],
        }
    }

    pub(crate) fn types(&self) -> Types {
        self.nodes.iter().fold(Types::ANY, |types, node| types & node.types)
    }

    /// The members of the narrowest enum.
    pub(crate) fn members(&self) -> Option<&'s [Value]> {
        self.nodes.iter().filter_map(|node| Some(&node.members.as_ref()?.values[..])).min_by_key(|values| values.len())
    }

    pub(crate) fn of_property(&self, key: &str) -> Vec<NodeId> {
        self.nodes.iter().flat_map(|node| node.of_property(key)).collect()
    }

    /// The value of a property that can have one only, as a tag does.
    pub(crate) fn only_value_of(&self, key: &str) -> Option<&'s Value> {
        if let [only] = self.property(key).members()? { Some(only) } else { None }
    }

    pub(crate) fn property(&self, key: &str) -> Self {
        self.shape.demand(&self.of_property(key))
    }

    pub(crate) fn first_item(&self) -> Self {
        self.shape.demand(&self.of_item(0))
    }

    pub(crate) fn of_item(&self, index: usize) -> Vec<NodeId> {
        self.nodes.iter().filter_map(|node| node.of_item(index)).collect()
    }

    pub(crate) fn required(&self) -> impl Iterator<Item = &'s str> + use<'s, '_> {
        self.nodes.iter().flat_map(|node| &node.required).map(String::as_str)
    }

    pub(crate) fn listed(&self) -> impl Iterator<Item = &'s str> + use<'s, '_> {
        self.nodes.iter().flat_map(|node| node.properties.keys()).map(String::as_str)
    }

    /// The test of whether a property may be left out. A map's entry is there or not, whatever its values' default.
    pub(crate) fn is_optional(&self) -> impl Fn(&str) -> bool + use<'s, '_> {
        let required: HashSet<_> = self.required().collect();
        move |key| self.lists(key) && !required.contains(key)
    }

    pub(crate) fn lists(&self, key: &str) -> bool {
        self.nodes.iter().any(|node| node.properties.contains_key(key))
    }
}
