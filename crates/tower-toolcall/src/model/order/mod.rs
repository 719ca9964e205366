//! Writes a typed answer's schema with its fields in the order of their declaration.
//!
//! A model writes the fields in the order that it is shown, so `reasoning` has to come before `answer`. serde_json sorts
//! keys, and its feature that does not would change every map in the user's program. So the order travels apart.

mod probe;

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Serialize, Serializer, de::DeserializeOwned};
use serde_json::{Map, Value};

/// The names of the properties of each object in a schema, in order.
#[derive(Clone, Debug, Default)]
pub(crate) struct FieldOrder(Arc<[Vec<String>]>);

impl FieldOrder {
    /// The order for `schema`, which is `T`'s.
    pub(crate) fn of<T: JsonSchema + DeserializeOwned>(schema: &Value) -> Self {
        // serde tells the fields of plain structs. For the rest, a schema for writing requires all that are always written.
        let mut declared = probe::field_lists::<T>();
        let written = SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<T>();
        let written = objects_in(written.as_value()).into_iter();
        declared.extend(written.map(|(_, required)| required.into_iter().map(str::to_owned).collect()));

        let order = |(properties, required): (&Map<_, _>, Vec<&str>)| {
            let (mut left, mut order) = (properties.keys().cloned().collect::<BTreeSet<String>>(), Vec::new());
            // A flattened enum makes one object of several lists.
            loop {
                let shared = |list: &[String]| list.iter().filter(|name| left.contains(*name)).count();
                let fit = |list: &&Vec<String>| (shared(list), agreement(list, &required), Reverse(list.len()));
                let Some(best) = declared.iter().rev().max_by_key(fit).filter(|list| shared(list) > 0) else { break };
                order.extend(best.iter().filter_map(|name| left.take(name)));
            }
            order.extend(left);
            // An enum's tag decides which fields follow.
            order.sort_by_key(|name| properties[name].get("const").is_none());
            order
        };
        Self(objects_in(schema).into_iter().map(order).collect())
    }

    /// `json` as text, in which each schema that has the properties of a known object has them in that order.
    pub(crate) fn write(&self, json: &Value) -> String {
        if self.0.is_empty() {
            return json.to_string();
        }
        serde_json::to_string(&Ordered { json, order: self, names: None }).expect("JSON can be written")
    }

    fn names_for(&self, schema: &Value) -> Option<&[String]> {
        let (properties, required) = (schema["properties"].as_object()?, required_in(schema));
        let same = self
            .0
            .iter()
            .filter(|names| names.len() == properties.len() && names.iter().all(|name| properties.contains_key(name)));
        same.max_by_key(|names| agreement(names, &required)).map(Vec::as_slice)
    }
}

/// How many of `required`, from its start, are in `names` in the same order. It tells apart types with the same fields.
fn agreement(names: &[String], required: &[&str]) -> usize {
    let mut names = names.iter();
    required.iter().take_while(|needed| names.any(|name| name == *needed)).count()
}

fn required_in(schema: &Value) -> Vec<&str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// The properties of each object in `schema`, and those that it requires.
fn objects_in(schema: &Value) -> Vec<(&Map<String, Value>, Vec<&str>)> {
    let (mut objects, mut left) = (Vec::new(), vec![schema]);
    while let Some(part) = left.pop() {
        objects.extend(part["properties"].as_object().map(|properties| (properties, required_in(part))));
        left.extend(part.as_array().into_iter().flatten().chain(part.as_object().into_iter().flat_map(Map::values)));
    }
    objects
}

struct Ordered<'a> {
    json: &'a Value,
    order: &'a FieldOrder,
    /// The order of its keys or its members, if it is a schema's `properties` or `required`.
    names: Option<&'a [String]>,
}

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let part = |json, names| Ordered { json, order: self.order, names };
        let place = |name: &str| self.names.and_then(|names| names.iter().position(|known| known == name));
        match self.json {
            Value::Array(items) => {
                let mut items = Vec::from_iter(items);
                items.sort_by_key(|item| item.as_str().and_then(place));
                serializer.collect_seq(items.into_iter().map(|item| part(item, None)))
            }
            Value::Object(fields) => {
                let (mut fields, names) = (Vec::from_iter(fields), self.order.names_for(self.json));
                fields.sort_by_key(|(key, _)| place(key));
                let names_in = |key: &str| names.filter(|_| matches!(key, "properties" | "required"));
                serializer.collect_map(fields.into_iter().map(|(key, value)| (key, part(value, names_in(key)))))
            }
            plain => plain.serialize(serializer),
        }
    }
}
