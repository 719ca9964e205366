//! Asks a Rust type whether a field that is an `Option` has a `#[serde(default)]`, which may be a `Some`.
//!
//! Read from a map, a struct takes a missing `Option` for `None` whether it has a default or not. Read from a sequence,
//! it takes a missing field only if that has a default. So the struct is offered one, with a gap for the field.

use std::{cell::Cell, iter::once};

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{
    Deserializer,
    de::{
        DeserializeOwned, DeserializeSeed, Error as _, IntoDeserializer, SeqAccess, Visitor,
        value::{Error, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::Value;

/// One step from a value to a part of it.
pub(crate) enum Step<'a> {
    Property(&'a str),
    Item(usize),
}

/// A field of a struct somewhere in a type.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    /// The way to the struct.
    pub(crate) path: &'a [Step<'a>],
    /// A value that the struct takes.
    pub(crate) object: &'a Value,
    /// The struct's fields, without their aliases.
    pub(crate) listed: &'a [&'a str],
    pub(crate) name: &'a str,
}

/// Whether this `Option`, for which the schema of `T` shows no default, may have one all the same.
pub(crate) fn may_have_default<T: DeserializeOwned + JsonSchema>(field: Field<'_>) -> bool {
    let has_default = Cell::new(None);
    // Only the way to the struct is offered, so the read as a whole fails.
    let _ = T::deserialize(Question { field, has_default: &has_default });
    // A variant of an enum, and a flattened struct, are read only from a map.
    has_default.get().unwrap_or_else(|| {
        let written = SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<T>();
        could_hide_default(written.as_value(), field.name)
    })
}

/// A default is shown unless its field can be skipped, or has a type of the user's, which need not be `Serialize`.
fn could_hide_default(written: &Value, name: &str) -> bool {
    any_part(written, &|schema| {
        let is_always_written = schema["required"].as_array().is_some_and(|all| all.iter().any(|each| each == name));
        let property = schema["properties"].get(name);
        property.is_some_and(|property| !is_always_written || any_part(property, &|part| part["$ref"].is_string()))
    })
}

fn any_part(value: &Value, test: &impl Fn(&Value) -> bool) -> bool {
    match value {
        Value::Object(members) => test(value) || members.values().any(|member| any_part(member, test)),
        Value::Array(items) => items.iter().any(|item| any_part(item, test)),
        _ => false,
    }
}

#[derive(Clone, Copy)]
struct Question<'a> {
    field: Field<'a>,
    has_default: &'a Cell<Option<bool>>,
}

impl<'de> Deserializer<'de> for Question<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        let (step, rest) = self.field.path.split_first().ok_or_else(|| Error::custom("not a struct"))?;
        self.field.path = rest;
        match step {
            Step::Property(key) => visitor.visit_map(MapDeserializer::new(once((*key, self)))),
            Step::Item(_) => visitor.visit_seq(SeqDeserializer::new(once(self))),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if !self.field.path.is_empty() {
            return self.deserialize_any(visitor);
        }
        let read = visitor.visit_seq(WithGap { question: self, names: names.iter() });
        if read.is_ok() {
            self.went_on();
        }
        read
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("the first item is not like the others"))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(len, visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq map
        enum identifier ignored_any
    }
}

impl Question<'_> {
    /// A struct that goes on after the gap has filled it.
    fn went_on(&self) {
        self.has_default.set(self.has_default.get().and(Some(true)));
    }
}

impl<'de> IntoDeserializer<'de> for Question<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// The fields of the struct, in the order in which it declares them.
struct WithGap<'a> {
    question: Question<'a>,
    names: std::slice::Iter<'static, &'static str>,
}

impl<'de> SeqAccess<'de> for WithGap<'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.question.went_on();
        let Question { field, has_default } = self.question;
        let Some(name) = self.names.find(|name| field.listed.contains(name)) else { return Ok(None) };
        if *name == field.name {
            has_default.set(Some(false));
            return Ok(None);
        }
        // A field that is left out is an `Option`, which takes `null`, or else has a default.
        Ok(seed.deserialize(&field.object[name]).ok())
    }
}
