//! Helpers that know nothing of calls.

mod clock;
mod digest;
mod log;
pub(crate) mod text;
mod timer;
pub(crate) mod versioned;

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

pub use self::digest::short_digest;
pub(crate) use self::{
    clock::Timestamp,
    digest::digest,
    log::Log,
    timer::{Limit, Timed, after},
};

/// 32 random hex digits.
pub(crate) fn random_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// A wiring mistake is a panic at start-up, at the line that made it.
#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// Ignores poisoning, so that a panic in one call does not fail every later one.
pub fn lock<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The items of an array, and none for any other value.
pub(crate) fn items_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
