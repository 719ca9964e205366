//! Words a Rust type's refusal of a value for the model, which has never seen the type.

use serde::de::Unexpected;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::as_given;
use crate::{
    Error,
    util::text::{push_segment, quoted, shortened, shown},
};

pub(super) fn explain(arguments: &Value, error: serde_path_to_error::Error<serde_json::Error>) -> Error {
    let mut path = String::new();
    for segment in error.path() {
        match segment {
            Segment::Seq { index } => push_segment(&mut path, &index.to_string()),
            Segment::Map { key } | Segment::Enum { variant: key } => push_segment(&mut path, key),
            Segment::Unknown => break,
        }
    }
    let reason = error.inner().to_string();
    // A key is read as text, whose line and column mean nothing to the model.
    let position = format!(" at line {} column {}", error.inner().line(), error.inner().column());
    let (reason, is_placed) = reason.strip_suffix(&position).map_or((&*reason, false), |reason| (reason, true));
    let key = path.rsplit('/').next().unwrap_or_default();
    let given = match arguments.pointer(&path) {
        _ if is_placed && reason.contains(&format!("`{key}`")) => format!("the key {}", quoted(key)),
        // serde loses the path inside a tagged enum, a flattened struct and a key.
        Some(outer @ (Value::Array(_) | Value::Object(_))) if !blames_a_container(reason) => {
            match &blamed_within(outer, reason)[..] {
                [(rest, value)] => {
                    path.push_str(rest);
                    as_given(value)
                }
                _ => format!("something in {}", shown(outer)),
            }
        }
        Some(value) => as_given(value),
        None => "the value".to_owned(),
    };
    Error::invalid_argument(shortened(&path, 1000), reword(&given, reason)).with_source(error)
}

fn blames_a_container(reason: &str) -> bool {
    ["invalid type: map", "invalid type: sequence", "invalid length", "missing field", "data did not match"]
        .iter()
        .any(|start| reason.starts_with(start))
}

/// The first two values within `value` that `reason` quotes, each with its path.
fn blamed_within<'v>(value: &'v Value, reason: &str) -> Vec<(String, &'v Value)> {
    let within = |segment: String, part| {
        blamed_within(part, reason).into_iter().map(move |(rest, value)| {
            let mut path = String::new();
            push_segment(&mut path, &segment);
            (path + &rest, value)
        })
    };
    let quote = match value {
        Value::Array(items) => {
            return items.iter().enumerate().flat_map(|(at, item)| within(at.to_string(), item)).take(2).collect();
        }
        Value::Object(properties) => {
            return properties.iter().flat_map(|(key, part)| within(key.clone(), part)).take(2).collect();
        }
        Value::String(text) => Some(Unexpected::Str(text)),
        _ => value.as_u64().map(Unexpected::Unsigned).or(value.as_i64().map(Unexpected::Signed)),
    };
    let blamed = reason.strip_prefix("invalid value: ").or(reason.strip_prefix("invalid type: "));
    let is_blamed = quote.zip(blamed).is_some_and(|(quote, blamed)| blamed.starts_with(&quote.to_string()));
    is_blamed.then(|| (String::new(), value)).into_iter().collect()
}

fn reword(given: &str, reason: &str) -> String {
    let wanted = reason.rsplit_once(", expected ").map(|(_, wanted)| wanted);
    if let Some(integer) = wanted.and_then(integer_in_words) {
        return format!("{given} is not {integer}");
    }
    let names_a_type = |text: &str| text.split(' ').any(|word| matches!(word, "struct" | "enum" | "variant"));
    match wanted {
        Some("f32" | "f64") => format!("{given} is not a number"),
        Some(wanted) if !names_a_type(wanted) => format!("{given} is not {}", shortened(wanted, 200)),
        None if !names_a_type(reason) => format!("{given} cannot be used: {}", shortened(reason, 200)),
        _ => format!("{given} does not have any of the forms that are accepted here"),
    }
}

/// What an integer type takes, from the name that serde gives it.
fn integer_in_words(name: &str) -> Option<String> {
    let (nonzero, name) = name.strip_prefix("a nonzero ").map_or((false, name), |name| (true, name));
    let (sign, width) = name.split_at_checked(1)?;
    // JSON values hold 64 bits, however wide the Rust type is.
    let bits = if width == "size" { usize::BITS } else { width.parse::<u32>().ok()?.clamp(8, 64) };
    match sign {
        "u" => Some(format!("an integer from {} to {}", u8::from(nonzero), u64::MAX >> (64 - bits))),
        "i" => {
            let (max, but) = (i64::MAX >> (64 - bits), if nonzero { " other than 0" } else { "" });
            Some(format!("an integer from {} to {max}{but}", -max - 1))
        }
        _ => None,
    }
}
