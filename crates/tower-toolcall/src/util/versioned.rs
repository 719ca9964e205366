//! Stored data that says which version of its format it has.

use serde::{Deserializer, Serialize, de};
use serde_json::Value;

use crate::json::deep_value;

#[derive(Serialize)]
pub(crate) struct Versioned<T> {
    pub(crate) version: u64,
    #[serde(flatten)]
    pub(crate) fields: T,
}

/// The other fields, if the version is from 1 to `known`. That is checked first, so it is the error reported.
pub(crate) fn fields_of<'de, D: Deserializer<'de>>(deserializer: D, what: &str, known: u64) -> Result<Value, D::Error> {
    let mut fields = deep_value(deserializer)?;
    match fields.as_object_mut().and_then(|fields| fields.remove("version")) {
        Some(version) if version.as_u64().is_some_and(|version| (1..=known).contains(&version)) => Ok(fields),
        Some(version) => Err(de::Error::custom(format_args!(
            "this {what} has format version {version}, and this release of tower-toolcall reads up to version {known}"
        ))),
        None => Err(de::Error::custom(format_args!("this is no stored {what}: it has no `version`"))),
    }
}
