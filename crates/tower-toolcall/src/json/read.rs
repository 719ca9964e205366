//! Reads JSON that is nested deeper than the 128 levels at which serde_json stops.
//!
//! The deserializer is the user's, so its limit cannot be lifted. But it hands over a raw value as
//! text without recursing, and that text is parsed here under a limit of our own.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Number, Value};

use super::MAX_STORED_DEPTH;

/// How `RawValue` asks for the text. That type itself fails in other formats, and under `flatten` or `untagged`.
///
/// serde_json does not promise this name. If it changes, serde_json's own limit applies, so deeper JSON is an error.
const RAW_VALUE: &str = "$serde_json::private::RawValue";

/// Like `Value::deserialize`, to a depth of [`MAX_STORED_DEPTH`].
pub(crate) fn deep_value<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    deserializer.deserialize_newtype_struct(RAW_VALUE, RawOrParsed)
}

struct RawOrParsed;

impl<'de> Visitor<'de> for RawOrParsed {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    /// From any deserializer but serde_json's, which then keeps its own limit.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        Value::deserialize(deserializer)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            if key == RAW_VALUE {
                return parse(&map.next_value::<String>()?).map_err(Error::custom);
            }
            fields.insert(key, map.next_value()?);
        }
        Ok(fields.into())
    }
}

fn parse(text: &str) -> serde_json::Result<Value> {
    if depth_of(text) > MAX_STORED_DEPTH {
        return Err(Error::custom(format_args!("this is nested more than {MAX_STORED_DEPTH} levels deep")));
    }
    let mut deserializer = serde_json::Deserializer::from_str(text);
    deserializer.disable_recursion_limit();
    Literal.deserialize(&mut deserializer)
}

/// Reads any JSON as it is. `Value::deserialize` gives a meaning to an object whose first key is [`RAW_VALUE`], and
/// anybody can put that key in a function's result.
struct Literal;

impl<'de> DeserializeSeed<'de> for Literal {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $scalar:ty),*) => {$(
        fn $visit<E>(self, scalar: $scalar) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Literal {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut all = Vec::new();
        while let Some(item) = items.next_element_seed(Self)? {
            all.push(item);
        }
        Ok(all.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = map.next_key()? {
            fields.insert(key, map.next_value_seed(Self)?);
        }
        let (may_be_number, object) = (fields.len() == 1 && fields.values().all(Value::is_string), fields.into());
        // With serde_json's `arbitrary_precision`, this is how a number arrives.
        Ok(may_be_number.then(|| Number::deserialize(&object).ok()).flatten().map_or(object, Value::Number))
    }
}

fn depth_of(json: &str) -> usize {
    let (mut bytes, mut is_in_string, mut depth, mut deepest) = (json.bytes(), false, 0_usize, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !is_in_string => depth += 1,
            b']' | b'}' if !is_in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
