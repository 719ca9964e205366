//! Reads JSON that is nested deeper than the 128 levels at which serde_json stops.
//!
//! The deserializer is the user's, so its limit cannot be lifted. But it hands over a raw value as
//! text without recursing, and that text is parsed here under a limit of our own.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor},
};
use serde_json::{Map, Value};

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
    Value::deserialize(&mut deserializer)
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
