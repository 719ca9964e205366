//! Learns the fields of the structs in a type, by starting to deserialise it along each path and stopping at its end.

use std::{any::type_name, cell::Cell, collections::HashSet};

use serde::{
    Deserializer,
    de::{
        DeserializeOwned, DeserializeSeed, EnumAccess, Error as _, IntoDeserializer, MapAccess, SeqAccess,
        VariantAccess, Visitor, value::Error,
    },
    forward_to_deserialize_any,
};

type Names = &'static [&'static str];

/// Ends a type that holds itself without a struct or an enum between.
const MAX_DEPTH: usize = 64;

/// The names of each struct's fields, in the order of their declaration.
pub(super) fn field_lists<T: DeserializeOwned>() -> Vec<Vec<String>> {
    let (mut lists, mut seen, mut paths) = (Vec::new(), HashSet::new(), vec![Vec::new()]);
    while let Some(path) = paths.pop() {
        let found = Cell::new(None);
        let _ = T::deserialize(Probe { path: &path, found: &found, depth: 0 });
        let Some(shape) = found.get().filter(|shape| seen.insert(*shape)) else { continue };
        lists.extend(shape.is_struct.then(|| shape.names.iter().map(ToString::to_string).collect()));
        paths.extend(shape.names.iter().map(|name| [&path[..], &[*name]].concat()));
    }
    lists
}

/// A struct and its fields, or an enum and its variants.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    /// Tells apart the uses of a generic type.
    visitor: &'static str,
    names: Names,
    is_struct: bool,
}

/// Gives the one field or variant that `path` names at each level. It goes through options, lists and maps unasked.
#[derive(Clone, Copy)]
struct Probe<'a> {
    path: &'a [&'static str],
    found: &'a Cell<Option<Shape>>,
    depth: usize,
}

fn stop<T>() -> Result<T, Error> {
    Err(Error::custom("the probe ends here"))
}

impl<'a> Probe<'a> {
    fn deeper(self) -> Result<Self, Error> {
        if self.depth < MAX_DEPTH { Ok(Self { depth: self.depth + 1, ..self }) } else { stop() }
    }

    fn enter<V>(self, names: Names, is_struct: bool) -> Result<Only<'a>, Error> {
        let Some((name, path)) = self.path.split_first() else {
            self.found.set(Some(Shape { visitor: type_name::<V>(), names, is_struct }));
            return stop();
        };
        Ok(Only { name, value: Some(Self { path, ..self.deeper()? }) })
    }
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        stop()
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self.deeper()?)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self.deeper()?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Only { name: "", value: Some(self.deeper()?) })
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(Only { name: "", value: Some(self.deeper()?) })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_map(self.enter::<V>(fields, true)?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: Names,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(self.enter::<V>(variants, false)?)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct tuple_struct
        identifier ignored_any
    }
}

/// A list of one item, a map of one entry, or a variant.
struct Only<'a> {
    name: &'static str,
    value: Option<Probe<'a>>,
}

impl<'de> SeqAccess<'de> for Only<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.value.take().map(|probe| seed.deserialize(probe)).transpose()
    }
}

impl<'de> MapAccess<'de> for Only<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.value.map(|_| seed.deserialize(self.name.into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.value.take().map_or_else(stop, |probe| seed.deserialize(probe))
    }
}

impl<'de, 'a> EnumAccess<'de> for Only<'a> {
    type Error = Error;
    type Variant = Probe<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Probe<'a>), Error> {
        let variant = seed.deserialize(IntoDeserializer::<Error>::into_deserializer(self.name))?;
        self.value.map_or_else(stop, |probe| Ok((variant, probe)))
    }
}

impl<'de> VariantAccess<'de> for Probe<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        stop()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct("", fields, visitor)
    }
}
