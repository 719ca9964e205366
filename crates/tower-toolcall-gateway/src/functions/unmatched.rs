//! The patterns that pick nothing. A typo in one must not switch off an approval.

use super::States;
use crate::config::{Config, Pattern, SourceSettings, did_you_mean, on};

/// A `match` or `allow` that picks no function of any source that is up.
pub struct Unmatched<'a> {
    pattern: &'a Pattern,
    /// Where it is in the file.
    path: String,
    pub is_for_approval: bool,
}

impl<'a> Unmatched<'a> {
    pub fn all(config: &'a Config, states: &States) -> Vec<Self> {
        let of_policies = config.policies.iter().enumerate().flat_map(|(index, policy)| {
            let is_for_approval = on(&policy.approval).is_some();
            policy.patterns.iter().map(move |pattern| Self {
                pattern,
                path: format!("policy.{index}.match"),
                is_for_approval,
            })
        });
        let of_callers = config.callers.iter().flat_map(|(name, caller)| {
            let patterns = caller.allow.iter().flat_map(|patterns| patterns.iter());
            patterns.map(move |pattern| Self { pattern, path: format!("callers.{name}.allow"), is_for_approval: false })
        });
        of_policies.chain(of_callers).filter(|found| !names(states).any(|name| found.pattern.picks(name))).collect()
    }

    pub fn could_be_for(&self, source: &SourceSettings) -> bool {
        self.pattern.could_pick_in(source.namespace.as_deref())
    }

    /// Whether a source that is not up may yet have a function for it.
    pub fn awaits_a_source(&self, config: &Config, states: &States) -> bool {
        let is_up = |name| states.get(name).is_some_and(|state| state.offer().is_some());
        config.sources.iter().any(|(name, source)| !is_up(name) && self.could_be_for(source))
    }

    pub fn explain(&self, config: &Config, states: &States) -> String {
        let pattern = self.pattern.as_str();
        let advice = if self.awaits_a_source(config, states) {
            " A source that it could be meant for is down.".to_owned()
        } else {
            did_you_mean(pattern, names(states))
        };
        config.at(&self.path, format_args!("`{pattern}` picks no function.{advice}"))
    }
}

fn names(states: &States) -> impl Iterator<Item = &str> {
    states
        .values()
        .filter_map(|state| state.offer())
        .flat_map(|offer| &offer.functions)
        .flat_map(|function| function.names())
}
