//! Reads and writes a [`Duration`] as text, such as `"500ms"`, `"1.5s"`, `"1h 30m"` or `"30 days"`.
//!
//! The layers' settings use it, and so can yours.
//!
//! ```
//! use std::time::Duration;
//!
//! #[derive(serde::Deserialize)]
//! struct Cache {
//!     #[serde(with = "tower_toolcall::layer::settings::duration")]
//!     keep: Duration,
//! }
//!
//! assert_eq!(serde_json::from_str::<Cache>(r#"{"keep": "1h 30m"}"#)?.keep, Duration::from_secs(5400));
//! # Ok::<_, serde_json::Error>(())
//! ```

use std::{fmt, time::Duration};

use serde::{
    Deserializer, Serializer,
    de::{self, Visitor},
};

use crate::util::text::quoted;

const NO_UNIT: &str = r#"add a unit, as in "500ms", "5s" or "10m""#;
const UNKNOWN_UNIT: &str = "the units are ns, us, ms, s, m, h, days, weeks, months and years";
const AMBIGUOUS_UNIT: &str = "write `m` for minutes, or `months`";
const OUT_OF_RANGE: &str = "it is too long, or too fine a fraction of its unit";
const NEGATIVE: &str = "it is negative";
const MALFORMED: &str = r#"write a number and a unit, as in "1.5s" or "1h 30m""#;

/// Writes `duration` as text that [`deserialize`] reads back exactly.
///
/// # Errors
///
/// Only if the serialiser fails.
pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_duration(*duration))
}

/// Reads a duration from text.
///
/// # Errors
///
/// If the text is malformed, negative or out of range, or its unit is unknown. A number other than 0 needs a unit, and
/// `M` is refused, as it could mean minutes or months.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    deserializer.deserialize_any(Text)
}

/// The same, for a key that may be left out.
pub(in crate::layer) mod optional {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    #[serde(transparent)]
    struct Given(#[serde(with = "super")] Duration);

    pub(in crate::layer) fn serialize<S: Serializer>(
        duration: &Option<Duration>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        duration.map(Given).serialize(serializer)
    }

    pub(in crate::layer) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Duration>, D::Error> {
        Ok(Option::deserialize(deserializer)?.map(|Given(duration)| duration))
    }
}

/// Takes numbers too, to say what they lack.
pub(in crate::layer) struct Text;

impl Visitor<'_> for Text {
    type Value = Duration;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a duration, such as "5s""#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Duration, E> {
        parse(text).map_err(|advice| E::custom(format_args!("{} is not a duration: {advice}", quoted(text))))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Duration, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Duration, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Duration, E> {
        self.visit_str(&number.to_string())
    }
}

/// Adds the terms up here, as humantime panics on a sum that carries just past the largest duration.
fn parse(text: &str) -> Result<Duration, &'static str> {
    let (mut rest, mut sum) = (text, Duration::ZERO);
    loop {
        let unit = rest.find(char::is_alphabetic).unwrap_or(rest.len());
        let next = rest[unit..].find(|c: char| c.is_ascii_digit()).map_or(rest.len(), |at| unit + at);
        sum = sum.checked_add(parse_term(rest[..next].trim().trim_end_matches(','))?).ok_or(OUT_OF_RANGE)?;
        rest = &rest[next..];
        if rest.is_empty() {
            return Ok(sum);
        }
    }
}

fn parse_term(term: &str) -> Result<Duration, &'static str> {
    // humantime would read "1 30m" as 130 minutes.
    if term.split_whitespace().filter(|word| word.starts_with(|c: char| c.is_ascii_digit() || c == '.')).count() > 1 {
        return Err(NO_UNIT);
    }
    match humantime::parse_duration(&term.to_ascii_lowercase()) {
        Ok(_) if term.ends_with('M') => Err(AMBIGUOUS_UNIT),
        Ok(duration) => Ok(duration),
        Err(humantime::DurationError::UnknownUnit { unit, .. }) if unit.is_empty() => Err(NO_UNIT),
        Err(humantime::DurationError::UnknownUnit { .. }) => Err(UNKNOWN_UNIT),
        Err(humantime::DurationError::NumberOverflow) => Err(OUT_OF_RANGE),
        Err(_) if term.starts_with('-') => Err(NEGATIVE),
        Err(_) => Err(MALFORMED),
    }
}
