//! What a call is known by. Records outlive a release, so these digests must not change.

use std::sync::Arc;

use serde_json::{Number, Value};

use crate::{Arguments, Call, Caller, util::digest};

type KeyOf = dyn Fn(&Arguments) -> Option<String> + Send + Sync;

#[derive(Clone)]
pub(super) enum Source {
    Call,
    Arguments(Arc<KeyOf>),
}

/// The two kinds never meet, so a model cannot name a client's key through its arguments.
pub(super) enum Key<'a> {
    Given(&'a str),
    FromArguments(String),
}

impl Source {
    pub(super) fn key<'a>(&self, call: &'a Call) -> Option<Key<'a>> {
        let from_arguments = if let Self::Arguments(key_of) = self { key_of(call.input()) } else { None };
        from_arguments.map(Key::FromArguments).or_else(|| call.idempotency_key().map(Key::Given))
    }
}

impl Key<'_> {
    pub(super) fn scoped(&self, function: &str, caller: Option<&Caller>) -> String {
        let (kind, key) = match self {
            Self::Given(key) => ("given", *key),
            Self::FromArguments(key) => ("arguments", key.as_str()),
        };
        digest([kind, key, function].into_iter().chain(caller.map(Caller::as_str)))
    }
}

/// The same for arguments that differ only in the order of keys or the spelling of numbers.
pub(crate) fn fingerprint(arguments: &Arguments) -> String {
    let Some(value) = arguments.as_value() else { return digest(["text", &arguments.to_string()]) };
    let mut parts = Vec::new();
    flatten(value, &mut parts);
    digest(parts)
}

fn flatten(value: &Value, parts: &mut Vec<String>) {
    match value {
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by_key(|(name, _)| *name);
            parts.push(format!("{{{}", members.len()));
            for (name, member) in members {
                parts.push(name.clone());
                flatten(member, parts);
            }
        }
        Value::Array(items) => {
            parts.push(format!("[{}", items.len()));
            items.iter().for_each(|item| flatten(item, parts));
        }
        Value::String(text) => parts.push(format!("\"{text}")),
        Value::Number(number) => parts.push(spell(number)),
        Value::Bool(_) | Value::Null => parts.push(value.to_string()),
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
