//! What a call is known by. Records outlive a release, so these digests must not change.

use std::{
    iter,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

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
            Self::AllArguments => Some(fingerprint(&call.checked_input())),
            Self::Arguments(key_of) => key_of(&call.checked_input().with_defaults()),
        };
        from_arguments.map(Key::FromArguments).or_else(|| call.idempotency_key().map(Key::Given))
    }

    /// The keys under which format version 1 may have kept the call's record. It took arguments as they were spelt, so
    /// these are the keys of this spelling and of the plainest.
    pub(super) fn former_keys<'a>(&self, call: &'a Call) -> Vec<Key<'a>> {
        let from_arguments = match self {
            Self::Call => vec![None],
            Self::AllArguments => vec![Some(former_fingerprint(call.input()))],
            Self::Arguments(key_of) => {
                // A closure may count on a default. Where it panicked for want of one, no record was made.
                let ask = |arguments: &Arguments| catch_unwind(AssertUnwindSafe(|| key_of(arguments))).ok();
                let plainest = call.checked_input().canonical();
                iter::once(call.input())
                    .chain(Some(&plainest).filter(|it| *it != call.input()))
                    .filter_map(ask)
                    .collect()
            }
        };
        let given = call.former_idempotency_key().or(call.idempotency_key());
        let keys = from_arguments.into_iter().filter_map(|key| key.map(Key::FromArguments).or(given.map(Key::Given)));
        let mut keys = Vec::from_iter(keys);
        keys.dedup();
        keys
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
