//! Keeps keys and account ids out of the file.
//!
//! Headers and the query are never written. What they hold is also looked for in bodies, as a server may quote it.

use std::{cmp::Reverse, collections::BTreeSet};

use http::{HeaderMap, StatusCode, request::Parts};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::pieces;

pub(super) const REDACTED: &str = "[redacted]";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// A shorter value may well be an ordinary word.
const SHORTEST: usize = 8;
/// A request's headers and query values are secret, unless their name has one of these.
const PUBLIC: [&str; 5] = ["content-", "accept", "user-agent", "version", "beta"];
const CREDENTIALS: [&str; 2] = ["key", "authorization"];
const ACCOUNT_HEADERS: [&str; 5] = ["organization", "project", "account", "workspace", "cookie"];
const SECRET_FIELDS: [&str; 6] =
    ["api_key", "apikey", "authorization", "authorization_token", "access_token", "password"];
/// What comes before an account's id, in a path or in an error.
const BEFORE_ACCOUNT: [&str; 5] = ["projects/", "projects\\/", "accounts/", "project_number:", "project="];
/// How providers start a key or an account's id.
const ID_PREFIXES: [&str; 7] = ["sk-", "AIza", "org-", "org_", "proj_", "user_", "user-"];

#[derive(Default)]
pub(super) struct Secrets {
    /// Longest first, as one may hold another.
    anywhere: BTreeSet<(Reverse<usize>, String)>,
    /// Short keys, which are looked for only as whole words in an error.
    in_errors: BTreeSet<String>,
}

impl Secrets {
    /// Adds a secret in each way that a URL or JSON may spell it.
    pub(super) fn add(&mut self, secret: &str) {
        let quoted = Value::from(secret).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        let encoded = utf8_percent_encode(secret, RESERVED).to_string();
        let spellings = [secret.into(), escaped.into(), escaped.replace('/', "\\/"), encoded];
        self.anywhere
            .extend(spellings.into_iter().filter(|text| !text.is_empty()).map(|text| (Reverse(text.len()), text)));
    }

    pub(super) fn learn_request(&mut self, head: &Parts, body: &Value) {
        for (name, value) in texts(&head.headers) {
            self.learn_header(name, value);
        }
        for (name, value) in head.uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('=')) {
            self.learn(name, value);
            self.learn(name, &percent_decode_str(value).decode_utf8_lossy());
        }
        if let Some((user, _)) = head.uri.authority().and_then(|authority| authority.as_str().rsplit_once('@')) {
            self.learn("key", user.rsplit(':').next().unwrap_or(user));
        }
        self.learn_fields(body);
    }

    pub(super) fn learn_response(&mut self, headers: &HeaderMap) {
        for (name, value) in texts(headers).filter(|(name, _)| ACCOUNT_HEADERS.iter().any(|word| name.contains(word))) {
            // The rest of a cookie is its attributes.
            self.learn_header(name, value.split(';').next().unwrap_or(value));
        }
    }

    fn learn_header(&mut self, name: &str, value: &str) {
        if name.contains("cookie") {
            value.split(';').filter_map(|cookie| cookie.split_once('=')).for_each(|(_, value)| self.learn(name, value));
        } else {
            self.learn(name, value.rsplit(' ').next().unwrap_or(value));
        }
    }

    fn learn_fields(&mut self, value: &Value) {
        for (name, field) in value.as_object().into_iter().flatten() {
            match field {
                Value::String(text) if SECRET_FIELDS.contains(&&*name.to_lowercase()) => self.learn_header(name, text),
                _ => self.learn_fields(field),
            }
        }
        value.as_array().into_iter().flatten().for_each(|item| self.learn_fields(item));
    }

    fn learn(&mut self, name: &str, value: &str) {
        if value.len() >= SHORTEST && !PUBLIC.iter().any(|word| name.contains(word)) {
            self.add(value);
        } else if !value.is_empty() && CREDENTIALS.iter().any(|word| name.contains(word)) {
            self.in_errors.insert(value.into());
        }
    }

    pub(super) fn hide(&self, text: &str) -> String {
        self.anywhere.iter().fold(text.to_owned(), |text, (_, secret)| pieces::replace(&text, secret, REDACTED))
    }

    pub(super) fn hide_in_path(&self, path: &str) -> String {
        hide_words(&self.hide(path), |before, _| is_account(before))
    }

    /// An error, which may also come in a 200 or in an event, can name an account or show the ends of a key.
    pub(super) fn hide_in_reply(&self, status: StatusCode, body: &str) -> String {
        let is_secret = |before: &str, word: &str| {
            let is_id = word.len() >= 2 * SHORTEST
                && ID_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
                && word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase());
            is_id || word.contains("***") || is_account(before) || self.in_errors.contains(word)
        };
        let is_error = |json: &str| {
            let json: Value = serde_json::from_str(json).unwrap_or_default();
            !json["error"].is_null() || !json["response"]["error"].is_null()
        };
        let body = self.hide(body);
        let is_all_error = !status.is_success() || is_error(&body);
        let lines = body.split_inclusive('\n').map(|line| {
            let is_error = is_all_error || line.strip_prefix("data:").is_some_and(is_error);
            if is_error { hide_words(line, is_secret) } else { line.into() }
        });
        lines.collect()
    }
}

fn texts(headers: &HeaderMap) -> impl Iterator<Item = (&str, &str)> {
    headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)))
}

fn is_account(before: &str) -> bool {
    BEFORE_ACCOUNT.iter().any(|lead| before.ends_with(lead))
}

/// Redacts each word that `is_secret` says is one, given the text before it.
fn hide_words(text: &str, is_secret: impl Fn(&str, &str) -> bool) -> String {
    let is_gap = |c: char| !c.is_ascii_alphanumeric() && !"-_*".contains(c);
    let mut hidden = String::new();
    for piece in text.split_inclusive(is_gap) {
        // The letter of an escape, such as `\n`, is no part of the word after it.
        let is_escape = hidden.ends_with('\\') && piece.starts_with(['n', 'r', 't']);
        let (escape, piece) = piece.split_at(is_escape.into());
        let word = piece.trim_end_matches(is_gap);
        hidden += escape;
        let shown = if !word.is_empty() && is_secret(&hidden, word) { REDACTED } else { word };
        hidden += shown;
        hidden += &piece[word.len()..];
    }
    hidden
}
