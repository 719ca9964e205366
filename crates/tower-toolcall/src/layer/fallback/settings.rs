use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::Value;

use super::FallbackLayer;
use crate::{
    ErrorKind,
    layer::{Predicate, settings::SettingsError},
};

/// The settings of a [`FallbackLayer`] that answers with a fixed value, as data. `value` is required.
///
/// ```
/// # use tower_toolcall::{Tools, layer::FallbackSettings};
/// let settings: FallbackSettings = serde_json::from_str(r#"{"value": {"sky": "unknown"}}"#)?;
/// let tools = Tools::new().layer(settings.build()?);
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `value`")]
#[non_exhaustive]
pub struct FallbackSettings {
    /// The answer.
    #[serde(deserialize_with = "faithful_json")]
    pub value: Value,
    /// The codes of the errors to fall back from, in place of the usual ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<Vec<ErrorKind>>,
}

impl FallbackSettings {
    /// The settings of [`FallbackLayer::json`].
    pub fn new(value: impl Into<Value>) -> Self {
        Self { value: value.into(), when: None }
    }

    /// Builds the layer.
    ///
    /// # Errors
    ///
    /// If `value` is nested more deeply than a result may be.
    pub fn build<T>(&self) -> Result<FallbackLayer<T>, SettingsError> {
        let layer = FallbackLayer::value(checked_json(&self.value)?);
        Ok(FallbackLayer { applies: Predicate::of_kinds(self.when.as_deref()).unwrap_or(layer.applies), ..layer })
    }
}

pub(super) fn checked_json(value: &impl Serialize) -> Result<Value, SettingsError> {
    crate::json::to_value(value).map_err(|fault| SettingsError::new("value", format!("must be JSON: {fault}")))
}

/// Read straight into a `Value`, TOML's `nan` would become `null`, and its dates would become objects.
fn faithful_json<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    checked_json(&Written::deserialize(deserializer)?).map_err(D::Error::custom)
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a value that JSON can hold")]
enum Written {
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text(String),
    List(Vec<Written>),
    Date(TomlDate),
    Table(BTreeMap<String, Written>),
}

/// The form in which the `toml` crate hands a date to serde. It is written as its text.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, into = "String")]
struct TomlDate {
    #[serde(rename = "$__toml_private_datetime")]
    text: String,
}

impl From<TomlDate> for String {
    fn from(date: TomlDate) -> Self {
        date.text
    }
}
