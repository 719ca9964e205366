use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value};

use super::{At, Finding, Fix, Miss, Walk, fix::PropertyFix};
use crate::check::{
    advice::Wrapper,
    explain,
    fault::Fault,
    names::{folded, nearest_listed},
    shape::{Demand, NodeId, Types},
};

impl<'s> Walk<'s> {
    pub(super) fn object(&mut self, at: At<'_>, properties: &Map<String, Value>, demand: &Demand<'s>) -> Finding {
        let required: BTreeSet<_> = demand.required().collect();
        let renames = self.renames(properties, demand, &required);
        let (mut finding, mut fixes) = (Finding::default(), Vec::new());

        let is_given = |name: &str| properties.contains_key(name) || renames.values().any(|new| *new == name);
        let missing: Vec<_> = required.iter().filter(|name| !is_given(name)).collect();
        // It only rewords faults: an object that would pass is never refused for looking wrapped.
        let wrapper = Wrapper::find(properties, demand).filter(|Wrapper { key, inner, .. }| {
            let is_refused = || self.refuses(&demand.of_property(key));
            !renames.contains_key(key) && (is_refused() || missing.iter().any(|name| inner.contains_key(**name)))
        });
        if let Some(wrapper) = &wrapper {
            finding.add(at.explain, || Fault::new(wrapper.advice()).within(wrapper.key));
        }
        for name in missing {
            if !wrapper.as_ref().is_some_and(|wrapper| wrapper.inner.contains_key(*name)) {
                finding.add(at.explain, || Fault::new(explain::missing([demand.property(name)])).within(name));
            }
            self.note_tag(&mut finding, name, demand);
        }
        for (key, value) in properties.iter().filter(|(key, _)| wrapper.as_ref().is_none_or(|one| one.key != *key)) {
            let new_key = renames.get(key.as_str()).copied();
            let name = new_key.unwrap_or(key);
            let (ids, is_listed) = (demand.of_property(name), demand.lists(name));
            if !is_listed && self.refuses(&ids) {
                finding.add(at.explain, || {
                    Fault::new(unknown_key(key, demand.listed().filter(|name| !is_given(name)))).within(key)
                });
                continue;
            }
            finding.known_keys += usize::from(is_listed);
            let part = self.visit(at.part(value, at.spelling.of_key(key), &finding), ids);
            let is_left_out =
                value.is_null() && !part.is_sound() && is_listed && !required.contains(name) && !self.reading.strict;
            if part.miss == Miss::Kind && !is_left_out {
                self.note_tag(&mut finding, name, demand);
            }
            let fix = (!is_left_out).then(|| finding.absorb(part, || key.clone()));
            finding.is_repaired |= is_left_out || new_key.is_some();
            if new_key.is_some() || !fix.as_ref().is_some_and(Fix::is_keep) {
                fixes.push(PropertyFix { key: key.clone(), new_key: new_key.map(str::to_owned), fix });
            }
        }
        if !fixes.is_empty() {
            finding.fix = Fix::Properties(fixes.into());
        }
        finding
    }

    /// The keys that stand for a property which differs only in case and separators.
    fn renames<'v>(
        &self,
        properties: &'v Map<String, Value>,
        demand: &Demand<'s>,
        required: &BTreeSet<&'s str>,
    ) -> HashMap<&'v str, &'s str> {
        let mut strangers =
            properties.keys().filter(|key| !demand.lists(key) && !required.contains(key.as_str())).peekable();
        if self.reading.strict || strangers.peek().is_none() {
            return HashMap::new();
        }
        let mut alike: HashMap<String, (BTreeSet<&str>, Vec<&str>)> = HashMap::new();
        for name in demand.listed().chain(demand.required()) {
            alike.entry(folded(name)).or_default().0.insert(name);
        }
        alike.remove("");
        for key in strangers {
            if let Some((_, keys)) = alike.get_mut(&folded(key)) {
                keys.push(key);
            }
        }
        let pairs = alike.into_values().filter(|(names, keys)| names.len() == 1 && keys.len() == 1);
        pairs
            .filter_map(|(names, keys)| Some((keys[0], *names.first()?)))
            .filter(|(_, name)| !properties.contains_key(*name))
            .filter(|(key, name)| required.contains(name) || self.refuses(&demand.of_property(key)))
            .collect()
    }

    fn refuses(&self, ids: &[NodeId]) -> bool {
        ids.iter().any(|id| self.shape.node(*id).types == Types::NONE)
    }

    /// A property that can have one value only is what tells the branches of a union apart.
    fn note_tag(&self, finding: &mut Finding, name: &str, demand: &Demand<'s>) {
        if self.open_unions > 0 && demand.only_value_of(name).is_some() {
            finding.miss = Miss::Tag(name.to_owned());
        }
    }
}

/// A name that the call has already is not suggested, as it would then be given twice.
fn unknown_key<'s>(key: &str, free_names: impl Iterator<Item = &'s str>) -> String {
    match nearest_listed(key, free_names.collect::<BTreeSet<_>>()) {
        Some(names) => format!("there is no such property; leave it out, or use the one that you meant: {names}"),
        None => "there is no such property; leave it out".to_owned(),
    }
}
