//! Where a server is, and what of that must stay secret.

use std::{cmp::Reverse, sync::Arc};

use http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;
use reqwest::{RequestBuilder, Url, redirect::Policy};
use tower_toolcall::{Error, ErrorKind};

/// A shorter value is taken for a setting, such as `toolset=issues`, unless its name has one of the words.
const SECRET_LEN: usize = 12;
const SECRET_WORDS: [&str; 7] = ["auth", "code", "key", "pass", "secret", "sig", "token"];

#[derive(Clone)]
pub(in crate::client) struct Address(Arc<Fields>);

struct Fields {
    client: reqwest::Client,
    url: Url,
    headers: HeaderMap,
    /// The longest come first, as they may hold others.
    secrets: Vec<String>,
}

impl Address {
    pub(in crate::client) fn new(url: &str, mut headers: HeaderMap) -> Result<Self, Error> {
        let unusable = || Error::new(ErrorKind::Misconfigured, "The MCP server's address is not a usable URL.");
        let url = Url::parse(url).map_err(|error| unusable().with_source(error))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(unusable().with_source("it does not start with http:// or https://"));
        }
        headers.values_mut().for_each(|value| value.set_sensitive(true));
        // A write on an idle connection that the server has just closed would be in doubt, so none is kept.
        let client = reqwest::Client::builder().redirect(Policy::none()).pool_max_idle_per_host(0).build();
        let secrets = secrets(&url, &headers);
        Ok(Self(Arc::new(Fields { client: client.map_err(Error::internal)?, url, headers, secrets })))
    }

    pub(super) fn request(&self, method: Method) -> RequestBuilder {
        self.0.client.request(method, self.0.url.clone()).headers(self.0.headers.clone())
    }

    /// A server's own words, which may quote the request that it turned down.
    pub(in crate::client) fn redact(&self, text: &str) -> String {
        self.0.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}

fn secrets(url: &Url, headers: &HeaderMap) -> Vec<String> {
    let pairs = url.query().into_iter().flat_map(|query| query.split('&'));
    let in_query = pairs.map(|pair| pair.split_once('=').unwrap_or(("", pair)));
    let unnamed = url.path().split('/').chain([url.username()]).map(|text| ("", text));
    // The last word leaves out a scheme such as `Bearer`.
    let in_headers =
        headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?.rsplit(' ').next()?)));
    let named = in_query.chain(unnamed).chain(url.password().map(|password| ("password", password))).chain(in_headers);
    let is_secret = |(name, value): &(&str, &str)| {
        value.len() >= SECRET_LEN
            || (value.len() > 3 && SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word)))
    };
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let spellings = |(_, text): (_, &str)| [text.to_owned(), decoded(text), decoded(&text.replace('+', " "))];
    let mut secrets: Vec<_> = named.filter(is_secret).flat_map(spellings).collect();
    secrets.sort_by_key(|secret| Reverse(secret.len()));
    secrets.dedup();
    secrets
}
