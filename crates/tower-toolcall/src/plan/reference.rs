//! `$from` and `$text` in a step's arguments.

use serde_json::Value;

use crate::{
    Arguments, Problem,
    check::{Types, Written, names::nearest_listed},
    util::text::{push_segment, quoted, shortened},
};

/// A `$from`: a step's id, and a JSON Pointer into its result.
#[derive(Clone, Copy)]
pub(super) struct Reference<'v> {
    pub(super) step: &'v str,
    pub(super) pointer: &'v str,
}

/// A value in the arguments that stands for another.
pub(super) struct Hole<'v> {
    pub(super) value: &'v Value,
    pub(super) path: String,
    pub(super) is_text: bool,
    pub(super) references: Vec<Reference<'v>>,
}

pub(super) fn is_hole(value: &Value) -> bool {
    value.get("$from").or(value.get("$text")).is_some()
}

fn alone<'v>(value: &'v Value, key: &str) -> Option<&'v Value> {
    value.as_object().filter(|object| object.len() == 1)?.get(key)
}

pub(super) fn as_reference(value: &Value) -> Option<Reference<'_>> {
    let text = alone(value, "$from")?.as_str()?;
    let (step, pointer) = text.split_at(text.find('/').unwrap_or(text.len()));
    Some(Reference { step, pointer })
}

fn text_parts(value: &Value) -> Option<&Vec<Value>> {
    let is_part = |part: &Value| part.is_string() || part.is_i64() || part.is_u64() || as_reference(part).is_some();
    alone(value, "$text")?.as_array().filter(|parts| parts.iter().all(is_part))
}

/// Every hole in `arguments`, and a problem for each that is not well formed.
pub(super) fn holes(arguments: &Value) -> (Vec<Hole<'_>>, Vec<Problem>) {
    let mut found = (Vec::new(), Vec::new());
    collect(arguments, &mut String::new(), &mut found);
    found
}

fn collect<'v>(value: &'v Value, path: &mut String, found: &mut (Vec<Hole<'v>>, Vec<Problem>)) {
    if is_hole(value) {
        let parts = text_parts(value);
        let references: Vec<_> = parts.into_iter().flatten().chain([value]).filter_map(as_reference).collect();
        if references.is_empty() && parts.is_none() {
            let message = r#"write a reference as exactly {"$from": "id/field"}, and text as {"$text": ["words", {"$from": "id/field"}]}"#;
            found.1.push(Problem::new(message).at(&**path));
        }
        found.0.push(Hole { value, path: path.clone(), is_text: parts.is_some(), references });
        return;
    }
    let mut descend = |segment: &str, part: &'v Value| {
        let outer = path.len();
        push_segment(path, &shortened(segment, 100));
        collect(part, path, found);
        path.truncate(outer);
    };
    match value {
        Value::Array(items) => items.iter().enumerate().for_each(|(index, item)| descend(&index.to_string(), item)),
        Value::Object(properties) => properties.iter().for_each(|(key, value)| descend(key, value)),
        _ => {}
    }
}

/// The part of a result at a JSON Pointer, or what it has instead.
pub(crate) fn part_of<'r>(result: &'r Value, pointer: &str) -> Result<&'r Value, String> {
    pointer.split('/').skip(1).try_fold(result, |part, segment| {
        part.pointer(&format!("/{segment}")).ok_or_else(|| {
            let instead = match part {
                Value::Object(fields) => nearest_listed(segment, fields.keys().map(String::as_str))
                    .map_or("it is empty there".to_owned(), |names| format!("the nearest fields there are {names}")),
                Value::Array(items) => format!("it is an array of length {} there", items.len()),
                other => format!("it is {} there", Types::of(other).words().collect::<Vec<_>>().join(" or ")),
            };
            format!("has no {}; {instead}", quoted(segment))
        })
    })
}

/// Fills the holes from the results of other steps. What is put in is data, and is not looked at again.
pub(super) fn resolve<'r>(
    template: &Written,
    max_bytes: usize,
    result_of: impl Fn(&str) -> Option<&'r Value>,
) -> Result<Arguments, Problem> {
    let look_up = |Reference { step, pointer }: Reference<'_>| {
        part_of(result_of(step).unwrap_or(&Value::Null), pointer)
            .map_err(|instead| Problem::new(format!("the result of step {} {instead}", quoted(step))))
    };
    let text = template.to_text_with(max_bytes, &mut |value| {
        if let Some(reference) = as_reference(value) {
            return look_up(reference).cloned().map(Some);
        }
        let Some(parts) = text_parts(value) else { return Ok(None) };
        let mut text = String::new();
        for part in parts {
            match as_reference(part).map(look_up).transpose()?.unwrap_or(part) {
                Value::String(words) => text.push_str(words),
                Value::Null => return Err(Problem::new(format!("{part} is null, which has no text"))),
                other => text.push_str(&other.to_string()),
            }
            // That is enough for the limit to refuse it.
            if text.len() > max_bytes {
                break;
            }
        }
        Ok(Some(text.into()))
    })?;
    Ok(Arguments::from_text(text))
}

pub(crate) fn has_references(arguments: &Value) -> bool {
    !holes(arguments).0.is_empty()
}
