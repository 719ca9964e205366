//! `${NAME}` in a value.

use std::env::{self, VarError};

use super::spelling::did_you_mean;

/// Fills in `${NAME}` and `${NAME:-default}`, and tells `found` of each variable's name and value. `$${` stands for `${`.
pub fn expand(text: &str, mut found: impl FnMut(&str, &str)) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            rest = after;
            continue;
        }
        let malformed = "a variable is written `${NAME}` or `${NAME:-default}`. For a plain `${`, write `$${`.";
        let (inside, after) = after.split_once('}').ok_or(malformed)?;
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(malformed.to_owned());
        }
        let value = match (env::var(name), default) {
            (Ok(value), Some(default)) if value.is_empty() => default.to_owned(),
            (Ok(value), _) => {
                found(name, &value);
                value
            }
            (Err(VarError::NotPresent), Some(default)) => default.to_owned(),
            (Err(VarError::NotPresent), None) => {
                let set = Vec::from_iter(env::vars_os().filter_map(|(name, _)| name.into_string().ok()));
                return Err(format!(
                    "the variable `{name}` is not set.{}",
                    did_you_mean(name, set.iter().map(|n| &**n))
                ));
            }
            (Err(VarError::NotUnicode(_)), _) => return Err(format!("the variable `{name}` is not UTF-8.")),
        };
        expanded.extend([before, &value]);
        rest = after;
    }
    Ok(expanded + rest)
}
