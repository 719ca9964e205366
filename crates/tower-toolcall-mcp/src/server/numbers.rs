//! rmcp has parsed a request before we see it, and made a float of any integer that is over 64 bits.

use serde_json::Value;
use tower_toolcall::Error;

/// Refuses a number that may have lost digits, unless the schema asks for a float in its place.
pub(super) fn refuse_rounded(arguments: &Value, schema: &Value) -> Result<(), Error> {
    let message = "this number is too large for its digits to be kept: send it as a string if the function takes one";
    if !has_huge_float(arguments) {
        return Ok(());
    }
    find(arguments, vec![schema]).map_or(Ok(()), |path| Err(Error::invalid_argument(path, message)))
}

fn has_huge_float(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_huge_float),
        Value::Object(members) => members.values().any(has_huge_float),
        _ => value.is_f64() && value.as_f64().is_some_and(|float| float.abs() >= i64::MAX as f64),
    }
}

fn find(value: &Value, mut schemas: Vec<&Value>) -> Option<String> {
    let branches: Vec<_> = schemas.iter().filter_map(|schema| schema["anyOf"].as_array()).flatten().collect();
    schemas.extend(branches);
    match value {
        Value::Number(_) => {
            (has_huge_float(value) && !schemas.iter().any(|schema| schema["type"] == "number")).then(String::new)
        }
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            let inner = schemas.iter().filter_map(|schema| schema["prefixItems"].get(index).or(schema.get("items")));
            find(item, inner.collect()).map(|path| format!("/{index}{path}"))
        }),
        Value::Object(members) => members.iter().find_map(|(key, member)| {
            let inner = schemas
                .iter()
                .filter_map(|schema| schema["properties"].get(key).or(schema.get("additionalProperties")));
            find(member, inner.collect()).map(|path| format!("/{}{path}", key.replace('~', "~0").replace('/', "~1")))
        }),
        _ => None,
    }
}
