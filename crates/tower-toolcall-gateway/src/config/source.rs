//! `[sources.NAME]`: where functions come from.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use http::{HeaderName, HeaderValue};
use serde::Deserialize;
use tower_toolcall::layer::{CircuitBreakerSettings, SettingsError};
use tower_toolcall_openapi::__private::{SHORTEST_IN_A_RESULT, Scope, Secrets, is_a_word};

use super::Switch;
use crate::secrets;

/// It leaves room in a function's 64 characters.
const MAX_NAME: usize = 32;

#[derive(Clone, PartialEq)]
pub struct SourceSettings {
    /// What its functions' names begin with. A source from the command line has none.
    pub namespace: Option<String>,
    pub kind: Kind,
    pub breaker: Option<CircuitBreakerSettings>,
    /// The credentials to mask in its results, beside those that the name of a header or a parameter marks.
    pub credentials: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    OpenApi(Api),
    Mcp { server: Server, trust_annotations: bool },
}

#[derive(Clone, PartialEq)]
pub struct Api {
    pub document: Location,
    pub base_url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub query: BTreeMap<String, String>,
    pub hide: Vec<String>,
    pub idempotency_header: Option<String>,
    pub max_response_bytes: Option<usize>,
}

#[derive(Clone, PartialEq)]
pub enum Location {
    File(PathBuf),
    Url(String),
}

#[derive(Clone, PartialEq)]
pub enum Server {
    Process { command: Vec<OsString>, environment: Environment },
    Http { url: String, headers: Vec<(HeaderName, HeaderValue)> },
}

#[derive(Clone, PartialEq)]
pub enum Environment {
    /// The gateway's own variables and folder.
    Whole,
    Only {
        variables: BTreeMap<String, String>,
        folder: PathBuf,
    },
}

impl Kind {
    fn credentials(&self) -> Vec<String> {
        match self {
            Self::OpenApi(Api { document, headers, query, .. }) => {
                let url = if let Location::Url(url) = document { Some(url) } else { None };
                headers.values().chain(query.values()).chain(url).flat_map(|text| secrets::in_urls(text)).collect()
            }
            Self::Mcp { server: Server::Http { url, headers }, .. } => {
                let values = headers.iter().filter_map(|(_, value)| value.to_str().ok());
                values.chain([url.as_str()]).flat_map(secrets::in_urls).collect()
            }
            Self::Mcp { server: Server::Process { command, environment }, .. } => {
                let mut found = Vec::new();
                for word in command.iter().map(|word| word.to_string_lossy()) {
                    // As in `--api-key=…`. The word after a flag such as `--no-auth` may be anything.
                    let named = word.split_once('=').filter(|(name, _)| !name.contains([' ', '/']));
                    let (name, value) = named.unwrap_or(("", &word));
                    found.extend(secrets::credentials(name, value));
                }
                match environment {
                    Environment::Only { variables, .. } => {
                        found.extend(variables.iter().flat_map(|(name, value)| secrets::credentials(name, value)));
                    }
                    Environment::Whole => found.extend(inherited_credentials()),
                }
                found
            }
        }
    }
}

/// Nobody chose these variables, so a word or a short value, as in `DESKTOP_SESSION` or `XDG_SESSION_ID`, is left alone.
fn inherited_credentials() -> impl Iterator<Item = String> {
    env::vars_os()
        .flat_map(|(name, value)| secrets::credentials(&name.to_string_lossy(), &value.to_string_lossy()))
        .filter(|credential| credential.len() >= SHORTEST_IN_A_RESULT && !is_a_word(credential))
}

impl SourceSettings {
    fn new(namespace: Option<String>, kind: Kind, breaker: Option<CircuitBreakerSettings>) -> Self {
        let credentials = kind.credentials();
        credentials.iter().for_each(|credential| secrets::add(credential));
        Self { namespace, kind, breaker, credentials }
    }

    /// The credentials that it is given, without a scheme such as `Bearer`.
    pub(super) fn given_credentials(&self) -> Vec<String> {
        let named: Vec<(&str, &str)> = match &self.kind {
            Kind::OpenApi(Api { headers, query, .. }) => {
                headers.iter().chain(query).map(|(name, value)| (&**name, &**value)).collect()
            }
            Kind::Mcp { server: Server::Http { headers, .. }, .. } => {
                headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?))).collect()
            }
            Kind::Mcp { .. } => Vec::new(),
        };
        let named = named.into_iter().filter(|(name, _)| Scope::of(name) == Scope::Everywhere);
        let values = named.filter_map(|(_, value)| value.split_whitespace().next_back());
        values.map(str::to_owned).chain(self.credentials.iter().cloned()).collect()
    }

    /// What to mask in an MCP server's results. An OpenAPI function masks its own.
    pub fn masked_in_results(&self) -> Option<Secrets> {
        let Kind::Mcp { server, .. } = &self.kind else { return None };
        let mut masked = Secrets::default();
        self.credentials.iter().for_each(|credential| masked.add(credential, Scope::Everywhere));
        if let Server::Http { headers, .. } = server {
            for (name, value) in headers {
                masked.add_header(&String::from_utf8_lossy(value.as_bytes()), Scope::of(name.as_str()));
            }
        }
        Some(masked).filter(|masked| *masked != Secrets::default())
    }

    /// A source from the command line.
    pub fn unnamed(kind: Kind) -> Self {
        Self::new(None, kind, Some(CircuitBreakerSettings::default()))
    }

    /// The API of `--openapi`.
    pub fn of_api(document: String, base_url: Option<String>) -> anyhow::Result<Self> {
        if base_url.as_deref().is_some_and(|url| checked_url("", url).is_err()) {
            anyhow::bail!("--base-url must begin with http:// or https://");
        }
        let table = Table { openapi: Some(document), base_url, ..Table::default() };
        Ok(Self::unnamed(table.into_kind(&std::env::current_dir()?)?))
    }
}

/// A source as the file has it.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `openapi`, `command` or `url`")]
pub(super) struct Table {
    openapi: Option<String>,
    command: Option<Vec<String>>,
    url: Option<String>,
    base_url: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    query: Option<BTreeMap<String, String>>,
    hide: Option<Vec<String>>,
    idempotency_header: Option<String>,
    max_response_bytes: Option<usize>,
    env: Option<BTreeMap<String, String>>,
    cwd: Option<PathBuf>,
    trust_annotations: Option<bool>,
    breaker: Option<Switch<CircuitBreakerSettings>>,
}

impl Table {
    /// Paths are relative to `folder`.
    pub(super) fn into_settings(mut self, name: &str, folder: &Path) -> Result<SourceSettings, SettingsError> {
        if !(1..=MAX_NAME).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            let problem = format!("must have a name of up to {MAX_NAME} ASCII letters, digits and `_`, with no `-`");
            return Err(SettingsError::new("", problem));
        }
        let breaker = self.breaker.take().map_or_else(|| Some(CircuitBreakerSettings::default()), |switch| switch.0);
        breaker.as_ref().map(CircuitBreakerSettings::build).transpose().map_err(|error| error.under("breaker"))?;
        Ok(SourceSettings::new(Some(name.to_owned()), self.into_kind(folder)?, breaker))
    }

    fn into_kind(self, folder: &Path) -> Result<Kind, SettingsError> {
        self.check_keys()?;
        let (headers, query) = (self.headers.unwrap_or_default(), self.query.unwrap_or_default());
        let parsed_headers = headers.iter().map(checked_header).collect::<Result<_, _>>()?;
        query.values().for_each(|value| secrets::add(value));
        let server = match (self.openapi, self.command, self.url) {
            (Some(document), None, None) => {
                let document = if document.contains("://") {
                    Location::Url(checked_url("openapi", &document)?)
                } else {
                    Location::File(folder.join(document))
                };
                if self.max_response_bytes == Some(0) {
                    return Err(SettingsError::new("max_response_bytes", "must be at least 1"));
                }
                return Ok(Kind::OpenApi(Api {
                    document,
                    base_url: self.base_url.map(|url| checked_url("base_url", &url)).transpose()?,
                    headers: headers.into_iter().map(|(name, value)| (name, value.trim().to_owned())).collect(),
                    query,
                    hide: self.hide.unwrap_or_default(),
                    idempotency_header: self.idempotency_header,
                    max_response_bytes: self.max_response_bytes,
                }));
            }
            (None, Some(command), None) => {
                let Some(program) = command.first().filter(|program| !program.is_empty()).map(Path::new) else {
                    return Err(SettingsError::new("command", "must begin with a program"));
                };
                // A bare name is looked for on the PATH.
                let program = if program.components().count() > 1 { folder.join(program) } else { program.to_owned() };
                let variables = self.env.unwrap_or_default();
                let folder = self.cwd.map_or_else(|| folder.to_owned(), |cwd| folder.join(cwd));
                let command = [program.into()].into_iter().chain(command[1..].iter().map(Into::into)).collect();
                Server::Process { command, environment: Environment::Only { variables, folder } }
            }
            (None, None, Some(url)) => Server::Http { url: checked_url("url", &url)?, headers: parsed_headers },
            _ => return Err(SettingsError::new("", "must have exactly one of `openapi`, `command` and `url`")),
        };
        Ok(Kind::Mcp { server, trust_annotations: self.trust_annotations.unwrap_or(false) })
    }

    /// A key of another kind of source would do nothing, without a word.
    fn check_keys(&self) -> Result<(), SettingsError> {
        let kinds =
            [("openapi", self.openapi.is_some()), ("command", self.command.is_some()), ("url", self.url.is_some())];
        let Some((kind, _)) = kinds.into_iter().find(|(_, is_given)| *is_given) else { return Ok(()) };
        let keys: [(_, _, &[_]); 9] = [
            ("base_url", self.base_url.is_some(), &["openapi"]),
            ("query", self.query.is_some(), &["openapi"]),
            ("hide", self.hide.is_some(), &["openapi"]),
            ("idempotency_header", self.idempotency_header.is_some(), &["openapi"]),
            ("max_response_bytes", self.max_response_bytes.is_some(), &["openapi"]),
            ("headers", self.headers.is_some(), &["openapi", "url"]),
            ("env", self.env.is_some(), &["command"]),
            ("cwd", self.cwd.is_some(), &["command"]),
            ("trust_annotations", self.trust_annotations.is_some(), &["command", "url"]),
        ];
        keys.into_iter().find(|(_, is_given, kinds)| *is_given && !kinds.contains(&kind)).map_or(
            Ok(()),
            |(key, _, kinds)| {
                Err(SettingsError::new(key, format!("is only for a source with `{}`", kinds.join("` or `"))))
            },
        )
    }
}

fn checked_url(key: &str, url: &str) -> Result<String, SettingsError> {
    secrets::add_in_urls(url);
    let is_usable = url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    is_usable
        .then(|| url.trim().to_owned())
        .ok_or_else(|| SettingsError::new(key, "must be a URL that begins with http:// or https://"))
}

fn checked_header((name, value): (&String, &String)) -> Result<(HeaderName, HeaderValue), SettingsError> {
    secrets::add_header(value);
    let bad = |problem| SettingsError::new(name, problem).under("headers");
    let value = value.trim().parse().map_err(|_| bad("must have no line break or other control character"))?;
    // A whole header in the place of its name must not be quoted.
    Ok((name.parse().map_err(|_| SettingsError::new("headers", "has a key that is not a header's name"))?, value))
}
