//! Lets a rule read the arguments that are known, while others are still references.

use std::cell::Cell;

use serde::{
    Deserializer,
    de::{
        self, DeserializeOwned, IntoDeserializer, Visitor,
        value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer},
    },
};
use serde_json::Value;

use super::reference::is_hole;
use crate::{Error, ErrorKind};

/// The source of the error for arguments that cannot be read until other steps have run.
#[derive(Debug, thiserror::Error)]
#[error("the arguments hold a reference")]
pub(super) struct StillAReference(#[source] serde_json::Error);

pub(super) fn parse<A: DeserializeOwned>(step: &str, template: &Value) -> Result<A, Error> {
    let met_a_hole = Cell::new(false);
    A::deserialize(Known(template, &met_a_hole)).map_err(|error| {
        // A literal that does not fit will not fit later either, so there is nothing to wait for.
        if !met_a_hole.get() {
            return Error::internal(error);
        }
        let message =
            format!("a rule needs a value that step {step:?} takes from another step; write the value itself");
        Error::new(ErrorKind::Rejected, message).with_source(StillAReference(error))
    })
}

/// Like `&Value`, except that a hole can only be skipped. It notes when one is read.
#[derive(Clone, Copy)]
struct Known<'v>(&'v Value, &'v Cell<bool>);

impl<'v> Deserializer<'v> for Known<'v> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'v>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        match self.0 {
            value if is_hole(value) => {
                self.1.set(true);
                Err(de::Error::custom("the value is not known yet"))
            }
            Value::Array(items) => {
                SeqDeserializer::new(items.iter().map(|item| Known(item, self.1))).deserialize_any(visitor)
            }
            Value::Object(properties) => {
                MapDeserializer::new(properties.iter().map(|(key, value)| (key.as_str(), Known(value, self.1))))
                    .deserialize_any(visitor)
            }
            scalar => scalar.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'v>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'v>>(self, _: &'static str, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'v>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        match self.0 {
            value if is_hole(value) => self.deserialize_any(visitor),
            Value::Object(variant) => {
                let entries =
                    MapDeserializer::new(variant.iter().map(|(key, value)| (key.as_str(), Known(value, self.1))));
                visitor.visit_enum(MapAccessDeserializer::new(entries))
            }
            other => other.deserialize_enum(name, variants, visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'v>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'v>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct identifier
    }
}

impl<'v> IntoDeserializer<'v, serde_json::Error> for Known<'v> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
