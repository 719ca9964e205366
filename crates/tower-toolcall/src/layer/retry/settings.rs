use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::RetryLayer;
use crate::{
    ErrorKind,
    layer::settings::{SettingsError, at_least_one, duration, within_cap},
};

/// The settings of a [`RetryLayer`], as data. Every key has a default.
///
/// ```
/// # use tower_toolcall::layer::RetrySettings;
/// let settings: RetrySettings = serde_json::from_str(r#"{"attempts": 5, "backoff": "100ms"}"#)?;
/// let layer = settings.build()?;
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of retry settings")]
#[non_exhaustive]
pub struct RetrySettings {
    /// See [`RetryLayer::attempts`].
    pub attempts: u32,
    /// The first wait. See [`RetryLayer::backoff`].
    #[serde(with = "duration")]
    pub backoff: Duration,
    /// The longest wait.
    #[serde(with = "duration")]
    pub max_backoff: Duration,
    /// See [`RetryLayer::max_retry_after`].
    #[serde(with = "duration")]
    pub max_retry_after: Duration,
    /// See [`RetryLayer::budget`].
    pub budget: u32,
    /// The codes of the errors to retry, in place of the usual ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<Vec<ErrorKind>>,
}

impl Default for RetrySettings {
    fn default() -> Self {
        Self {
            attempts: 3,
            backoff: Duration::from_millis(500),
            max_backoff: Duration::from_secs(30),
            max_retry_after: Duration::from_secs(60),
            budget: 100,
            when: None,
        }
    }
}

impl RetrySettings {
    /// Builds the layer.
    ///
    /// # Errors
    ///
    /// If `attempts` is zero, or `backoff` is longer than `max_backoff`.
    pub fn build(&self) -> Result<RetryLayer, SettingsError> {
        at_least_one("attempts", self.attempts)?;
        within_cap("backoff", self.backoff, self.max_backoff)?;
        Ok(RetryLayer::with(self))
    }
}
