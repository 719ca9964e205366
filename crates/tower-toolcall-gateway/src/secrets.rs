//! What must not be printed. Every log line, error and page goes through [`redact`].
//!
//! A secret is never forgotten, since a call that began before a reload may still quote it.
//!
//! A result is data, so it loses only the [`credentials`] that its own source was given.

use std::{
    borrow::Cow,
    cmp::Reverse,
    sync::{PoisonError, RwLock},
};

use percent_encoding::percent_decode_str;
use serde_json::Value;
use tower_toolcall_openapi::__private::{Scope, spellings};
use url::form_urlencoded::parse;

const MASK: &str = "[redacted]";
/// A shorter secret is hidden only where it is a whole word.
const DISTINCT: usize = 8;

/// The longest come first, as they may hold others.
static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Hides `secret` from now on, also as a URL or a JSON string spells it.
pub fn add(secret: &str) {
    let mut all = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    all.extend(spellings(secret));
    all.sort_unstable_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
    all.dedup();
}

/// Hides a header's value, and the credential in it without a scheme such as `Bearer`.
pub fn add_header(value: &str) {
    add(value);
    value.split_whitespace().next_back().into_iter().for_each(add);
}

/// Hides the credentials in the URLs of `text`.
pub fn add_in_urls(text: &str) {
    in_urls(text).iter().for_each(|credential| add(credential));
}

/// The value itself if its name, such as `API_KEY`, says that it is a credential, and those in the URLs that it holds.
pub fn credentials(name: &str, value: &str) -> Vec<String> {
    let mut found = in_urls(value);
    found.extend((Scope::of(name) == Scope::Everywhere).then(|| value.to_owned()));
    found
}

/// Each URL's password, and the credentials in its query. A URL parser would refuse a database's list of hosts.
pub fn in_urls(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for (at, separator) in text.match_indices("://") {
        let url =
            text[at + separator.len()..].split(|c: char| c.is_whitespace() || c == '"').next().unwrap_or_default();
        let authority = url.split(['/', '?', '#']).next().unwrap_or_default();
        if let Some((_, password)) = authority.rsplit_once('@').and_then(|(user, _)| user.split_once(':')) {
            found.extend([password.to_owned(), percent_decode_str(password).decode_utf8_lossy().into_owned()]);
        }
        // The URL may be in a shell's quotes.
        let query = url.trim_end_matches('\'').split(['?', '#']).nth(1).unwrap_or_default();
        let pairs = parse(query.as_bytes()).filter(|(name, _)| Scope::of(name) == Scope::Everywhere);
        found.extend(pairs.map(|(_, value)| value.into_owned()));
    }
    found
}

/// The secrets that are masked wherever they stand.
pub fn distinct() -> Vec<String> {
    let all = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    all.iter().filter(|secret| secret.len() >= DISTINCT).cloned().collect()
}

/// `text` with every secret masked.
pub fn redact(text: &str) -> Cow<'_, str> {
    let all = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    all.iter().fold(text.into(), |text, secret| if text.contains(secret) { mask(&text, secret).into() } else { text })
}

/// Masks the secrets in each string of `value`.
pub fn redact_json(value: &mut Value) {
    match value {
        Value::String(text) => *text = redact(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(redact_json),
        Value::Object(members) => members.values_mut().for_each(redact_json),
        _ => {}
    }
}

fn mask(text: &str, secret: &str) -> String {
    let (mut masked, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(secret) {
        let end = at + secret.len();
        let is_in_a_word =
            text[..at].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= DISTINCT || !is_in_a_word {
            masked.extend([&text[done..at], MASK]);
            done = end;
        }
    }
    masked + &text[done..]
}
