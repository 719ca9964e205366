use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    DAY, IdempotencyLayer,
    key::{Source, fingerprint},
    store::storable,
};
use crate::{
    Arguments,
    layer::settings::{SettingsError, above_zero, duration, ensure, json_pointer},
};

pub(super) const SHORTEST_LEASE: Duration = Duration::from_millis(100);

/// The settings of an [`IdempotencyLayer`], as data. Every key has a default.
///
/// ```
/// # use tower_toolcall::layer::IdempotencySettings;
/// let settings: IdempotencySettings = serde_json::from_str(r#"{"key": {"argument": "/order"}, "keep": "7 days"}"#)?;
/// let layer = settings.build()?;
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of idempotency settings")]
#[non_exhaustive]
pub struct IdempotencySettings {
    /// Where a call's key comes from.
    pub key: KeySource,
    /// See [`IdempotencyLayer::allow_anonymous`].
    pub allow_anonymous: bool,
    /// See [`IdempotencyLayer::keep`].
    #[serde(with = "duration")]
    pub keep: Duration,
    /// See [`IdempotencyLayer::keep_unknown`].
    #[serde(with = "duration")]
    pub keep_unknown: Duration,
    /// See [`IdempotencyLayer::wait`].
    #[serde(with = "duration")]
    pub wait: Duration,
    /// See [`IdempotencyLayer::lease`].
    #[serde(with = "duration")]
    pub lease: Duration,
    /// See [`IdempotencyLayer::store_timeout`].
    #[serde(with = "duration")]
    pub store_timeout: Duration,
}

/// Where a call's idempotency key comes from.
///
/// ```
/// use tower_toolcall::layer::{IdempotencySettings, idempotency::KeySource};
///
/// let mut settings = IdempotencySettings::default();
/// settings.key = KeySource::Argument("/order".into());
/// let layer = settings.build()?;
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KeySource {
    /// The call's [own key](crate::Call::with_idempotency_key). This is the default.
    #[default]
    Call,
    /// All of its arguments. See [`IdempotencyLayer::keyed_by_arguments`].
    AllArguments,
    /// The argument at this JSON Pointer. Where that is missing or `null`, the call's own key counts.
    ///
    /// A write whose function has no such argument in its schema is refused as `MISCONFIGURED`.
    Argument(String),
}

impl Default for IdempotencySettings {
    fn default() -> Self {
        Self {
            key: KeySource::default(),
            allow_anonymous: false,
            keep: DAY,
            keep_unknown: 30 * DAY,
            wait: Duration::from_secs(10),
            lease: Duration::from_secs(15),
            store_timeout: Duration::from_secs(2),
        }
    }
}

impl IdempotencySettings {
    /// Builds the layer, with a new [`MemoryStore`](super::MemoryStore).
    ///
    /// That store knows of no earlier write. When settings are read again, use [`apply_to`](Self::apply_to).
    ///
    /// # Errors
    ///
    /// If a duration other than `wait` is zero, `lease` is under 100 ms, or `key` has no valid pointer.
    pub fn build(&self) -> Result<IdempotencyLayer, SettingsError> {
        self.apply_to(&IdempotencyLayer::new())
    }

    /// Builds a layer with these settings, and with the store and the reconcile hook of `layer`.
    ///
    /// Its [`key_from`](IdempotencyLayer::key_from) stays too, unless `key` says to take the key from the arguments.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build).
    pub fn apply_to(&self, layer: &IdempotencyLayer) -> Result<IdempotencyLayer, SettingsError> {
        ensure(self.lease >= SHORTEST_LEASE, "lease", &format!("must be at least {SHORTEST_LEASE:?}"))?;
        let source = match (&self.key, &layer.source) {
            (KeySource::Call, closure @ Source::Arguments(_)) => closure.clone(),
            (key, _) => key.source()?,
        };
        Ok(IdempotencyLayer {
            source,
            allows_anonymous: self.allow_anonymous,
            keep: storable(above_zero("keep", self.keep)?),
            keep_unknown: storable(above_zero("keep_unknown", self.keep_unknown)?),
            wait: self.wait,
            lease: storable(self.lease),
            store_timeout: above_zero("store_timeout", self.store_timeout)?,
            ..layer.clone()
        })
    }
}

impl KeySource {
    fn source(&self) -> Result<Source, SettingsError> {
        Ok(match self.clone() {
            Self::Call => Source::Call,
            Self::AllArguments => Source::AllArguments,
            Self::Argument(pointer) => {
                json_pointer("key.argument", &pointer)?;
                Source::Argument(
                    pointer.clone(),
                    Arc::new(move |arguments: &Arguments| {
                        let value = arguments.as_value()?.pointer(&pointer).filter(|value| !value.is_null())?;
                        // The fingerprint is the same for any order of keys and any spelling of a number.
                        Some(fingerprint(&json!({"key": value}).into()))
                    }),
                )
            }
        })
    }
}
