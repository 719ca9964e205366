//! `[callers.NAME]`: who may call what.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de::Error};
use subtle::ConstantTimeEq;
use tower_toolcall::layer::SettingsError;

use super::Patterns;
use crate::secrets;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `token`")]
pub struct CallerSettings {
    pub token: Token,
    /// `None` allows every function.
    pub allow: Option<Patterns>,
}

impl CallerSettings {
    pub fn may_call(&self, names: &[&str]) -> bool {
        self.allow.as_ref().is_none_or(|allowed| allowed.pick_any(names))
    }
}

/// A bearer token. It is a secret from the moment that it is read.
pub struct Token(String);

impl Token {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Takes as long wherever the first difference is.
    pub fn is(&self, given: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(given).into()
    }

    fn check(&self) -> Result<(), SettingsError> {
        if self.0.is_empty() {
            Err(SettingsError::new("", "is empty"))
        } else if self.0.contains(char::is_control) {
            Err(SettingsError::new("", "has a line break or another control character"))
        } else {
            Ok(())
        }
    }
}

impl<'de> Deserialize<'de> for Token {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let token =
            String::deserialize(deserializer).map_err(|_| D::Error::custom("a token is a string, in quotes."))?;
        secrets::add(&token);
        // A value that came from a file often ends in a line break.
        Ok(Self(token.trim().to_owned()))
    }
}

/// No two may share a token. With the console's, a caller could approve its own calls.
pub(super) fn check(callers: &BTreeMap<String, CallerSettings>, console: Option<&Token>) -> Result<(), SettingsError> {
    let of_callers = callers.iter().map(|(name, caller)| (format!("callers.{name}.token"), &caller.token));
    let mut keys = BTreeMap::new();
    for (key, token) in of_callers.chain(console.map(|token| ("console_token".to_owned(), token))) {
        token.check().map_err(|error| error.under(&key))?;
        if let Some(other) = keys.insert(token.as_str(), key.clone()) {
            return Err(SettingsError::new(key, format!("must differ from `{other}`")));
        }
    }
    Ok(())
}
