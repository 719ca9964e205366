//! MCP allows names that model providers refuse.

use std::collections::{HashMap, HashSet};

use tower_toolcall::__private::{MAX_NAME_LEN, name_with_digest, with_name_chars};

const DIGEST_LEN: usize = 12;

/// A portable name for each, whatever their order. One that is portable already stays as it is.
///
/// Other characters become `_`. A name that is then too long, or the same as another, ends in a digest.
///
/// A tool keeps the name that it had `earlier`, as rules and the check on repeats go by that.
pub(super) fn portable(names: &[&str], namespace: Option<&str>, earlier: &HashMap<&str, &str>) -> Vec<String> {
    let kept: HashSet<&str> = names.iter().filter_map(|name| earlier.get(name).copied()).collect();
    let full = |name: &&str| namespace.map_or_else(|| (*name).to_owned(), |namespace| format!("{namespace}-{name}"));
    let mut uses = HashMap::<_, usize>::new();
    for name in names.iter().map(full).collect::<HashSet<_>>() {
        *uses.entry(with_name_chars(&name)).or_default() += 1;
    }
    let choose = |name: String| {
        let plain = with_name_chars(&name);
        if plain.len() <= MAX_NAME_LEN && !kept.contains(&*plain) && (plain == name || uses[&plain] == 1) {
            return plain;
        }
        name_with_digest(&plain, &name, DIGEST_LEN)
    };
    names.iter().map(|name| earlier.get(name).map_or_else(|| choose(full(name)), |kept| (*kept).to_owned())).collect()
}
