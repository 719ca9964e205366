use serde::{Deserialize, Serialize};

use super::{AdaptiveLimitLayer, machine::Bounds};
use crate::layer::settings::{SettingsError, at_least_one, ensure};

/// The settings of an [`AdaptiveLimitLayer`], as data. Every key has a default.
///
/// ```
/// # use tower_toolcall::layer::AdaptiveLimitSettings;
/// let settings: AdaptiveLimitSettings = serde_json::from_str(r#"{"initial": 50, "max": 200}"#)?;
/// let layer = settings.build()?;
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of settings for an adaptive limit")]
#[non_exhaustive]
pub struct AdaptiveLimitSettings {
    /// See [`AdaptiveLimitLayer::initial`]. By default it is 20, or the nearest that `min` and `max` allow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initial: Option<usize>,
    /// The lowest limit.
    pub min: usize,
    /// The highest limit.
    pub max: usize,
}

impl Default for AdaptiveLimitSettings {
    fn default() -> Self {
        let Bounds { min, max, .. } = Bounds::default();
        Self { initial: None, min, max }
    }
}

impl AdaptiveLimitSettings {
    /// Builds the layer.
    ///
    /// # Errors
    ///
    /// If a number is zero, or they are not in the order `min`, `initial`, `max`.
    pub fn build(&self) -> Result<AdaptiveLimitLayer, SettingsError> {
        let (min, max) = (at_least_one("min", self.min)?, at_least_one("max", self.max)?);
        ensure(min <= max, "min", &format!("is above `max`, which is {max}: raise that too"))?;
        let is_within = self.initial.is_none_or(|initial| (min..=max).contains(&initial));
        ensure(is_within, "initial", &format!("must be between `min` and `max`, which are {min} and {max}"))?;
        Ok(AdaptiveLimitLayer {
            bounds: Bounds { initial: self.initial.unwrap_or(Bounds::default().initial), min, max },
        })
    }
}
