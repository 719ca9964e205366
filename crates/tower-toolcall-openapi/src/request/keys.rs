//! No schema checks a key that it does not list, so none may stand in for one that it does.

use std::ptr;

use serde_json::Value;
use tower_toolcall::Error;

use super::pointer;
use crate::{schema::Object, text::list};

/// Whether a server may take `key` for `name`, or for a part of it.
///
/// Those in Go, Java and .NET may ignore case in any script, so that `ſ` is `s`, `İ` is `i` and the Kelvin sign is `k`.
pub fn may_set(key: &str, name: &str) -> bool {
    fn folded(text: &str) -> impl Iterator<Item = char> {
        const DOT_ABOVE: char = '\u{307}';
        text.chars().flat_map(char::to_lowercase).flat_map(char::to_uppercase).filter(|c| *c != DOT_ABOVE)
    }
    let is_name = |text| folded(text).eq(folded(name));
    is_name(key) || key.split_once('[').is_some_and(|(root, _)| is_name(root))
}

/// Refuses a key, at any depth, that is not listed and that a server may take for a property which is.
pub(crate) fn check_keys(arguments: &Value, schema: &Value) -> Result<(), Error> {
    check(arguments, vec![schema], schema, &[])
}

/// `schemas` are all that may describe `value`.
fn check<'s>(value: &Value, schemas: Vec<&'s Value>, root: &'s Value, at: &[&str]) -> Result<(), Error> {
    if !value.is_object() && !value.is_array() {
        return Ok(());
    }
    let schemas = with_branches(schemas, root);
    if schemas.is_empty() {
        return Ok(());
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        let of_item = schemas.iter().map(|schema| schema["prefixItems"].get(index).unwrap_or(&schema["items"]));
        check(item, of_item.collect(), root, &[at, &[&index.to_string()]].concat())?;
    }
    let listed = || schemas.iter().filter_map(|schema| schema["properties"].as_object());
    for (key, member) in value.as_object().into_iter().flatten() {
        let at = [at, &[key]].concat();
        if !listed().any(|properties| properties.contains_key(key))
            && let Some(name) = listed().flat_map(Object::keys).find(|name| may_set(key, name))
        {
            return Err(Error::invalid_argument(pointer(&at), format!("give this as the property {name:?}")));
        }
        let of_member = schemas.iter().flat_map(|schema| {
            let by_pattern = schema["patternProperties"].as_object().into_iter().flat_map(Object::values);
            by_pattern.chain([schema["properties"].get(key).unwrap_or(&schema["additionalProperties"])])
        });
        check(member, of_member.collect(), root, &at)?;
    }
    Ok(())
}

/// The schemas, with their targets and branches, each once.
fn with_branches<'s>(mut waiting: Vec<&'s Value>, root: &'s Value) -> Vec<&'s Value> {
    let mut all: Vec<&Value> = Vec::new();
    while let Some(schema) = waiting.pop() {
        if schema.is_object() && !all.iter().any(|known| ptr::eq(*known, schema)) {
            all.push(schema);
            waiting.extend(schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?)));
            waiting.extend(["allOf", "anyOf", "oneOf", "if", "then", "else"].iter().flat_map(|it| list(&schema[it])));
        }
    }
    all
}
