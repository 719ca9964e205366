//! JSON that borrows the names of a Rust type's fields and variants.
//!
//! Most results are only written out. A [`Value`] would copy each name and put it in a map, which costs more than
//! the writing does. Only structs, sequences and unit variants are built here, and serde_json builds all the rest.

use std::sync::LazyLock;

use serde::{Serialize, Serializer, ser};
use serde_json::{Error, Number, Value, value::Serializer as ToValue};

type Name = &'static str;

/// It serialises exactly as the [`Value`] that it stands for.
#[derive(Clone, Debug)]
pub(crate) enum Tree {
    Null,
    Bool(bool),
    Number(Number),
    String(String),
    Name(Name),
    Array(Vec<Tree>),
    /// The fields are in the order of serde_json's map, and none is there twice.
    Struct(Vec<(Name, Tree)>),
    /// Boxed, as a value can be twice the size of the rest.
    Value(Box<Value>),
}

impl From<Value> for Tree {
    #[inline]
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(flag),
            Value::Number(number) => Self::Number(number),
            Value::String(text) => Self::String(text),
            Value::Array(_) | Value::Object(_) => Self::Value(value.into()),
        }
    }
}

impl From<Tree> for Value {
    fn from(tree: Tree) -> Self {
        match tree {
            Tree::Null => Self::Null,
            Tree::Bool(flag) => flag.into(),
            Tree::Number(number) => number.into(),
            Tree::String(text) => text.into(),
            Tree::Name(name) => name.into(),
            Tree::Array(items) => items.into_iter().collect(),
            Tree::Struct(fields) => fields.into_iter().collect(),
            Tree::Value(value) => *value,
        }
    }
}

impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(flag) => serializer.serialize_bool(*flag),
            Self::Number(number) => number.serialize(serializer),
            Self::String(text) => serializer.serialize_str(text),
            Self::Name(name) => serializer.serialize_str(name),
            Self::Array(items) => serializer.collect_seq(items),
            Self::Struct(fields) => serializer.collect_map(fields.iter().map(|(name, field)| (name, field))),
            Self::Value(value) => value.serialize(serializer),
        }
    }
}

/// Any crate in the program can turn on serde_json's `preserve_order`.
static MAPS_ARE_SORTED: LazyLock<bool> =
    LazyLock::new(|| serde_json::json!({"b": 0, "a": 0}).to_string().starts_with(r#"{"a""#));

pub(super) struct ToTree;

macro_rules! by_serde_json {
    ($($method:ident($($name:ident: $kind:ty),*))*) => {$(
        #[inline]
        fn $method(self, $($name: $kind),*) -> Result<Tree, Error> {
            ToValue.$method($($name),*).map(Tree::from)
        }
    )*};
}

impl Serializer for ToTree {
    type Ok = Tree;
    type Error = Error;
    type SerializeSeq = Items;
    type SerializeTuple = Items;
    type SerializeTupleStruct = Items;
    type SerializeStruct = Fields;
    type SerializeMap = AsValue<<ToValue as Serializer>::SerializeMap>;
    type SerializeTupleVariant = AsValue<<ToValue as Serializer>::SerializeTupleVariant>;
    type SerializeStructVariant = AsValue<<ToValue as Serializer>::SerializeStructVariant>;

    by_serde_json! {
        serialize_bool(v: bool) serialize_char(v: char) serialize_bytes(v: &[u8])
        serialize_i8(v: i8) serialize_i16(v: i16) serialize_i32(v: i32) serialize_i64(v: i64) serialize_i128(v: i128)
        serialize_u8(v: u8) serialize_u16(v: u16) serialize_u32(v: u32) serialize_u64(v: u64) serialize_u128(v: u128)
        serialize_f32(v: f32) serialize_f64(v: f64) serialize_none() serialize_unit() serialize_unit_struct(name: Name)
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<Tree, Error> {
        Ok(Tree::String(text.into()))
    }

    #[inline]
    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<Tree, Error> {
        Ok(Tree::Name(variant))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Tree, Error> {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Result<Tree, Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result<Tree, Error> {
        Ok(Tree::Struct(vec![(variant, value.serialize(self)?)]))
    }

    fn serialize_seq(self, len: Option<usize>) -> Result<Items, Error> {
        self.serialize_tuple(len.unwrap_or(0))
    }

    fn serialize_tuple(self, len: usize) -> Result<Items, Error> {
        Ok(Items(Vec::with_capacity(len)))
    }

    fn serialize_tuple_struct(self, _: Name, len: usize) -> Result<Items, Error> {
        self.serialize_tuple(len)
    }

    #[inline]
    fn serialize_struct(self, name: Name, len: usize) -> Result<Fields, Error> {
        // serde_json's raw values and long numbers pose as structs with such names.
        if name.starts_with('$') {
            return Ok(Fields::Special(ToValue.serialize_struct(name, len)?.into()));
        }
        Ok(Fields::Plain(Vec::with_capacity(len)))
    }

    fn serialize_map(self, len: Option<usize>) -> Result<Self::SerializeMap, Error> {
        ToValue.serialize_map(len).map(AsValue)
    }

    fn serialize_tuple_variant(
        self,
        name: Name,
        index: u32,
        variant: Name,
        len: usize,
    ) -> Result<Self::SerializeTupleVariant, Error> {
        ToValue.serialize_tuple_variant(name, index, variant, len).map(AsValue)
    }

    fn serialize_struct_variant(
        self,
        name: Name,
        index: u32,
        variant: Name,
        len: usize,
    ) -> Result<Self::SerializeStructVariant, Error> {
        ToValue.serialize_struct_variant(name, index, variant, len).map(AsValue)
    }
}

pub(super) enum Fields {
    Plain(Vec<(Name, Tree)>),
    Special(Box<<ToValue as Serializer>::SerializeStruct>),
}

impl ser::SerializeStruct for Fields {
    type Ok = Tree;
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<(), Error> {
        match self {
            Self::Plain(fields) => {
                let place = place_of(fields, name);
                value.serialize(ToTree).map(|field| *place = field)
            }
            Self::Special(special) => special.serialize_field(name, value),
        }
    }

    #[inline]
    fn end(self) -> Result<Tree, Error> {
        match self {
            Self::Plain(fields) => Ok(Tree::Struct(fields)),
            Self::Special(special) => special.end().map(Tree::from),
        }
    }
}

/// A name can come twice, as when an enum's tag is also a field of the struct inside it.
#[inline]
fn place_of(fields: &mut Vec<(Name, Tree)>, name: Name) -> &mut Tree {
    let index = if *MAPS_ARE_SORTED {
        fields.binary_search_by_key(&name, |(name, _)| name)
    } else {
        fields.iter().position(|(known, _)| *known == name).ok_or(fields.len())
    };
    match index {
        Ok(index) => &mut fields[index].1,
        Err(index) if index == fields.len() => {
            fields.resize_with(index + 1, || (name, Tree::Null));
            &mut fields[index].1
        }
        Err(index) => &mut fields.insert_mut(index, (name, Tree::Null)).1,
    }
}

pub(super) struct Items(Vec<Tree>);

macro_rules! items {
    ($($kind:ident::$method:ident)*) => {$(
        impl ser::$kind for Items {
            type Ok = Tree;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
                value.serialize(ToTree).map(|item| self.0.push(item))
            }

            fn end(self) -> Result<Tree, Error> {
                Ok(Tree::Array(self.0))
            }
        }
    )*};
}

items!(SerializeSeq::serialize_element SerializeTuple::serialize_element SerializeTupleStruct::serialize_field);

/// A part that serde_json builds.
pub(super) struct AsValue<C>(C);

macro_rules! as_value {
    ($($kind:ident { $($method:ident($($name:ident)?))* })*) => {$(
        impl<C: ser::$kind<Ok = Value>> ser::$kind for AsValue<C> {
            type Ok = Tree;
            type Error = C::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Result<(), C::Error> {
                self.0.$method($($name,)? value)
            })*

            fn end(self) -> Result<Tree, C::Error> {
                self.0.end().map(Tree::from)
            }
        }
    )*};
}

as_value! {
    SerializeMap { serialize_key() serialize_value() }
    SerializeTupleVariant { serialize_field() }
    SerializeStructVariant { serialize_field(name) }
}
