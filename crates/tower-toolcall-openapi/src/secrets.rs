//! Keeps credentials out of the responses that a model is shown.

use std::cmp::Reverse;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::text::escaped;

/// A shorter value, such as the `2` of a version, would blank out parts of ordinary words and numbers.
const SHORTEST: usize = 4;
/// A result is data that a plan may pass on, so less is left to chance there.
const SHORTEST_IN_A_RESULT: usize = 8;
const BLANK: &str = "[redacted]";

/// Where a value is redacted.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// It may also be ordinary data, as a version's date or a tenant's name is.
    Errors,
    Everywhere,
}

impl Scope {
    /// For the value of the header or query parameter of this name.
    pub(crate) fn of(name: &str) -> Self {
        const WORDS: [&str; 10] =
            ["auth", "cookie", "credential", "jwt", "key", "pass", "secret", "session", "sig", "token"];
        let name = name.to_ascii_lowercase();
        if WORDS.iter().any(|word| name.contains(word)) { Self::Everywhere } else { Self::Errors }
    }
}

/// Each secret in each spelling that a server may echo. The longest come first, as they may hold others.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<(String, Scope)>);

impl Secrets {
    pub(crate) fn add(&mut self, secret: &str, scope: Scope) {
        let scope = if secret.len() < SHORTEST_IN_A_RESULT { Scope::Errors } else { scope };
        let quoted = Value::from(secret).to_string();
        let in_json = &quoted[1..quoted.len() - 1];
        let in_form = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        if secret.len() >= SHORTEST {
            let spellings = [secret.to_owned(), escaped(secret), in_form, in_json.replace('/', "\\/"), in_json.into()];
            self.0.extend(spellings.map(|spelling| (spelling, scope)));
        }
        self.0.sort_by_key(|(secret, scope)| (Reverse(secret.len()), secret.clone(), *scope));
        self.0.dedup();
    }

    /// Also adds the parts that a server may quote alone: a token without its scheme, a cookie, a Basic password.
    pub(crate) fn add_header(&mut self, value: &str, scope: Scope) {
        self.add(value, scope);
        let token = value.split_once(' ').map_or(value, |(_, token)| token.trim());
        self.add(token, scope);
        for (_, part) in value.split([';', ',']).filter_map(|pair| pair.split_once('=')) {
            self.add(part.trim().trim_matches('"'), scope);
        }
        if let Some(credentials) = STANDARD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok()) {
            let (user, password) = credentials.split_once(':').unwrap_or((&credentials, ""));
            // Beside a real password the user is an account's id, which results hold and later calls need.
            self.add(user, if password.len() < SHORTEST { scope } else { Scope::Errors });
            self.add(password, scope);
        }
    }

    /// The body of an error. If it `is_cut`, it may end in the start of a secret, which goes too.
    pub(crate) fn redact_error(&self, text: &str, is_cut: bool) -> String {
        let secrets = || self.0.iter().map(|(secret, _)| secret);
        let mut text = secrets().fold(unescaped(text), |text, secret| text.replace(secret, BLANK));
        if is_cut {
            let starts = secrets().flat_map(|secret| (1..secret.len()).filter_map(|end| secret.get(..end)));
            let partial = starts.filter(|start| text.ends_with(start)).map(str::len).max();
            text.truncate(text.len() - partial.unwrap_or(0));
        }
        text
    }

    /// The text of a result, if it has anything to blank.
    pub(crate) fn redact_text(&self, text: &str) -> Option<String> {
        let found = self.0.iter().filter(|(secret, scope)| *scope == Scope::Everywhere && text.contains(secret));
        found.fold(None, |done: Option<String>, (secret, _)| {
            Some(done.as_deref().unwrap_or(text).replace(secret, BLANK))
        })
    }

    pub(crate) fn redact_data(&self, data: &mut Value) {
        match data {
            Value::String(text) => {
                if let Some(redacted) = self.redact_text(text) {
                    *text = redacted;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_data(item)),
            Value::Object(members) => {
                members.values_mut().for_each(|member| self.redact_data(member));
                if members.keys().any(|key| self.redact_text(key).is_some()) {
                    let all = std::mem::take(members).into_iter();
                    *members = all.map(|(key, member)| (self.redact_text(&key).unwrap_or(key), member)).collect();
                }
            }
            _ => {}
        }
    }
}

/// The JSON of Java and .NET has the `=` and `+` of a token as `\u003d` and `\u002B`.
fn unescaped(text: &str) -> String {
    let mut pieces = text.split("\\u00");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |mut text, piece| {
        match piece.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok()).filter(u8::is_ascii_graphic) {
            Some(byte) => text.extend([char::from(byte)].into_iter().chain(piece[2..].chars())),
            None => text.extend(["\\u00", piece]),
        }
        text
    })
}
