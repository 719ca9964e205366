use std::{fmt, time::Duration};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, MapAccess, Visitor, value::MapAccessDeserializer},
};

use super::StaleLayer;
use crate::{
    ErrorKind,
    layer::settings::{
        SettingsError, above_zero, at_least_one,
        duration::{self, Text},
    },
};

/// The settings of a [`StaleLayer`], as data: a table, or just the duration that is its `max_age`.
///
/// ```
/// # use tower_toolcall::{Tools, layer::StaleSettings};
/// let settings: StaleSettings = serde_json::from_str(r#""10m""#)?;
/// assert_eq!(settings, serde_json::from_str(r#"{"max_age": "10m", "per_caller": true}"#)?);
/// let tools = Tools::new().layer(settings.build()?);
/// # Ok::<_, tower::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StaleSettings {
    /// The age of the oldest answer that is given.
    #[serde(with = "duration")]
    pub max_age: Duration,
    /// Whether each caller's answers are kept apart, as they are by default. See [`StaleLayer::per_caller`].
    pub per_caller: bool,
    /// See [`StaleLayer::capacity`].
    pub capacity: usize,
    /// See [`StaleLayer::max_bytes`].
    pub max_bytes: usize,
    /// The codes of the errors after which a stale answer is given, in place of the usual ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<Vec<ErrorKind>>,
}

impl StaleSettings {
    /// The settings of [`StaleLayer::per_caller`].
    pub fn new(max_age: Duration) -> Self {
        Table { max_age, per_caller: None, capacity: None, max_bytes: None, when: None }.into()
    }

    /// Builds the layer.
    ///
    /// # Errors
    ///
    /// If a number or `max_age` is zero.
    pub fn build<T, U>(&self) -> Result<StaleLayer<T, U>, SettingsError> {
        above_zero("max_age", self.max_age)?;
        at_least_one("capacity", self.capacity)?;
        at_least_one("max_bytes", self.max_bytes)?;
        Ok(StaleLayer::with(self))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    #[serde(with = "duration")]
    max_age: Duration,
    per_caller: Option<bool>,
    capacity: Option<usize>,
    max_bytes: Option<usize>,
    when: Option<Vec<ErrorKind>>,
}

impl From<Table> for StaleSettings {
    fn from(table: Table) -> Self {
        Self {
            max_age: table.max_age,
            per_caller: table.per_caller.unwrap_or(true),
            capacity: table.capacity.unwrap_or(1024),
            max_bytes: table.max_bytes.unwrap_or(64 << 20),
            when: table.when,
        }
    }
}

impl<'de> Deserialize<'de> for StaleSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AgeOrTable)
    }
}

/// An untagged enum would lose the key and the line of an error.
struct AgeOrTable;

impl<'de> Visitor<'de> for AgeOrTable {
    type Value = StaleSettings;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a duration, such as "10m", or a table with `max_age`"#)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<StaleSettings, A::Error> {
        Table::deserialize(MapAccessDeserializer::new(map)).map(Into::into)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<StaleSettings, E> {
        Text.visit_str(text).map(StaleSettings::new)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<StaleSettings, E> {
        Text.visit_u64(number).map(StaleSettings::new)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<StaleSettings, E> {
        Text.visit_i64(number).map(StaleSettings::new)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<StaleSettings, E> {
        Text.visit_f64(number).map(StaleSettings::new)
    }
}
