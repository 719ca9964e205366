use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Arguments, Definition};

/// Identifies a call by its meaning: two calls have the same key if their function could not tell them apart.
///
/// A key is the function's name and a digest of the [canonical](Arguments::canonical) arguments. It holds no arguments,
/// and is the same in every process. It is displayed and stored as `function:fingerprint`. Clones are cheap.
///
/// Make it from checked arguments, such as a layer gets, since only they know their schema's defaults.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Arguments, CallKey, Definition, Error, Tool};
///
/// let schema = json!({"properties": {"amount": {"type": "number"}, "currency": {"default": "EUR"}}});
/// let pay = Tool::from_fn(Definition::new("pay", "Pays.", schema), |_, _| async { Ok(()) });
/// let key = |text| Ok::<_, Error>(CallKey::new("pay", &pay.check(Arguments::from_text(text))?));
///
/// assert_eq!(key(r#"{"amount": 5}"#)?, key(r#"{"currency": "EUR", "amount": 5.0}"#)?);
/// assert_ne!(key(r#"{"amount": 5}"#)?, key(r#"{"currency": "USD", "amount": 5}"#)?);
/// # Ok::<_, Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallKey(Arc<str>);

const FINGERPRINT_DIGITS: usize = 32;

impl CallKey {
    /// The key of a call to `function`.
    ///
    /// JSON that was not checked is compared by its value alone, and unparsed text by its text.
    pub fn new(function: &str, arguments: &Arguments) -> Self {
        Self([function, ":", &arguments.fingerprint()].concat().into())
    }

    /// A digest of what a call to `function` means: its name, description, parameters and effect.
    ///
    /// Keep it beside an approval, to notice that the function has changed since. The order of a schema's keys does
    /// not affect it.
    ///
    /// ```
    /// # use tower_toolcall::{CallKey, Definition, serde_json::json};
    /// let key = |description| CallKey::of_definition(&Definition::new("pay", description, json!({})));
    /// assert_ne!(key("Pays in cents."), key("Pays in euros."));
    /// ```
    pub fn of_definition(function: &Definition) -> Self {
        let meaning = serde_json::json!([function.description(), function.parameters(), function.effect()]);
        Self::new(function.name(), &meaning.into())
    }

    /// The name of the function.
    pub fn function(&self) -> &str {
        &self.0[..self.0.len() - FINGERPRINT_DIGITS - 1]
    }

    /// The digest of the arguments alone, as 32 hex digits.
    pub fn fingerprint(&self) -> String {
        self.0[self.0.len() - FINGERPRINT_DIGITS..].to_owned()
    }
}

impl fmt::Display for CallKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for CallKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for CallKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let is_fingerprint = |digits: &str| {
            digits.len() == FINGERPRINT_DIGITS && digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
        };
        match text.rsplit_once(':') {
            Some((_, digits)) if is_fingerprint(digits) => Ok(Self(text.into())),
            _ => Err(de::Error::invalid_value(de::Unexpected::Str(&text), &"a function's name, `:` and 32 hex digits")),
        }
    }
}
