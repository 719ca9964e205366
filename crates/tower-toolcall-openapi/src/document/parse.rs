//! Bytes to JSON, within the limits.

use serde_json::Value;

use super::yaml;

pub(crate) const MAX_BYTES: usize = 64 << 20;
pub(super) const MAX_DEPTH: usize = 100;

pub(super) fn too_large() -> String {
    format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20)
}

pub(super) fn parse(bytes: &[u8]) -> Result<Value, String> {
    if bytes.len() > MAX_BYTES {
        return Err(too_large());
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        let line = text.split(['\u{fffd}', '\0']).next().unwrap_or_default().split('\n').count();
        return Err(format!("line {line} is not UTF-8 text; save the file as UTF-8"));
    }
    match text.trim_start().chars().next() {
        None => Err("it is empty".into()),
        Some('<') => Err("it is HTML or XML, not JSON or YAML".into()),
        // YAML's flow style starts in the same way, and also takes JSON with a trailing comma.
        Some('{' | '[') => json(&text).or_else(|error| yaml::parse(&text).map_err(|_| error)),
        Some(_) => yaml::parse(&text),
    }
}

fn json(text: &str) -> Result<Value, String> {
    fn is_within(value: &Value, depth: usize) -> bool {
        match value {
            Value::Array(items) => depth > 0 && items.iter().all(|item| is_within(item, depth - 1)),
            Value::Object(members) => depth > 0 && members.values().all(|member| is_within(member, depth - 1)),
            _ => true,
        }
    }
    match serde_json::from_str(text) {
        Ok(value) if is_within(&value, MAX_DEPTH) => Ok(value),
        Err(error) if !error.to_string().starts_with("recursion limit") => {
            Err(format!("it is not valid JSON: {error}"))
        }
        _ => Err(format!("it is nested past the depth limit of {MAX_DEPTH}")),
    }
}
