//! The digest of arguments. Stored records hold it, so it must never change.

use std::borrow::Cow;

use serde_json::{Number, Value};

use crate::util::digest;

pub(super) fn of_text(text: &str) -> String {
    digest(["text", text])
}

/// The same for values that differ only in the order of keys or the spelling of numbers.
pub(super) fn of_value(value: &Value) -> String {
    let mut parts = Vec::new();
    flatten(value, &mut parts);
    digest(parts.iter().map(|part| part.as_bytes()))
}

fn flatten<'v>(value: &'v Value, parts: &mut Vec<Cow<'v, str>>) {
    match value {
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by_key(|(name, _)| *name);
            parts.push(format!("{{{}", members.len()).into());
            for (name, member) in members {
                parts.push(name.into());
                flatten(member, parts);
            }
        }
        Value::Array(items) => {
            parts.push(format!("[{}", items.len()).into());
            items.iter().for_each(|item| flatten(item, parts));
        }
        Value::String(text) => parts.push(["\"", text].concat().into()),
        Value::Number(number) => parts.push(spell(number).into()),
        Value::Bool(_) | Value::Null => parts.push(value.to_string().into()),
    }
}

fn spell(number: &Number) -> String {
    match number.as_f64().filter(|_| number.is_f64()) {
        // Adding zero turns -0 into 0.
        Some(whole) if whole.fract() == 0.0 => format!("{:.0}", whole + 0.0),
        Some(fraction) => format!("f{:x}", fraction.to_bits()),
        None => number.to_string(),
    }
}

/// The integer that a float such as `5.0` is, if JSON can hold it as one.
pub(crate) fn as_integer(value: &Value) -> Option<Value> {
    let whole = value.as_f64().filter(|float| value.is_f64() && float.fract() == 0.0)? as i128;
    u64::try_from(whole).map(Value::from).or(i64::try_from(whole).map(Value::from)).ok()
}

/// Writes each whole number as an integer, which leaves the digest as it is.
pub(super) fn respell_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(respell_numbers),
        Value::Object(members) => members.values_mut().for_each(respell_numbers),
        scalar => {
            if let Some(integer) = as_integer(scalar) {
                *scalar = integer;
            }
        }
    }
}
