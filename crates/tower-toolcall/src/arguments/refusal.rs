//! Words a Rust type's refusal of a value for the model, which has never seen the type.

use serde_json::Value;
use serde_path_to_error::Segment;

use crate::{
    Error,
    util::text::{push_segment, shown},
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
    let given = arguments.pointer(&path).map_or_else(|| "the value".to_owned(), shown);
    let message = reword(&given, &error.inner().to_string());
    Error::invalid_argument(path, message).with_source(error)
}

fn reword(given: &str, reason: &str) -> String {
    let wanted = reason.rsplit_once(", expected ").map(|(_, wanted)| wanted);
    if let Some((min, max)) = wanted.and_then(integer_range) {
        return format!("{given} is not an integer from {min} to {max}");
    }
    let names_a_type = |text: &str| text.split(' ').any(|word| matches!(word, "struct" | "enum" | "variant"));
    match wanted {
        Some("f32" | "f64") => format!("{given} is not a number"),
        Some(wanted) if !names_a_type(wanted) => format!("{given} is not {wanted}"),
        None if !names_a_type(reason) => {
            format!("{given} cannot be used: {}", crate::util::text::shortened(reason, 200))
        }
        _ => format!("{given} does not have any of the forms that are accepted here"),
    }
}

/// The range of an integer type, from the name that serde gives it.
fn integer_range(name: &str) -> Option<(i128, u64)> {
    let (nonzero, name) = name.strip_prefix("a nonzero ").map_or((false, name), |name| (true, name));
    let (sign, width) = name.split_at_checked(1)?;
    // JSON values hold 64 bits, however wide the Rust type is.
    let bits = if width == "size" { usize::BITS } else { width.parse::<u32>().ok()?.clamp(8, 64) };
    match sign {
        "u" => Some((nonzero.into(), u64::MAX >> (64 - bits))),
        "i" if !nonzero => Some((-(1 << (bits - 1)), u64::MAX >> (65 - bits))),
        _ => None,
    }
}
