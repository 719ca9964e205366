use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Rate, RateLimitLayer};
use crate::layer::settings::{SettingsError, above_zero, at_least_one, duration, ensure};

/// The settings of a [`RateLimitLayer`], as data. `calls` and `period` are required.
///
/// ```
/// # use tower_toolcall::layer::RateLimitSettings;
/// let settings: RateLimitSettings = serde_json::from_str(r#"{"calls": 60, "period": "1m", "per_caller": true}"#)?;
/// let layer = settings.build()?;
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `calls` and `period`")]
#[non_exhaustive]
pub struct RateLimitSettings {
    /// How many calls are earned in each period.
    pub calls: u32,
    /// The time over which they are earned.
    #[serde(with = "duration")]
    pub period: Duration,
    /// Whether each caller has a limit. By default all callers count together.
    #[serde(default)]
    pub per_caller: bool,
    /// How many calls are admitted at once. By default it is `calls`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub burst: Option<u32>,
    /// See [`RateLimitLayer::capacity`].
    #[serde(default = "default_capacity")]
    pub capacity: usize,
}

fn default_capacity() -> usize {
    100_000
}

impl RateLimitSettings {
    /// The settings of [`RateLimitLayer::new`].
    pub fn new(calls: u32, period: Duration) -> Self {
        Self { calls, period, per_caller: false, burst: None, capacity: default_capacity() }
    }

    /// Builds the layer, which can then be given a [store](RateLimitLayer::store).
    ///
    /// # Errors
    ///
    /// If a number or the period is zero.
    pub fn build(&self) -> Result<RateLimitLayer, SettingsError> {
        ensure(self.calls > 0, "calls", ONE_CALL)?;
        let interval = above_zero("period", self.period)?.min(Rate::HORIZON) / self.calls;
        Ok(RateLimitLayer {
            rate: Rate::new(interval, checked_burst(self.burst.unwrap_or(self.calls))?),
            per_caller: self.per_caller,
            capacity: at_least_one("capacity", self.capacity)?,
            store: None,
        })
    }
}

const ONE_CALL: &str = "must be at least one call";

pub(super) fn checked_burst(calls: u32) -> Result<u32, SettingsError> {
    ensure(calls > 0, "burst", ONE_CALL).map(|()| calls)
}
