//! Keys and tokens, and keeping them out of errors. A provider may quote one back, and a transport may print its request.

use std::{cmp::Reverse, error::Error as _, iter, sync::Arc};

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use http::HeaderValue;
use percent_encoding::percent_decode_str;
use tower::BoxError;

use super::Config;
use crate::{Error, ErrorKind, util::text::shortened};

/// A shorter header or query value is a setting, and may well be an ordinary word.
const SHORTEST_SECRET: usize = 8;
const LONGEST_SOURCE: usize = 4000;

#[derive(Clone)]
pub(super) enum Credential {
    None,
    /// It is for the environment's server only.
    FromEnv(String),
    Key(String),
    Source(Arc<dyn Fn() -> BoxFuture<'static, Result<String, Error>> + Send + Sync>),
}

impl Credential {
    pub(super) fn source<F, E>(source: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let failed = |error: E| match error.into().downcast::<Error>() {
            Ok(error) => *error,
            Err(error) => Error::new(ErrorKind::Transient, "No token for the model could be had.").with_source(error),
        };
        Self::Source(Arc::new(move || source().map_err(failed).boxed()))
    }

    /// The key or token for one request, if there is any.
    pub(super) async fn secret(&self) -> Result<Option<String>, Error> {
        let secret = match self {
            Self::None => return Ok(None),
            Self::FromEnv(key) | Self::Key(key) => key.trim().to_owned(),
            Self::Source(source) => source().await?.trim().to_owned(),
        };
        Ok(Some(secret).filter(|secret| !secret.is_empty()))
    }
}

impl Config {
    pub(super) fn header_for(&self, secret: &str) -> Result<(&'static str, HeaderValue), Error> {
        let (name, value) = match self.api.key_header.filter(|_| !matches!(self.credential, Credential::Source(_))) {
            Some(name) => (name, secret.to_owned()),
            None => ("authorization", format!("Bearer {secret}")),
        };
        let mut value = HeaderValue::try_from(value).map_err(|_| {
            Error::new(ErrorKind::Misconfigured, "The model's key holds a character that no header can.")
        })?;
        value.set_sensitive(true);
        Ok((name, value))
    }

    /// The error, with its sources flattened to text if they show a secret or are very long.
    pub(super) fn without_secrets(&self, error: Error, sent: Option<&str>) -> Error {
        let sources = iter::successors(error.source(), |&source| source.source());
        let said = sources.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let (secrets, debugged) = (self.secrets(sent), format!("{:?}", error.source()));
        let redacted =
            |text: &str| secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"));
        let is_shown = |secret: &String| said.contains(secret) || debugged.contains(secret);
        if said.len() <= LONGEST_SOURCE && !secrets.iter().any(is_shown) {
            return error;
        }
        error.with_source(&*shortened(&redacted(&said), LONGEST_SOURCE))
    }

    /// Longest first, as one may hold another.
    fn secrets(&self, sent: Option<&str>) -> Vec<String> {
        let headers = self.headers.values().filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        let query = self.base_url.trim().split(['?', '&']).skip(1).filter_map(|pair| Some(pair.split_once('=')?.1));
        let query = query.flat_map(|value| [value.into(), percent_decode_str(value).decode_utf8_lossy().into_owned()]);
        let others = headers.map(String::from).chain(query).filter(|secret| secret.len() >= SHORTEST_SECRET);
        let mut secrets: Vec<_> = others.chain(sent.map(String::from)).collect();
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        secrets
    }
}
