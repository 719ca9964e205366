use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CircuitBreakerLayer, KeyedCircuitBreaker};
use crate::{
    Call, ErrorKind,
    layer::settings::{self, SettingsError, above_zero, at_least_one, duration, json_pointer, within_cap},
    util::{digest, text::text_of},
};

/// A model writes the arguments, so a longer key is kept as its digest.
const MAX_KEY_BYTES: usize = 256;

/// The settings of a [`CircuitBreakerLayer`], as data. Every key has a default.
///
/// ```
/// # use tower_toolcall::layer::CircuitBreakerSettings;
/// let settings: CircuitBreakerSettings = serde_json::from_str(r#"{"consecutive": 5, "open_for": "10s"}"#)?;
/// let breaker = settings.build()?.shared();
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of breaker settings")]
#[non_exhaustive]
pub struct CircuitBreakerSettings {
    /// Opens after this many failures in a row, in place of [the usual rule](CircuitBreakerLayer::new).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consecutive: Option<u32>,
    /// Opens when a share of the recent calls failed, in place of the usual rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_rate: Option<FailureRate>,
    /// The first pause. See [`CircuitBreakerLayer::open_for`].
    #[serde(with = "duration")]
    pub open_for: Duration,
    /// The longest pause.
    #[serde(with = "duration")]
    pub max_open_for: Duration,
    /// The codes of the errors that count as failures, in place of the usual ones.
    ///
    /// An error also counts if its [cause](crate::Error::cause_kind) has such a code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<Vec<ErrorKind>>,
    /// See [`CircuitBreakerLayer::named`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl Default for CircuitBreakerSettings {
    fn default() -> Self {
        Self {
            consecutive: None,
            failure_rate: None,
            open_for: Duration::from_secs(5),
            max_open_for: Duration::from_secs(60),
            when: None,
            name: None,
        }
    }
}

impl CircuitBreakerSettings {
    /// Builds the layer.
    ///
    /// # Errors
    ///
    /// If there are two rules for opening, a share is not above 0 and at most 1, `consecutive` or a duration is zero,
    /// or `open_for` is longer than `max_open_for`.
    pub fn build(&self) -> Result<CircuitBreakerLayer, SettingsError> {
        above_zero("open_for", self.open_for)?;
        within_cap("open_for", self.open_for, self.max_open_for)?;
        let layer = CircuitBreakerLayer::with(self);
        match (self.consecutive, self.failure_rate) {
            (None, None) => Ok(layer),
            (Some(failures), None) => Ok(layer.consecutive(at_least_one("consecutive", failures)?)),
            (None, Some(FailureRate { share, min_calls, window })) => {
                let window = above_zero("failure_rate.window", window)?;
                Ok(layer.failure_rate(checked_share(share)?, min_calls, window))
            }
            (Some(_), Some(_)) => Err(SettingsError::new("failure_rate", "cannot be given with `consecutive`")),
        }
    }
}

/// The arguments of [`CircuitBreakerLayer::failure_rate`], as data.
///
/// ```
/// use std::time::Duration;
///
/// use tower_toolcall::layer::breaker::{CircuitBreakerSettings, FailureRate};
///
/// let mut settings = CircuitBreakerSettings::default();
/// settings.failure_rate = Some(FailureRate { share: 50.0, min_calls: 20, window: Duration::from_secs(60) });
/// assert_eq!(settings.build().unwrap_err().key(), "failure_rate.share"); // Half is 0.5.
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `share`, `min_calls` and `window`")]
pub struct FailureRate {
    /// The share of calls that must have failed: 0.5 for half.
    pub share: f64,
    /// With fewer calls than this in the window, the circuit stays closed.
    pub min_calls: u32,
    /// How long a call counts.
    #[serde(with = "duration")]
    pub window: Duration,
}

pub(super) fn checked_share(share: f64) -> Result<f64, SettingsError> {
    settings::share("failure_rate.share", share)
}

/// The settings of a [`KeyedCircuitBreaker`], as data. Only `by` is required.
///
/// ```
/// # use tower_toolcall::layer::KeyedBreakerSettings;
/// let text = r#"{"by": {"argument": "/host"}, "circuit": {"consecutive": 5}}"#;
/// let by_host = serde_json::from_str::<KeyedBreakerSettings>(text)?.build()?;
/// by_host.circuit(&Some("eu.example.com".into())).force_open();
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of settings for a keyed breaker")]
#[non_exhaustive]
pub struct KeyedBreakerSettings {
    /// What picks a call's circuit. Calls that lack it share the circuit of `None`.
    pub by: CircuitKey,
    /// How many circuits are kept. The default is 10,000. See [`CircuitBreakerLayer::keyed`].
    #[serde(default = "default_capacity")]
    pub capacity: usize,
    /// The settings of each circuit.
    #[serde(default)]
    pub circuit: CircuitBreakerSettings,
}

fn default_capacity() -> usize {
    10_000
}

/// What picks a call's circuit in [`KeyedBreakerSettings`].
///
/// ```
/// use tower_toolcall::layer::breaker::{CircuitKey, KeyedBreakerSettings};
///
/// let settings: KeyedBreakerSettings = serde_json::from_str(r#"{"by": "caller"}"#)?;
/// assert_eq!(settings, KeyedBreakerSettings::new(CircuitKey::Caller));
/// # Ok::<_, serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CircuitKey {
    /// The call's caller.
    Caller,
    /// The argument at this JSON Pointer. A string is the key as it is, and any other value is written as JSON. A key
    /// of over 256 bytes is replaced by its digest.
    Argument(String),
}

impl KeyedBreakerSettings {
    /// Makes settings that give each key a circuit with the default settings.
    pub fn new(by: CircuitKey) -> Self {
        Self { by, capacity: default_capacity(), circuit: CircuitBreakerSettings::default() }
    }

    /// Builds the layer.
    ///
    /// # Errors
    ///
    /// If `capacity` is zero, `by` has no valid pointer, or `circuit` [does not build](CircuitBreakerSettings::build).
    pub fn build(&self) -> Result<KeyedCircuitBreaker<Option<String>>, SettingsError> {
        let capacity = at_least_one("capacity", self.capacity)?;
        let circuit = self.circuit.build().map_err(|error| error.under("circuit"))?;
        Ok(match self.by.clone() {
            CircuitKey::Caller => circuit.keyed(capacity, |call: &Call| Some(call.caller()?.as_str().to_owned())),
            CircuitKey::Argument(pointer) => {
                json_pointer("by.argument", &pointer)?;
                circuit.keyed(capacity, move |call: &Call| {
                    let key = text_of(call.input().as_value()?.pointer(&pointer).filter(|value| !value.is_null())?);
                    Some(if key.len() > MAX_KEY_BYTES { digest([&*key]) } else { key.into_owned() })
                })
            }
        })
    }
}
