//! Turns a value into JSON, and says where that fails.
//!
//! serde_json writes NaN and the infinities as `null`, and goes to any depth. The serializer here
//! wraps it and refuses both, in the same pass. The path is put together only as an error unwinds.

use std::{
    cell::RefCell,
    fmt::{self, Display},
    panic::{AssertUnwindSafe, catch_unwind},
};

use serde::{Serialize, Serializer, ser};
use serde_json::Value;
use tower::BoxError;

use super::MAX_DEPTH;
use crate::{
    Error, ErrorKind,
    util::text::{push_segment, shortened},
};

/// Keys are data, so a path may be of any length.
const SHOWN_PATH_BYTES: usize = 200;

/// Why a value cannot be JSON, and where.
#[derive(Debug, thiserror::Error)]
pub(crate) struct Unwritable {
    trace: Trace,
    source: BoxError,
}

#[derive(Debug, Default)]
struct Trace {
    reason: Reason,
    /// Innermost first.
    path: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default)]
enum Reason {
    NotFinite(f64),
    TooDeep,
    /// The type's own error, whose text is for the host alone.
    #[default]
    Other,
}

pub(crate) fn to_value(value: &impl Serialize) -> Result<Value, Unwritable> {
    build(value, serde_json::value::Serializer)
}

#[inline]
pub(super) fn build<S>(value: &impl Serialize, builder: S) -> Result<S::Ok, Unwritable>
where
    S: Serializer<Error = serde_json::Error>,
{
    let trace = RefCell::default();
    let checked = Checked { inner: value, at: Place { depth: 0, trace: &trace } };
    let source = match catch_unwind(AssertUnwindSafe(|| checked.serialize(builder))) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.into(),
        Err(panic) => Error::from_panic(panic).into(),
    };
    Err(Unwritable { trace: trace.into_inner(), source })
}

impl Unwritable {
    /// The same fault, seen from the array or object that holds the value under `segment`.
    pub(crate) fn under(mut self, segment: impl Display) -> Self {
        self.trace.path.push(segment.to_string());
        self
    }

    pub(crate) fn in_result(self) -> Error {
        Error::new(ErrorKind::Internal, format!("The result cannot be given as JSON: {self}.")).with_source(self)
    }

    pub(crate) fn in_arguments(self) -> Error {
        Error::invalid_argument(self.pointer(), format!("the value {}", self.trace.reason)).with_source(self)
    }

    fn pointer(&self) -> String {
        let mut pointer = String::new();
        self.trace.path.iter().rev().for_each(|segment| push_segment(&mut pointer, segment));
        shortened(&pointer, SHOWN_PATH_BYTES).into_owned()
    }
}

impl Display for Unwritable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = if self.trace.path.is_empty() { "" } else { " at " };
        write!(f, "the value{at}{} {}", self.pointer(), self.trace.reason)
    }
}

impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NotFinite(f64::INFINITY) => f.write_str("is infinity"),
            Self::NotFinite(f64::NEG_INFINITY) => f.write_str("is negative infinity"),
            Self::NotFinite(_) => f.write_str("is NaN"),
            Self::TooDeep => write!(f, "is nested more than {MAX_DEPTH} levels deep"),
            Self::Other => f.write_str("could not be serialised"),
        }
    }
}

#[derive(Clone, Copy)]
struct Place<'a> {
    depth: usize,
    trace: &'a RefCell<Trace>,
}

impl Place<'_> {
    /// Inside an array or an object. A variant puts one more object around that.
    #[inline]
    fn inside<E: ser::Error>(self, levels: usize) -> Result<Self, E> {
        let depth = self.depth + levels;
        if depth > MAX_DEPTH { Err(self.refuse(Reason::TooDeep)) } else { Ok(Self { depth, ..self }) }
    }

    #[cold]
    fn refuse<E: ser::Error>(self, reason: Reason) -> E {
        *self.trace.borrow_mut() = Trace { reason, path: Vec::new() };
        E::custom(format_args!("a value {reason}"))
    }

    #[cold]
    fn failed_under(self, segment: &dyn Display, variant: Option<&str>) {
        self.trace.borrow_mut().path.extend([segment.to_string()].into_iter().chain(variant.map(str::to_owned)));
    }
}

/// A value or a serializer, and where in the whole it is.
struct Checked<'a, T> {
    inner: T,
    at: Place<'a>,
}

impl<T: Serialize + ?Sized> Serialize for Checked<'_, &T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        T::serialize(self.inner, Checked { inner: serializer, at: self.at })
    }
}

macro_rules! forward {
    ($($method:ident($($name:ident: $kind:ty),*))*) => {$(
        fn $method(self, $($name: $kind),*) -> Result<S::Ok, S::Error> {
            self.inner.$method($($name),*)
        }
    )*};
}

macro_rules! open {
    ($($method:ident($($name:ident: $kind:ty),*) -> $compound:ident, $variant:expr;)*) => {$(
        type $compound = Compound<'a, S::$compound>;

        fn $method(self, $($name: $kind),*) -> Result<Self::$compound, S::Error> {
            let variant: Option<&str> = $variant;
            let at = self.at.inside(1 + usize::from(variant.is_some()))?;
            Ok(Compound { inner: self.inner.$method($($name),*)?, at, variant, index: 0, key: String::new() })
        }
    )*};
}

type Name = &'static str;

impl<'a, S: Serializer> Serializer for Checked<'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    forward! {
        serialize_bool(v: bool) serialize_char(v: char) serialize_str(v: &str) serialize_bytes(v: &[u8])
        serialize_i8(v: i8) serialize_i16(v: i16) serialize_i32(v: i32) serialize_i64(v: i64) serialize_i128(v: i128)
        serialize_u8(v: u8) serialize_u16(v: u16) serialize_u32(v: u32) serialize_u64(v: u64) serialize_u128(v: u128)
        serialize_none() serialize_unit() serialize_unit_struct(name: Name)
        serialize_unit_variant(name: Name, index: u32, variant: Name)
    }

    open! {
        serialize_seq(len: Option<usize>) -> SerializeSeq, None;
        serialize_tuple(len: usize) -> SerializeTuple, None;
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct, None;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeTupleVariant, Some(variant);
        serialize_map(len: Option<usize>) -> SerializeMap, None;
        serialize_struct(name: Name, len: usize) -> SerializeStruct, None;
        serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeStructVariant, Some(variant);
    }

    fn serialize_f32(self, v: f32) -> Result<S::Ok, S::Error> {
        if v.is_finite() { self.inner.serialize_f32(v) } else { Err(self.at.refuse(Reason::NotFinite(v.into()))) }
    }

    fn serialize_f64(self, v: f64) -> Result<S::Ok, S::Error> {
        if v.is_finite() { self.inner.serialize_f64(v) } else { Err(self.at.refuse(Reason::NotFinite(v))) }
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.inner.serialize_some(&Checked { inner: value, at: self.at })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Result<S::Ok, S::Error> {
        self.inner.serialize_newtype_struct(name, &Checked { inner: value, at: self.at })
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        let at = self.at.inside(1)?;
        let written = self.inner.serialize_newtype_variant(name, index, variant, &Checked { inner: value, at });
        written.inspect_err(|_| at.failed_under(&variant, None))
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.inner.collect_str(value)
    }
}

/// An array or an object that is being written.
struct Compound<'a, C> {
    inner: C,
    at: Place<'a>,
    variant: Option<Name>,
    /// How many items it has.
    index: usize,
    /// The last key of a map that gives keys and values apart, which few do.
    key: String,
}

macro_rules! compound {
    ($($kind:ident::$method:ident($($key:ident)?) |$this:ident| $segment:expr;)*) => {$(
        impl<C: ser::$kind> ser::$kind for Compound<'_, C> {
            type Ok = C::Ok;
            type Error = C::Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $($key: Name,)? value: &T) -> Result<(), C::Error> {
                let $this = self;
                let written = $this.inner.$method($($key,)? &Checked { inner: value, at: $this.at });
                written.inspect_err(|_| $this.at.failed_under(&$segment, $this.variant)).map(|()| $this.index += 1)
            }

            fn end(self) -> Result<C::Ok, C::Error> {
                self.inner.end()
            }
        }
    )*};
}

compound! {
    SerializeSeq::serialize_element() |array| array.index;
    SerializeTuple::serialize_element() |array| array.index;
    SerializeTupleStruct::serialize_field() |array| array.index;
    SerializeTupleVariant::serialize_field() |array| array.index;
    SerializeStruct::serialize_field(key) |object| key;
    SerializeStructVariant::serialize_field(key) |object| key;
}

impl<C: ser::SerializeMap> ser::SerializeMap for Compound<'_, C> {
    type Ok = C::Ok;
    type Error = C::Error;

    fn serialize_entry<K: Serialize + ?Sized, V: Serialize + ?Sized>(
        &mut self,
        key: &K,
        value: &V,
    ) -> Result<(), C::Error> {
        self.inner.serialize_key(key)?;
        let written = self.inner.serialize_value(&Checked { inner: value, at: self.at });
        written.inspect_err(|_| self.at.failed_under(&segment_of(key), None))
    }

    fn serialize_key<K: Serialize + ?Sized>(&mut self, key: &K) -> Result<(), C::Error> {
        self.key = segment_of(key);
        self.inner.serialize_key(key)
    }

    fn serialize_value<V: Serialize + ?Sized>(&mut self, value: &V) -> Result<(), C::Error> {
        let written = self.inner.serialize_value(&Checked { inner: value, at: self.at });
        written.inspect_err(|_| self.at.failed_under(&self.key, None))
    }

    fn end(self) -> Result<C::Ok, C::Error> {
        self.inner.end()
    }
}

fn segment_of<K: Serialize + ?Sized>(key: &K) -> String {
    match serde_json::to_value(key).unwrap_or_default() {
        Value::String(text) => text,
        number => number.to_string(),
    }
}
