//! The names that every provider takes for a function.

use super::DefinitionError;
use crate::util::short_digest;

/// Whether every provider takes `c` in a function's name.
pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// The longest name that every provider takes.
pub const MAX_NAME_LEN: usize = 64;

/// `name` with `_` for each character that a provider may refuse.
pub fn with_name_chars(name: &str) -> String {
    name.replace(|c| !is_name_char(c), "_")
}

/// Appends `_` and the first `digits` of the digest of `source`, and cuts `legal` so that the name fits.
pub fn name_with_digest(legal: &str, source: &str, digits: usize) -> String {
    format!("{}_{}", &legal[..legal.len().min(MAX_NAME_LEN - digits - 1)], short_digest(source, digits))
}

pub(crate) fn check_name(name: &str) -> Result<(), DefinitionError> {
    if (1..=MAX_NAME_LEN).contains(&name.len()) && name.chars().all(is_name_char) {
        Ok(())
    } else {
        Err(DefinitionError::IllegalName(name.to_owned()))
    }
}
