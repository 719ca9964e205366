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
    /// The one argument at a JSON Pointer.
    Argument(String, Arc<KeyOf>),
}

/// The two kinds never meet, so a model cannot name a client's key through its arguments.
#[derive(PartialEq)]
pub(super) enum Key<'a> {
    Given(&'a str),
    FromArguments(String),
}

impl Source {
    /// Calls that may be the same get one key. If they are not surely so, their fingerprints differ, and one is a conflict.
    pub(super) fn key<'a>(&self, call: &'a Call) -> Option<Key<'a>> {
        let from_arguments = match self {
            Self::Call => None,
            Self::AllArguments => {
                let arguments = call.checked_input();
                Some(fingerprint(&arguments.outline().unwrap_or(arguments)))
            }
            Self::Arguments(key_of) | Self::Argument(_, key_of) => {
                let arguments = call.checked_input();
                // A closure that needs such a property has no key for a call without it, so the two cannot meet.
                let of_outline = arguments.outline().and_then(|outline| ask(&**key_of, &outline)?);
                of_outline.or_else(|| key_of(&arguments.with_defaults()))
            }
        };
        from_arguments.map(Key::FromArguments).or_else(|| call.idempotency_key().map(Key::Given))
    }

    /// Fails if the key is an argument that the call's function cannot have, as a typo would leave its writes without one.
    pub(super) fn ensure_fits(&self, call: &Call) -> Result<(), String> {
        let Self::Argument(pointer, _) = self else { return Ok(()) };
        call.why_no_argument(pointer)
            .map_or(Ok(()), |why| Err(format!("the key is the argument {pointer:?}, but {why}")))
    }

    /// The keys under which format version 1 may have kept the call's record. It took arguments as they were spelt, so
    /// these are the keys of this spelling and of the plainest.
    pub(super) fn former_keys<'a>(&self, call: &'a Call) -> Vec<Key<'a>> {
        let from_arguments = match self {
            Self::Call => vec![None],
            Self::AllArguments => vec![Some(former_fingerprint(call.input()))],
            Self::Arguments(key_of) | Self::Argument(_, key_of) => {
                // Where the closure panicked, no record was made.
                let plainest = call.checked_input().canonical();
                iter::once(call.input())
                    .chain(Some(&plainest).filter(|it| *it != call.input()))
                    .filter_map(|arguments| ask(&**key_of, arguments))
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

/// A closure may count on a property that is not there. Gives `None` if it panics.
fn ask(key_of: &KeyOf, arguments: &Arguments) -> Option<Option<String>> {
    catch_unwind(AssertUnwindSafe(|| key_of(arguments))).ok()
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
