use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{HedgeLayer, policy::Wait};
use crate::layer::settings::{SettingsError, above_zero, duration, share};

/// The settings of a [`HedgeLayer`], as data. Every key has a default.
///
/// ```
/// # use tower_toolcall::layer::HedgeSettings;
/// let settings: HedgeSettings = serde_json::from_str(r#"{"after": "200ms", "budget": 0.05}"#)?;
/// let layer = settings.build()?;
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of hedge settings")]
#[non_exhaustive]
pub struct HedgeSettings {
    /// A fixed wait. See [`HedgeLayer::after`].
    #[serde(with = "duration::optional", skip_serializing_if = "Option::is_none")]
    pub after: Option<Duration>,
    /// See [`HedgeLayer::at_percentile`]. With neither this nor `after`, it is 0.95.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percentile: Option<f64>,
    /// See [`HedgeLayer::budget`].
    pub budget: f64,
}

impl Default for HedgeSettings {
    fn default() -> Self {
        Self { after: None, percentile: None, budget: 0.1 }
    }
}

impl HedgeSettings {
    /// Builds the layer.
    ///
    /// # Errors
    ///
    /// If `after` is zero or is given with `percentile`, or a share is not above 0 and at most 1.
    pub fn build(&self) -> Result<HedgeLayer, SettingsError> {
        let wait = match (self.after, self.percentile) {
            (Some(after), None) => Wait::Fixed(above_zero("after", after)?),
            (None, percentile) => Wait::Percentile(share("percentile", percentile.unwrap_or(0.95))?),
            (Some(_), Some(_)) => return Err(SettingsError::new("percentile", "cannot be given with `after`")),
        };
        Ok(HedgeLayer { wait, budget: share("budget", self.budget)? })
    }
}
