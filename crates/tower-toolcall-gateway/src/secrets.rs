//! What must not be printed. Every log line, error and page goes through [`redact`].
//!
//! A secret is never forgotten, since a call that began before a reload may still quote it.

use std::{
    borrow::Cow,
    cmp::Reverse,
    sync::{PoisonError, RwLock},
};

use serde_json::Value;
use url::form_urlencoded::{byte_serialize, parse};

const MASK: &str = "[redacted]";
/// To hide a shorter value, such as `1` or `eu`, would garble every line and protect nothing.
const SHORTEST: usize = 4;
/// A shorter one is hidden only where it is a whole word.
const DISTINCT: usize = 8;

/// The longest come first, as they may hold others.
static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Those that are masked in results too. Other secrets, such as a folder or a region, may be a true part of one.
static CREDENTIALS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// How the name of a credential ends. `GIT_AUTHOR_NAME` and `SSH_KEY_PATH` are none.
const ENDINGS: [&str; 9] = ["auth", "authorization", "cookie", "key", "pass", "password", "secret", "sig", "token"];

/// Hides `secret` from now on, also as a URL or a JSON string spells it.
pub fn add(secret: &str) {
    add_to(&SECRETS, secret);
}

/// Hides a value, and in results too if its name says that it is a credential.
pub fn add_named(name: &str, value: &str) {
    add(value);
    let name = name.to_ascii_lowercase();
    if value.trim().len() >= DISTINCT && ENDINGS.iter().any(|ending| name.ends_with(ending)) {
        add_to(&CREDENTIALS, value);
    }
}

fn add_to(list: &RwLock<Vec<String>>, secret: &str) {
    let secret = secret.trim();
    if secret.len() < SHORTEST {
        return;
    }
    // A process's output is logged line by line, and a private key has many.
    if secret.contains('\n') {
        secret.lines().filter(|line| line.len() >= DISTINCT).for_each(|line| add_to(list, line));
    }
    let in_json = |text: &str| {
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let in_url: String = byte_serialize(secret.as_bytes()).collect();
    let mut all = list.write().unwrap_or_else(PoisonError::into_inner);
    all.extend([secret.to_owned(), in_json(secret), in_json(&in_json(secret)), secret.replace('/', r"\/")]);
    all.extend([in_url.replace('+', "%20"), in_url]);
    all.sort_unstable_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
    all.dedup();
}

/// Hides a header's value, and the credential in it without a scheme such as `Bearer`.
pub fn add_header(name: &str, value: &str) {
    add_named(name, value);
    value.split_whitespace().next_back().into_iter().for_each(|last| add_named(name, last));
}

/// Hides a value whose name, such as `API_KEY`, says that it is a credential.
pub fn add_if_credential(name: &str, value: &str) {
    let name = name.to_ascii_lowercase();
    if ["auth", "key", "pass", "secret", "sig", "token"].iter().any(|word| name.contains(word)) {
        add_named(&name, value);
    }
}

/// Hides the password of a URL, and the credentials in its query.
pub fn add_in_url(text: &str) {
    let Ok(url) = url::Url::parse(text) else { return };
    if let Some(password) = url.password() {
        add(password);
        parse(password.as_bytes()).for_each(|(decoded, _)| add(&decoded));
    }
    url.query_pairs().for_each(|(name, value)| add_if_credential(&name, &value));
}

/// The secrets that are masked wherever they stand.
pub fn distinct() -> Vec<String> {
    let all = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    all.iter().filter(|secret| secret.len() >= DISTINCT).cloned().collect()
}

/// `text` with every secret masked.
pub fn redact(text: &str) -> Cow<'_, str> {
    without(&SECRETS.read().unwrap_or_else(PoisonError::into_inner), text)
}

fn without<'a>(secrets: &[String], text: &'a str) -> Cow<'a, str> {
    secrets
        .iter()
        .fold(text.into(), |text, secret| if text.contains(secret) { mask(&text, secret).into() } else { text })
}

/// Masks the secrets in each string of `value`.
pub fn redact_json(value: &mut Value) {
    mask_strings(&SECRETS.read().unwrap_or_else(PoisonError::into_inner), value);
}

/// A function's result with the credentials in it masked.
pub fn redact_result(mut result: Value) -> Value {
    let credentials = CREDENTIALS.read().unwrap_or_else(PoisonError::into_inner);
    if !credentials.is_empty() {
        mask_strings(&credentials, &mut result);
    }
    result
}

fn mask_strings(secrets: &[String], value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(masked) = without(secrets, text) {
                *text = masked;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| mask_strings(secrets, item)),
        Value::Object(members) => members.values_mut().for_each(|member| mask_strings(secrets, member)),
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
