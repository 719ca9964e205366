//! The parts that all layers' settings have in common: their error type, and the format of a duration.
//!
//! Each layer has settings that can be read from a file, and that build it or say what is wrong with them.
//!
//! ```
//! use serde_json::json;
//! use tower_toolcall::{Tools, layer::RetrySettings};
//!
//! let settings: RetrySettings = serde_json::from_value(json!({"attempts": 5, "backoff": "100ms"}))?;
//! let tools = Tools::new().layer(settings.build()?);
//!
//! let settings: RetrySettings = serde_json::from_value(json!({"attempts": 0}))?;
//! assert_eq!(settings.build().unwrap_err().to_string(), "`attempts` must be at least 1");
//! # Ok::<_, tower::BoxError>(())
//! ```

pub mod duration;

use std::{fmt, time::Duration};

use crate::util::text::quoted;

/// The error for a setting that has a value from which no layer can be built.
///
/// ```
/// use tower_toolcall::layer::SettingsError;
///
/// let error = SettingsError::new("workers", "must be at least 1").under("pool");
/// assert_eq!(error.to_string(), "`pool.workers` must be at least 1");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingsError {
    key: String,
    problem: String,
}

impl SettingsError {
    /// Makes an error whose message is `key` followed by `problem`, such as "must be at least 1".
    pub fn new(key: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { key: key.into(), problem: problem.into() }
    }

    /// Puts `key` in front of the error's own key, for settings that were read from a table of that name.
    #[must_use]
    pub fn under(self, key: &str) -> Self {
        Self { key: if self.key.is_empty() { key.into() } else { format!("{key}.{}", self.key) }, ..self }
    }

    /// Returns the setting at fault, as keys joined by dots. It is empty if the settings are a single value.
    pub fn key(&self) -> &str {
        &self.key
    }
}

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key() {
            "" => write!(f, "the value {}", self.problem),
            key => write!(f, "`{key}` {}", self.problem),
        }
    }
}

impl std::error::Error for SettingsError {}

pub(super) fn ensure(holds: bool, key: &str, problem: &str) -> Result<(), SettingsError> {
    if holds { Ok(()) } else { Err(SettingsError::new(key, problem)) }
}

pub(crate) fn at_least_one<N: PartialOrd + From<u8>>(key: &str, count: N) -> Result<N, SettingsError> {
    ensure(count >= N::from(1), key, "must be at least 1").map(|()| count)
}

pub(super) fn share(key: &str, share: f64) -> Result<f64, SettingsError> {
    let problem = format!("must be above 0 and at most 1: write 0.5 for 50%, not {share:?}");
    ensure(share > 0.0 && share <= 1.0, key, &problem).map(|()| share)
}

/// In a file, zero is often meant as "no limit", and it would do the opposite.
pub(crate) fn above_zero(key: &str, duration: Duration) -> Result<Duration, SettingsError> {
    ensure(!duration.is_zero(), key, "must be longer than zero").map(|()| duration)
}

/// The cap has a default, which would otherwise cut a longer first wait short without a word.
pub(super) fn within_cap(key: &str, first: Duration, cap: Duration) -> Result<(), SettingsError> {
    let problem = format!("is longer than `max_{key}`, which is {}: raise that too", humantime::format_duration(cap));
    ensure(first <= cap, key, &problem)
}

pub(super) fn json_pointer(key: &str, pointer: &str) -> Result<(), SettingsError> {
    let escapes_are_whole = pointer.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
    let problem = format!("must be a JSON Pointer, such as \"/order/id\", not {}", quoted(pointer));
    ensure(pointer.starts_with('/') && escapes_are_whole, key, &problem)
}
