//! Finds the names that a model may have meant.

use crate::util::text::{listed, quoted};

/// Longer text is no misspelling of a name, and would be slow to compare.
const MAX_COMPARED_BYTES: usize = 256;

/// A name without its case and separators.
pub(crate) fn folded(name: &str) -> String {
    name.chars().filter(|c| !is_separator(*c)).flat_map(char::to_lowercase).collect()
}

pub(super) fn is_separator(c: char) -> bool {
    matches!(c, ' ' | '_' | '.' | '-')
}

/// Up to `count` of `names`, those most like `given` first.
pub(crate) fn nearest<'a>(given: &str, names: impl IntoIterator<Item = &'a str>, count: usize) -> Vec<&'a str> {
    let given = folded(&given[..given.floor_char_boundary(MAX_COMPARED_BYTES)]);
    let likeness = |name: &str| {
        let name = folded(&name[..name.floor_char_boundary(MAX_COMPARED_BYTES)]);
        // A name that lacks only a prefix is close, however many edits away it is.
        let contained = given.len() > 2 && name.len() > 2 && (name.contains(&given) || given.contains(&name));
        strsim::normalized_damerau_levenshtein(&given, &name) + if contained { 0.5 } else { 0.0 }
    };
    let mut scored: Vec<_> = names.into_iter().map(|name| (likeness(name), name)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.into_iter().take(count).map(|(_, name)| name).collect()
}

/// The few of `names` that are most like `given`, quoted, or `None` if there are no names.
pub(crate) fn nearest_listed<'a>(given: &str, names: impl IntoIterator<Item = &'a str>) -> Option<String> {
    const SUGGESTED: usize = 5;
    let nearest = nearest(given, names, SUGGESTED);
    (!nearest.is_empty()).then(|| listed(nearest.into_iter().map(quoted), SUGGESTED))
}
