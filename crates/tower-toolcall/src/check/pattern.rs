//! The `pattern` keyword, for schemas with a pattern that the linear engine cannot run.
//!
//! A look-around may scan the whole string from each position, which no limit on backtracking
//! counts. So such a pattern is only tried on short strings.

use jsonschema::{Keyword, PatternOptions, ValidationError, Validator, error::ValidationErrorKind};
use serde_json::{Value, json};

use super::explain::broken_keyword;
use crate::util::text::shown;

pub(super) const GAVE_UP: &str = "takes too long to match against its pattern";
const MAX_BACKTRACKS: usize = 100_000;
const MAX_CHARACTERS: usize = 1024;

struct Pattern {
    validator: Validator,
    max_characters: usize,
}

pub(super) fn compile(pattern: &Value) -> Result<Box<dyn for<'i> Keyword<'i>>, ValidationError<'static>> {
    let linear = |pattern: &Value| {
        jsonschema::options().with_pattern_options(PatternOptions::regex()).build(&json!({"pattern": pattern}))
    };
    if let Ok(validator) = linear(pattern) {
        return Ok(Box::new(Pattern { validator, max_characters: usize::MAX }));
    }
    let backtracking = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS);
    let validator = jsonschema::options().with_pattern_options(backtracking).build(&json!({"pattern": pattern}))?;
    let scans_once =
        pattern.as_str().and_then(without_leading_look_ahead).is_some_and(|rest| linear(&rest.into()).is_ok());
    Ok(Box::new(Pattern { validator, max_characters: if scans_once { usize::MAX } else { MAX_CHARACTERS } }))
}

/// `^(?=a)(?!b)c` as `^(?:a)(?:b)c`. A look-ahead at the anchor runs once, and is by far the most common.
fn without_leading_look_ahead(pattern: &str) -> Option<String> {
    let mut plain = pattern.strip_prefix('^').map(|_| pattern.to_owned())?;
    let (mut depth, mut in_class, mut is_escaped, mut is_leading) = (0usize, false, false, true);
    for (at, c) in pattern.char_indices().skip(1) {
        if depth == 0 && is_leading {
            is_leading = pattern[at..].starts_with("(?=") || pattern[at..].starts_with("(?!");
            if is_leading {
                plain.replace_range(at..at + 3, "(?:");
            }
        }
        match c {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            '[' | ']' => in_class = c == '[',
            '(' if !in_class => depth += 1,
            ')' if !in_class => depth = depth.checked_sub(1)?,
            // The other branch is not anchored.
            '|' if !in_class && depth == 0 => return None,
            _ => {}
        }
    }
    Some(plain)
}

impl Pattern {
    fn is_too_long(&self, value: &Value) -> bool {
        value
            .as_str()
            .is_some_and(|text| text.len() > self.max_characters && text.chars().nth(self.max_characters).is_some())
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_too_long(value) {
            let message = format!(
                "{} is too long to match against its pattern; give at most {MAX_CHARACTERS} characters",
                shown(value)
            );
            return Err(ValidationError::custom(message));
        }
        self.validator.validate(value).map_err(|error| ValidationError::custom(broken_keyword(&error, &shown(value))))
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        !self.is_too_long(value) && self.validator.is_valid(value)
    }
}

/// Whether a pattern used up its backtracks on the value.
pub(super) fn gave_up(error: &ValidationError<'_>) -> bool {
    matches!(error.kind(), ValidationErrorKind::Custom { message, .. } if message.ends_with(GAVE_UP))
}
