//! Where each operation's requests go.

use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use crate::{
    OpenApiError,
    document::{Document, Version},
    text::{list, scalar},
};

/// What comes before an operation's path, and the query that every request has.
#[derive(Clone, Default)]
pub(crate) struct Address {
    /// Empty for a transport that needs none.
    origin: String,
    path: String,
    pub(crate) query: Vec<(String, String)>,
    /// A user and a password, joined as for Basic authentication.
    pub(crate) credentials: Option<String>,
}

impl Address {
    fn new(url: &Url) -> Option<Self> {
        let credentials = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let joined = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            percent_decode_str(&joined).decode_utf8_lossy().into_owned()
        });
        matches!(url.scheme(), "http" | "https").then(|| Self {
            origin: url.origin().ascii_serialization(),
            path: url.path().trim_end_matches('/').to_owned(),
            query: url.query_pairs().into_owned().collect(),
            credentials,
        })
    }

    pub(crate) fn prefix(&self) -> String {
        format!("{}{}", self.origin, self.path)
    }
}

pub(crate) struct Servers {
    pub(crate) main: Address,
    /// The user has given the address, so the document has no say.
    is_given: bool,
    fetched_from: Option<Url>,
}

impl Servers {
    pub(crate) fn new(
        document: &Document,
        base_url: Option<&str>,
        fetched_from: Option<&str>,
        needs_host: bool,
    ) -> Result<Self, OpenApiError> {
        let parse = |setting, url: &str| {
            let url = Url::parse(url).ok().and_then(|url| Some((Address::new(&url)?, url)));
            url.ok_or_else(|| OpenApiError::setting(setting, "is not a URL that starts with http:// or https://"))
        };
        if let Some(base_url) = base_url {
            return Ok(Self { main: parse("base_url", base_url)?.0, is_given: true, fetched_from: None });
        }
        let fetched_from = fetched_from.map(|url| parse("fetched_from", url)).transpose()?.map(|(_, url)| url);
        let missing = |why| OpenApiError::setting("base_url", format!("is needed, as {why}"));
        let written = match document.version {
            Version::Swagger => swagger_url(&document.root, fetched_from.as_ref()),
            _ => urls(&document.root).next().unwrap_or_else(|| "/".into()),
        };
        let main = resolve(&written, fetched_from.as_ref()).map_err(missing)?;
        if needs_host && main.origin.is_empty() {
            return Err(missing("the document names no host".into()));
        }
        Ok(Self { main, is_given: false, fetched_from })
    }

    /// The address of an operation. `owners` are it and its path item, either of which may have servers of its own.
    pub(crate) fn of(&self, owners: [&Value; 2]) -> Result<Address, String> {
        let owner = owners.into_iter().find(|owner| !self.is_given && urls(owner).next().is_some());
        let Some(owner) = owner else { return Ok(self.main.clone()) };
        let mut own = urls(owner).filter_map(|url| resolve(&url, self.fetched_from.as_ref()).ok());
        let own = own.find(|own| own.origin.is_empty() || own.origin == self.main.origin);
        let path = own.ok_or("it is on another host than the rest of the document; a `base_url` replaces both")?.path;
        Ok(Address { path, ..self.main.clone() })
    }
}

/// The URL of each server, with its variables at their defaults.
fn urls(owner: &Value) -> impl Iterator<Item = String> {
    list(&owner["servers"]).iter().filter_map(|server| {
        let url = server["url"].as_str().or(server.as_str())?.trim().to_owned();
        Some(server["variables"].as_object().into_iter().flatten().fold(url, |url, (name, variable)| {
            match scalar(&variable["default"]).or_else(|| scalar(&variable["enum"][0])) {
                Some(value) => url.replace(&format!("{{{name}}}"), &value),
                None => url,
            }
        }))
    })
}

fn swagger_url(root: &Value, fetched_from: Option<&Url>) -> String {
    let path = format!("/{}", root["basePath"].as_str().unwrap_or_default().trim_start_matches('/'));
    let Some(host) = root["host"].as_str().map(|host| host.trim_end_matches('/')) else { return path };
    let offers = |scheme: &str| list(&root["schemes"]).iter().any(|offered| offered == scheme);
    match () {
        () if host.contains("://") => format!("{host}{path}"),
        () if offers("https") => format!("https://{host}{path}"),
        () if offers("http") => format!("http://{host}{path}"),
        () => format!("{}://{host}{path}", fetched_from.map_or("https", Url::scheme)),
    }
}

fn resolve(written: &str, fetched_from: Option<&Url>) -> Result<Address, String> {
    let unusable = || format!("the document's server {written:?} is not a usable URL");
    let first = written.trim_start_matches("//").split('/').next().unwrap_or_default();
    let lacks_scheme = !written.contains("://") && first.trim_start_matches('.').contains(['.', ':']);
    let url = match fetched_from {
        _ if written.contains('{') => return Err(unusable()),
        _ if written.contains("://") => Url::parse(written),
        Some(base) if !lacks_scheme || written.starts_with("//") => base.join(written),
        _ if lacks_scheme => Url::parse(&format!("https://{}", written.trim_start_matches('/'))),
        _ => {
            let path = format!("/{}", written.trim_start_matches(['.', '/']));
            return Ok(Address { path: path.trim_end_matches('/').to_owned(), ..Address::default() });
        }
    };
    url.ok().as_ref().and_then(Address::new).ok_or_else(unusable)
}
