//! Finds the names that a model may have meant.

use crate::util::text::{listed, quoted};

/// Longer text is no misspelling of a name, and would be slow to compare.
const MAX_COMPARED_BYTES: usize = 256;

/// A name without its case and separators.
pub(crate) fn folded(name: &str) -> String {
    name.chars().filter(|c| !is_separator(*c)).flat_map(char::to_lowercase).collect()
}

/// An enum member without its case, and without the separators that stand between two letters.
/// The others may be a sign or a decimal point.
pub(super) fn folded_member(member: &str) -> String {
    let (mut folded, mut rest) = (String::new(), member);
    while let Some(c) = rest.chars().next() {
        let after_separators = rest.trim_start_matches(is_separator);
        if after_separators.len() == rest.len() {
            folded.extend(c.to_lowercase());
            rest = &rest[c.len_utf8()..];
            continue;
        }
        if !(folded.ends_with(char::is_alphabetic) && after_separators.starts_with(char::is_alphabetic)) {
            folded.push_str(&rest[..rest.len() - after_separators.len()]);
        }
        rest = after_separators;
    }
    folded
}

/// The one name that `given` is, but for case, separators and the prefix that OpenAI's models add.
pub(crate) fn only_function_like<'a>(given: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    const PREFIX: &str = "functions.";
    if given.len() > MAX_COMPARED_BYTES {
        return None;
    }
    let bare = given.split_at_checked(PREFIX.len()).filter(|(start, _)| start.eq_ignore_ascii_case(PREFIX));
    let bare = bare.map(|(_, bare)| bare);
    let spellings: Vec<_> = [given].into_iter().chain(bare).map(folded).filter(|name| !name.is_empty()).collect();
    match names.filter(|name| spellings.contains(&folded(name))).collect::<Vec<_>>()[..] {
        [only] => Some(only),
        _ => None,
    }
}

fn is_separator(c: char) -> bool {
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
