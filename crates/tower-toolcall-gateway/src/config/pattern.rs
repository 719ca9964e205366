//! The globs of `match` and `allow`.

use std::{fmt, ops::Deref};

use globset::{Glob, GlobMatcher};
use serde::{
    Deserialize, Deserializer,
    de::{self, SeqAccess, Visitor, value::SeqAccessDeserializer},
};

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(GlobMatcher);

impl Pattern {
    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }

    pub fn picks(&self, name: &str) -> bool {
        self.0.is_match(name)
    }

    /// Whether it could pick a function of a source whose functions are not known.
    pub fn could_pick_in(&self, namespace: Option<&str>) -> bool {
        let Some(namespace) = namespace else { return true };
        let (prefix, text) = (format!("{namespace}-"), self.as_str());
        let fixed = text.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
        fixed.starts_with(&prefix) || (fixed != text && prefix.starts_with(fixed))
    }
}

impl TryFrom<String> for Pattern {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(Glob::new(&text)?.compile_matcher()))
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

/// One pattern, or a list of them.
#[derive(Clone, Default, PartialEq)]
pub struct Patterns(pub Vec<Pattern>);

impl Patterns {
    pub fn pick_any(&self, names: &[&str]) -> bool {
        self.iter().any(|pattern| names.iter().any(|name| pattern.picks(name)))
    }
}

impl Deref for Patterns {
    type Target = [Pattern];

    fn deref(&self) -> &[Pattern] {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Patterns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOrMany).map(Self)
    }
}

struct OneOrMany;

impl<'de> Visitor<'de> for OneOrMany {
    type Value = Vec<Pattern>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a pattern such as "shop-*", or a list of them"#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(vec![text.to_owned().try_into().map_err(E::custom)?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list))
    }
}
