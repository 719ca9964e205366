//! Names for functions and arguments that every provider takes.

use std::collections::HashMap;

use http::Method;
use tower_toolcall::__private::{MAX_NAME_LEN, is_name_char, name_with_digest, with_name_chars};

use super::parameter::Location;

const DIGEST_LEN: usize = 8;
/// Leaves room for a letter, and for the digest.
pub(crate) const MAX_NAMESPACE_LEN: usize = MAX_NAME_LEN - DIGEST_LEN - 3;

/// A name for each operation, from its id, method and path. Their order makes no difference.
pub(super) fn of_functions(operations: &[(Option<String>, &Method, &str)], namespace: Option<&str>) -> Vec<String> {
    let prefix = namespace.map(|namespace| format!("{namespace}-")).unwrap_or_default();
    let written = operations.iter().map(|(id, method, path)| match id {
        Some(id) => format!("{prefix}{id}"),
        None => format!("{prefix}{}{path}", method.as_str().to_lowercase()),
    });
    let names: Vec<_> = written.map(|written| (with_name_chars(&written), written)).collect();
    // How many have each name, and how many of those were written so.
    let mut uses = HashMap::<&str, (usize, usize)>::new();
    for (legal, written) in &names {
        let (all, exact) = uses.entry(legal).or_default();
        (*all, *exact) = (*all + 1, *exact + usize::from(legal == written));
    }
    let choose = |((legal, written), (_, method, path)): (&(String, String), &(_, &Method, &str))| {
        let (all, exact) = uses[legal.as_str()];
        if legal.len() <= MAX_NAME_LEN && (all == 1 || (exact == 1 && legal == written)) {
            return legal.clone();
        }
        name_with_digest(legal, &format!("{method} {path}"), DIGEST_LEN)
    };
    names.iter().zip(operations).map(choose).collect()
}

/// A name for each parameter. `body` is taken if the operation `has_body`.
pub(super) fn of_arguments(parameters: &[(&str, Location)], has_body: bool) -> Vec<String> {
    let legal: Vec<_> = parameters.iter().map(|(name, _)| legal_argument(name)).collect();
    let mut places = HashMap::<&str, Vec<Location>>::new();
    legal.iter().zip(parameters).for_each(|(name, (_, location))| places.entry(name).or_default().push(*location));
    let wanted = legal.iter().zip(parameters).map(|(name, (_, location))| {
        let collides = (has_body && name == "body") || places[name.as_str()].iter().any(|other| other != location);
        if collides { format!("{name}_{}", location.as_str()) } else { name.clone() }
    });
    let mut names: Vec<_> = wanted.collect();
    // Those that need no change choose first.
    let mut order: Vec<_> = (0..names.len()).collect();
    order.sort_by_key(|at| names[*at] != parameters[*at].0);
    let mut taken = std::collections::HashSet::new();
    for at in order {
        let (wanted, mut count) = (names[at].clone(), 1);
        while !taken.insert(names[at].clone()) {
            count += 1;
            names[at] = format!("{wanted}_{count}");
        }
    }
    names
}

fn legal_argument(name: &str) -> String {
    /// Leaves room for a location and a number.
    const LONGEST: usize = MAX_NAME_LEN - 10;
    let is_legal = |c: char| is_name_char(c) || c == '.';
    let spelled = name.replace("<=", " lte").replace(">=", " gte").replace('<', " lt").replace('>', " gt");
    let words: Vec<_> = spelled.split(|c| !is_legal(c)).filter(|word| !word.is_empty()).collect();
    let mut legal = if words.is_empty() { "value".to_owned() } else { words.join("_") };
    legal.truncate(LONGEST);
    legal
}
