use serde::{Deserialize, Serialize};

use super::CoalesceLayer;
use crate::layer::settings::SettingsError;

/// The settings of a [`CoalesceLayer`], as data. Its one key has a default.
///
/// ```
/// # use tower_toolcall::{Tools, layer::CoalesceSettings};
/// let settings: CoalesceSettings = serde_json::from_str(r#"{"per_caller": false}"#)?;
/// let tools = Tools::new().layer(settings.build()?);
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of coalescing settings")]
#[non_exhaustive]
pub struct CoalesceSettings {
    /// Whether a read joins only its own caller's, as it does by default. See [`CoalesceLayer::per_caller`].
    pub per_caller: bool,
}

impl Default for CoalesceSettings {
    fn default() -> Self {
        Self { per_caller: true }
    }
}

impl CoalesceSettings {
    /// Builds the layer.
    ///
    /// # Errors
    ///
    /// None with the present keys. It is built like the other layers, so that a key can be added.
    pub fn build<U>(&self) -> Result<CoalesceLayer<U>, SettingsError> {
        Ok(if self.per_caller { CoalesceLayer::per_caller() } else { CoalesceLayer::across_callers() })
    }
}
