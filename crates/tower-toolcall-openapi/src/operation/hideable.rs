//! The names that `hide` can match, so that one which matches nothing is found out.

use std::collections::BTreeMap;

/// Each name, and whether it is a header's, whose case does not count.
#[derive(Default)]
pub(crate) struct Hideable(BTreeMap<String, bool>);

impl Hideable {
    pub(super) fn add(&mut self, name: &str, is_header: bool) {
        *self.0.entry(name.to_owned()).or_default() |= is_header;
    }

    pub(crate) fn check(&self, hidden: &[String]) -> Result<(), String> {
        let is_known = |given: &String| {
            self.0.iter().any(|(name, is_header)| name == given || (*is_header && name.eq_ignore_ascii_case(given)))
        };
        let Some(unknown) = hidden.iter().find(|given| !is_known(given)) else { return Ok(()) };
        let scored = self.0.keys().map(|name| (strsim::jaro(&unknown.to_lowercase(), &name.to_lowercase()), name));
        let nearest = scored.filter(|(score, _)| *score > 0.7).max_by(|a, b| a.0.total_cmp(&b.0));
        let advice = nearest.map(|(_, name)| format!("; did you mean {name:?}?")).unwrap_or_default();
        Err(format!("names {unknown:?}, which is no parameter and no property at the top of a body{advice}"))
    }
}
