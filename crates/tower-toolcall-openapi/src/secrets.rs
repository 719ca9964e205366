//! Keeps credentials out of the error bodies that a model is shown.

use std::cmp::Reverse;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::text::escaped;

/// A shorter value, such as the `2` of a version, would blank out parts of ordinary words and numbers.
const SHORTEST: usize = 4;
const BLANK: &str = "[redacted]";

/// Each secret in each spelling that a server may echo. The longest come first, as they may hold others.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn add(&mut self, secret: &str) {
        let quoted = Value::from(secret).to_string();
        let in_json = &quoted[1..quoted.len() - 1];
        let in_form = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        if secret.len() >= SHORTEST {
            self.0.extend([secret.to_owned(), escaped(secret), in_form, in_json.replace('/', "\\/"), in_json.into()]);
        }
        self.0.sort_by_key(|secret| (Reverse(secret.len()), secret.clone()));
        self.0.dedup();
    }

    /// Also adds the parts that a server may quote alone: a token without its scheme, a cookie, a Basic password.
    pub(crate) fn add_header(&mut self, value: &str) {
        self.add(value);
        let token = value.split_once(' ').map_or(value, |(_, token)| token.trim());
        self.add(token);
        for (_, part) in value.split([';', ',']).filter_map(|pair| pair.split_once('=')) {
            self.add(part.trim().trim_matches('"'));
        }
        if let Some(credentials) = STANDARD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok()) {
            credentials.splitn(2, ':').for_each(|part| self.add(part));
        }
    }

    /// If the text `is_cut`, it may end in the start of a secret, which goes too.
    pub(crate) fn redact(&self, text: &str, is_cut: bool) -> String {
        let mut text = self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, BLANK));
        if is_cut {
            let starts = self.0.iter().flat_map(|secret| (1..secret.len()).filter_map(|end| secret.get(..end)));
            let partial = starts.filter(|start| text.ends_with(start)).map(str::len).max();
            text.truncate(text.len() - partial.unwrap_or(0));
        }
        text
    }
}
