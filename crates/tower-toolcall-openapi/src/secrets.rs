//! Keeps credentials out of the responses that a model is shown.

use std::cmp::Reverse;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::text::escaped;

/// A shorter value, such as the `2` of a version, would blank out parts of ordinary words and numbers.
const SHORTEST: usize = 4;
/// A result is data that a plan may pass on, so less is left to chance there.
pub const SHORTEST_IN_A_RESULT: usize = 8;
/// A secret of only letters that is no longer than this, such as `postgres`, may be the start of another word.
const LONGEST_WORD: usize = 12;
const BLANK: &str = "[redacted]";

/// A word of a credential's name ends in one of these, as in `X-Api-Key`, `apikey` and `PGPASSWORD`.
const CREDENTIALS: &str = "auth authentication authorization cookie credential jwt key pass passwd password secret sess \
                           session sig signature token";
/// One of these may follow within the word, as in `JSESSIONID` and `passphrase`.
const SUFFIXES: &str = "code id phrase s value";
/// A name whose last word is one of these only says something about a credential, as `SSH_KEY_PATH` does.
const ABOUT: &str = "dir domain email endpoint file host method mode name path prefix provider region timeout type uri \
                     url user username version";
/// These kinds of `key` identify data, as `JIRA_PROJECT_KEY` does.
const IDENTIFIERS: &str = "issue partition project sort space";

/// Where a value is redacted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// It may also be ordinary data, as a version's date or a tenant's name is.
    Errors,
    /// It is a credential.
    Everywhere,
}

impl Scope {
    /// For the value of the header, query parameter or variable of this name.
    pub fn of(name: &str) -> Self {
        let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
        let is_credential = |word: &&str| {
            let mut stems = SUFFIXES.split(' ').filter_map(|suffix| word.strip_suffix(suffix)).chain([*word]);
            stems.any(|stem| CREDENTIALS.split(' ').any(|ending| stem.ends_with(ending)))
        };
        let name = with_word_breaks(name);
        let words = Vec::from_iter(name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()));
        let telling = match &words[..] {
            [.., last] if is_in(ABOUT, last) => &[],
            [before @ .., kind, "key" | "keys"] if is_in(IDENTIFIERS, kind) => before,
            all => all,
        };
        if telling.iter().any(is_credential) { Self::Everywhere } else { Self::Errors }
    }
}

/// `apiKey` as `api key`.
fn with_word_breaks(name: &str) -> String {
    name.chars()
        .fold(String::new(), |mut spaced, c| {
            spaced.extend((c.is_uppercase() && spaced.ends_with(char::is_lowercase)).then_some(' '));
            spaced.push(c);
            spaced
        })
        .to_ascii_lowercase()
}

/// The ways in which a server may echo a secret: in a URL, in JSON, or a line at a time. A very short one has none.
pub fn spellings(secret: &str) -> Vec<String> {
    let in_json = |text: &str| {
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let spelt = |text: &str| {
        let (json, form) = (in_json(text), String::from_iter(url::form_urlencoded::byte_serialize(text.as_bytes())));
        [text.to_owned(), escaped(text), form.replace('+', "%20"), form, json.replace('/', r"\/"), in_json(&json), json]
    };
    let secret = secret.trim();
    let lines = secret.lines().map(str::trim).filter(|line| *line != secret && line.len() >= SHORTEST_IN_A_RESULT);
    lines.chain((secret.len() >= SHORTEST).then_some(secret)).flat_map(spelt).collect()
}

/// Each secret in each spelling that a server may echo. The longest come first, as they may hold others.
#[derive(Clone, Default, PartialEq)]
#[expect(missing_debug_implementations, reason = "it holds nothing that may be shown")]
pub struct Secrets(Vec<(String, Scope)>);

impl Secrets {
    /// Redacts `secret` from now on.
    pub fn add(&mut self, secret: &str, scope: Scope) {
        let scope = if secret.trim().len() < SHORTEST_IN_A_RESULT { Scope::Errors } else { scope };
        self.0.extend(spellings(secret).into_iter().map(|spelling| (spelling, scope)));
        self.0.sort_by_key(|(secret, scope)| (Reverse(secret.len()), secret.clone(), *scope));
        self.0.dedup();
    }

    /// Also adds the parts that a server may quote alone: a token without its scheme, a cookie, a Basic password.
    pub fn add_header(&mut self, value: &str, scope: Scope) {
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
        found.fold(None, |done: Option<String>, (secret, _)| Some(blanked(done.as_deref().unwrap_or(text), secret)))
    }

    /// Blanks the credentials in the strings and keys of a result.
    pub fn redact_data(&self, data: &mut Value) {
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

/// Whether a secret may be a true part of some data, as `postgres` may.
pub fn is_a_word(secret: &str) -> bool {
    secret.len() <= LONGEST_WORD && secret.chars().all(char::is_alphabetic)
}

/// What comes before a secret says nothing, as it may be an escape such as `%20`.
fn blanked(text: &str, secret: &str) -> String {
    let mut pieces = text.split(secret);
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, after| {
        text + if is_a_word(secret) && after.starts_with(char::is_alphabetic) { secret } else { BLANK } + after
    })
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
