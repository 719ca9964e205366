//! Bytes to JSON, within the limits.

use serde_json::Value;
use serde_saphyr::{Budget, DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};

pub(crate) const MAX_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 100;
const MAX_ALIASES: usize = 50_000;
/// How many YAML events, which are about as many values, all aliases together may stand for.
const MAX_ALIASED: usize = 1_000_000;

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
        Some('{' | '[') => json(&text).or_else(|error| yaml(&text).map_err(|_| error)),
        Some(_) => yaml(&text),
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

fn yaml(text: &str) -> Result<Value, String> {
    let mut budget = Budget::default();
    (budget.max_depth, budget.max_aliases, budget.max_anchors) = (MAX_DEPTH, MAX_ALIASES, MAX_ALIASES);
    (budget.max_merge_keys, budget.enforce_alias_anchor_ratio) = (MAX_ALIASES, false);
    // The limits on bytes and on aliases bound these.
    (budget.max_events, budget.max_nodes) = (usize::MAX, usize::MAX);
    budget.max_total_scalar_bytes = MAX_BYTES;

    let mut options = Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = MAX_ALIASED;
    options.duplicate_keys = DuplicateKeyPolicy::PassThrough;
    // `no`, `010`, `1_0` and a key called `null` are text to those who write them.
    (options.strict_booleans, options.null_as_string) = (true, true);
    (options.leading_zero_numbers_as_strings, options.allow_numeric_underscores) = (true, false);
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options.with_snippet = false;
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| format!("it is not valid YAML, or is past a limit on depth or aliases: {error}"))
}
