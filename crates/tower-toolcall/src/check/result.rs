//! What a result's schema says of its fields, before there is a result.

use std::collections::BTreeSet;

use jsonschema::Draft;
use serde_json::Value;

use super::{
    names::nearest_listed,
    shape::{Demand, NodeId, Shape, Types},
};
use crate::{schema::without_nullable, util::text::quoted};

#[derive(Debug)]
pub(crate) struct ResultShape(Shape);

impl ResultShape {
    /// A schema that cannot be followed says nothing.
    pub(crate) fn new(schema: &Value) -> Option<Self> {
        Shape::new(&without_nullable(schema), Draft::default().detect(schema)).ok().map(Self)
    }

    /// The types that the result may have at a JSON Pointer, or what it has instead.
    pub(crate) fn types_at(&self, pointer: &str) -> Result<Types, String> {
        self.0.types_at(pointer)
    }
}

/// The keys and indices that a JSON Pointer is made of.
pub(super) fn segments(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|segment| segment.replace("~1", "/").replace("~0", "~"))
}

impl Shape {
    pub(super) fn types_at(&self, pointer: &str) -> Result<Types, String> {
        let mut places = BTreeSet::from([vec![Shape::ROOT]]);
        for key in segments(pointer) {
            let demands = self.alternatives(&places);
            places = demands.iter().flat_map(|demand| self.within(demand, &key)).collect();
            if places.is_empty() {
                return Err(format!("has no {}; {}", quoted(&key), instead(&demands, &key)));
            }
        }
        Ok(self.alternatives(&places).iter().fold(Types::NONE, |types, demand| types | demand.types()))
    }

    fn alternatives(&self, places: &BTreeSet<Vec<NodeId>>) -> Vec<Demand<'_>> {
        places.iter().flat_map(|ids| self.demand(ids).alternatives()).collect()
    }

    fn within(&self, demand: &Demand<'_>, key: &str) -> impl Iterator<Item = Vec<NodeId>> {
        let lists_properties = demand.listed().next().is_some();
        let index = key.parse::<usize>().ok().filter(|index| index.to_string() == key);
        let is_array = demand.types().meets(Types::ARRAY) && !(lists_properties && demand.types() == Types::ANY);
        let item = index.filter(|_| is_array).map(|index| demand.of_item(index));
        let property = Some(demand.of_property(key))
            .filter(|ids| demand.types().meets(Types::OBJECT) && !(lists_properties && ids.is_empty()));
        item.into_iter().chain(property).filter(|ids| self.demand(ids).types() != Types::NONE)
    }
}

fn instead(demands: &[Demand<'_>], key: &str) -> String {
    let types = demands.iter().fold(Types::NONE, |types, demand| types | demand.types());
    match nearest_listed(key, demands.iter().flat_map(Demand::listed).collect::<BTreeSet<_>>()) {
        Some(names) => format!("the nearest fields there are {names}"),
        None if types.meets(Types::ARRAY) => "it is an array there, so give an index such as /0".to_owned(),
        None => format!("it is {} there", types.words().collect::<Vec<_>>().join(" or ")),
    }
}
