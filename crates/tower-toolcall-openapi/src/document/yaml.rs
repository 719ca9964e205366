//! YAML as JSON, read as its author meant it.

use std::{borrow::Cow, fmt};

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{Budget, DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};

use super::parse::{MAX_BYTES, MAX_DEPTH};

const MAX_ALIASES: usize = 50_000;
/// How many YAML events, which are about as many values, all aliases together may stand for.
const MAX_ALIASED: usize = 1_000_000;

pub(super) fn parse(text: &str) -> Result<Value, String> {
    // Descriptions that were pasted from elsewhere have control characters, which YAML forbids.
    let is_stray = |c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r');
    let text = if text.contains(is_stray) { text.replace(is_stray, " ").into() } else { Cow::Borrowed(text) };
    let read = |text: &str| serde_saphyr::from_str_multiple_with_options::<Json, Vec<_>>(text, options());
    let outcome = match read(&text) {
        // Java's writers put this tag on a date, and the parser gives no untyped value for it. Columns stay as they are.
        Err(_) if text.contains("!!timestamp") => read(&text.replace("!!timestamp", "!!str      ")),
        outcome => outcome,
    };
    let mut documents = outcome.map_err(|error| match error.to_string() {
        cause if cause.contains("budget") || cause.contains("limit") => {
            format!("it is past a limit on its depth or its aliases: {cause}")
        }
        cause => format!("it is not valid YAML: {cause}"),
    })?;
    match documents.len() {
        0 | 1 => Ok(documents.pop().map(|Json(value)| value).unwrap_or_default()),
        count => Err(format!("it holds {count} YAML documents, with `---` between them; give each its own file")),
    }
}

fn options() -> Options {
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
    (options.ignore_binary_tag_for_string, options.with_snippet) = (true, false);
    options
}

/// Unlike a `Value`, it takes an integer of over 64 bits, such as the `-9223372036854776000` that JavaScript writes for
/// the least `int64`. That becomes a float, as it does in JSON.
struct Json(Value);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Any).map(Self)
    }
}

struct Any;

macro_rules! scalars {
    ($($method:ident($value:ident: $kind:ty) => $json:expr;)*) => {$(
        fn $method<E>(self, $value: $kind) -> Result<Value, E> {
            Ok($json.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Any {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars! {
        visit_bool(flag: bool) => flag;
        visit_i64(number: i64) => number;
        visit_u64(number: u64) => number;
        visit_i128(number: i128) => number as f64;
        visit_u128(number: u128) => number as f64;
        visit_f64(number: f64) => number;
        visit_str(text: &str) => text;
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut given: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Json(item)) = given.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut given: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some((key, Json(member))) = given.next_entry()? {
            members.insert(key, member);
        }
        Ok(members.into())
    }
}
