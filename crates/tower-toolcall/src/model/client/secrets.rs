//! Keeps keys out of errors. A provider may quote one back, and a transport may print its request.

use std::{cmp::Reverse, error::Error as _, iter};

use percent_encoding::percent_decode_str;

use super::Settings;
use crate::{Error, util::text::shortened};

/// A shorter header or query value is a setting, and may well be an ordinary word.
const SHORTEST_SECRET: usize = 8;
const LONGEST_SOURCE: usize = 4000;

impl Settings {
    /// The error, with its sources flattened to text if they show a secret or are very long.
    pub(super) fn without_secrets(&self, error: Error) -> Error {
        let sources = iter::successors(error.source(), |&source| source.source());
        let said = sources.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let (secrets, debugged) = (self.secrets(), format!("{:?}", error.source()));
        let is_shown = |secret: &String| said.contains(secret) || debugged.contains(secret);
        if said.len() <= LONGEST_SOURCE && !secrets.iter().any(is_shown) {
            return error;
        }
        let safe = secrets.iter().fold(said, |text, secret| text.replace(secret, "[redacted]"));
        error.with_source(&*shortened(&safe, LONGEST_SOURCE))
    }

    /// Longest first, as one may hold another.
    fn secrets(&self) -> Vec<String> {
        let headers = self.headers.values().filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        let query = self.base_url.trim().split(['?', '&']).skip(1).filter_map(|pair| Some(pair.split_once('=')?.1));
        let query = query.flat_map(|value| [value.into(), percent_decode_str(value).decode_utf8_lossy().into_owned()]);
        let others = headers.map(String::from).chain(query).filter(|secret| secret.len() >= SHORTEST_SECRET);
        let mut secrets: Vec<_> = others.chain(self.key().map(String::from)).collect();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        secrets
    }
}
