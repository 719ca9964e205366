//! What a call is known by. Records outlive a release, so these digests must not change.

use std::sync::Arc;

use crate::{Arguments, Call, CallKey, util::digest};

type KeyOf = dyn Fn(&Arguments) -> Option<String> + Send + Sync;

/// Where a layer gets its keys.
#[derive(Clone)]
pub(super) enum Source {
    Call,
    AllArguments,
    Arguments(Arc<KeyOf>),
}

/// The two kinds never meet, so a model cannot name a client's key through its arguments.
#[derive(PartialEq)]
pub(super) enum Key<'a> {
    Given(&'a str),
    FromArguments(String),
}

impl Source {
    pub(super) fn key<'a>(&self, call: &'a Call) -> Option<Key<'a>> {
        let from_arguments = match self {
            Self::Call => None,
            Self::AllArguments => Some(fingerprint(call.input())),
            // The canonical form leaves out a default, which the key may be made from.
            Self::Arguments(key_of) => key_of(&call.input().canonical()).or_else(|| key_of(call.input())),
        };
        from_arguments.map(Key::FromArguments).or_else(|| call.idempotency_key().map(Key::Given))
    }

    /// The key under which format version 1 kept the call's record. It took arguments as they were spelt.
    pub(super) fn former_key<'a>(&self, call: &'a Call) -> Option<Key<'a>> {
        let from_arguments = match self {
            Self::Call => None,
            Self::AllArguments => Some(former_fingerprint(call.input())),
            Self::Arguments(key_of) => key_of(call.input()),
        };
        let given = || call.former_idempotency_key().or(call.idempotency_key());
        from_arguments.map(Key::FromArguments).or_else(|| given().map(Key::Given))
    }
}

impl Key<'_> {
    pub(super) fn scoped(&self, function: &str, call: &Call) -> String {
        let (kind, key) = match self {
            Self::Given(key) => ("given", *key),
            Self::FromArguments(key) => ("arguments", key.as_str()),
        };
        digest([kind, key, function].into_iter().chain(call.caller().map(|caller| caller.as_str())))
    }
}

pub(super) fn fingerprint(arguments: &Arguments) -> String {
    CallKey::new("", arguments).fingerprint()
}

/// The fingerprint of format version 1, which took no account of the schema.
pub(super) fn former_fingerprint(arguments: &Arguments) -> String {
    fingerprint(&arguments.as_value().map_or_else(|| arguments.clone(), |value| value.clone().into()))
}
