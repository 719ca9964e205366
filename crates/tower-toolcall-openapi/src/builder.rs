//! The settings, and the registry that they make of a document.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use http_body_util::Full;
use tower::{BoxError, Service};
use tower_toolcall::{__private::is_name_char, Tools};

use crate::{
    OpenApiError, Operation,
    address::Servers,
    call::{self, Transport, Upstream},
    document::{self, Document},
    operation::{Hideable, Reader, api_keys, names::MAX_NAMESPACE_LEN, operations},
    schema::Patterns,
    secrets::{Scope, Secrets},
};

type Customize = dyn Fn(&mut Operation) + Send + Sync;

/// A builder that turns an OpenAPI document into functions. Clones share the document.
///
/// Any tower HTTP service can take the requests, so an axum app can offer its own router with no socket:
///
/// ```
/// use axum::{Router, extract::Path, routing::get};
/// use serde_json::json;
/// use tower_toolcall_openapi::OpenApi;
///
/// const DOCUMENT: &str = "
/// openapi: 3.1.0
/// paths:
///   /greetings/{name}:
///     get:
///       operationId: greet
///       parameters: [{name: name, in: path, schema: {type: string}}]
/// ";
///
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// let app = Router::new().route("/greetings/{name}", get(async |Path(name): Path<String>| format!("Hello, {name}.")));
/// let tools = OpenApi::from_text(DOCUMENT)?.transport(app).tools()?;
///
/// assert_eq!(tools.invoke::<String>("greet", json!({"name": "Zoë"})).await?.data(), "Hello, Zoë.");
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct OpenApi {
    document: Arc<Document>,
    base_url: Option<String>,
    fetched_from: Option<String>,
    headers: Vec<(String, String)>,
    query: Vec<(String, String)>,
    secrets: Secrets,
    hidden: Vec<String>,
    idempotency_header: Option<String>,
    namespace: Option<String>,
    max_response_bytes: usize,
    max_definition_bytes: usize,
    customizers: Vec<Arc<Customize>>,
    transport: Transport,
}

/// The functions that [`OpenApi::build`] made from a document, and the operations that it left out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Functions {
    /// The registry, with a function for each of `operations`.
    pub tools: Tools,
    /// The operations that became functions.
    pub operations: Vec<Operation>,
    /// The operations that could not be converted.
    pub skipped: Vec<Skipped>,
}

/// An operation that could not be made a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// The name that its function would have had.
    pub name: String,
    /// Its HTTP method.
    pub method: Method,
    /// Its path as the document has it.
    pub path: String,
    /// Why the operation could not be converted.
    pub reason: String,
}

impl OpenApi {
    /// The size above which a document is refused. The files that it refers to count towards it.
    pub const MAX_BYTES: usize = document::MAX_BYTES;

    /// Reads a JSON or YAML file, and the files in or under its folder that its `$ref`s name. This blocks.
    ///
    /// # Errors
    ///
    /// [`OpenApiError::Document`] if the file cannot be read, or for any of the reasons of
    /// [`from_bytes`](Self::from_bytes).
    pub fn from_path(path: impl AsRef<Path>) -> Result<Self, OpenApiError> {
        let path = path.as_ref();
        Document::from_path(path).map(Self::new).map_err(|reason| unusable(Some(path), reason))
    }

    /// Reads JSON or YAML from text. An operation whose `$ref` names another file is skipped.
    ///
    /// # Errors
    ///
    /// [`OpenApiError::Document`] for any of the reasons of [`from_bytes`](Self::from_bytes).
    pub fn from_text(text: &str) -> Result<Self, OpenApiError> {
        Self::from_bytes(text.as_bytes())
    }

    /// Reads JSON or YAML from bytes, such as a download. They must be UTF-8, or UTF-16 with a byte-order mark.
    ///
    /// # Errors
    ///
    /// [`OpenApiError::Document`] if the document cannot be parsed, is not OpenAPI or Swagger of a supported version,
    /// or passes a limit on its size, depth or YAML aliases.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, OpenApiError> {
        Document::from_bytes(bytes).map(Self::new).map_err(|reason| unusable(None, reason))
    }

    fn new(document: Document) -> Self {
        Self {
            document: Arc::new(document),
            base_url: None,
            fetched_from: None,
            headers: Vec::new(),
            query: Vec::new(),
            secrets: Secrets::default(),
            hidden: Vec::new(),
            idempotency_header: None,
            namespace: None,
            max_response_bytes: 8 << 20,
            max_definition_bytes: 64 << 10,
            customizers: Vec::new(),
            transport: Transport::default(),
        }
    }

    /// Returns the API's title, if the document has one.
    pub fn title(&self) -> Option<&str> {
        self.document.root["info"]["title"].as_str()
    }

    /// Returns the document's file and each file that it refers to. A change to any of them may change the functions.
    pub fn files(&self) -> &[PathBuf] {
        &self.document.paths
    }

    /// Sets the API's address, in place of every `servers` entry, `host` and `basePath` of the document.
    ///
    /// A password or a [query](Self::query) in the URL is sent with every request.
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.base_url = Some(url.into());
        self
    }

    /// Sets the URL that the document came from. A relative `servers` entry is resolved against it.
    pub fn fetched_from(mut self, url: impl Into<String>) -> Self {
        self.fetched_from = Some(url.into());
        self
    }

    /// Sends a header with every request. The model cannot set it, and its value is [sensitive](Self::sensitive).
    ///
    /// It is a [secret](Self::secret) if the document has it as an API key, or its name has a word such as `auth`, `key`
    /// or `token`.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends a query parameter with every request. Its value is protected as that of a [header](Self::header) is.
    pub fn query(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.query.push((name.into(), value.into()));
        self
    }

    /// Redacts `value` from results, if it has at least eight bytes, and from error bodies, if it has at least four.
    pub fn secret(mut self, value: impl Into<String>) -> Self {
        self.secrets.add(&value.into(), Scope::Everywhere);
        self
    }

    /// Redacts `value` from error bodies only. Use this for a value that a result may rightly hold, such as an
    /// account's id.
    pub fn sensitive(mut self, value: impl Into<String>) -> Self {
        self.secrets.add(&value.into(), Scope::Errors);
        self
    }

    /// Keeps a parameter, or a property at the top of a body, from the model in every operation. It is not sent.
    ///
    /// `name` is as the document has it. One that no operation has is an error, since a typo must not expose it.
    pub fn hide(mut self, name: impl Into<String>) -> Self {
        self.hidden.push(name.into());
        self
    }

    /// Names the header in which the API takes an idempotency key, if its document does not declare `Idempotency-Key`.
    ///
    /// Every write then has a key, and a failed attempt is sent again with it. So name one only if the API honours it.
    pub fn idempotency_header(mut self, name: impl Into<String>) -> Self {
        self.idempotency_header = Some(name.into());
        self
    }

    /// Names each function `{namespace}-{name}`. Unlike [`Tools::nest`], this shortens a name that would be too long.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Sets the size above which a response is an error. The default is 8 MiB.
    pub fn max_response_bytes(mut self, bytes: usize) -> Self {
        self.max_response_bytes = bytes;
        self
    }

    /// Sets about how large the schema of one function's arguments may be. The default is 64 KiB.
    ///
    /// Past half of that it loses descriptions. One that is still too large loses its deepest objects, which are left
    /// for the API to check.
    pub fn max_definition_bytes(mut self, bytes: usize) -> Self {
        self.max_definition_bytes = bytes;
        self
    }

    /// Lets `customize` change each operation before its function is made.
    ///
    /// ```
    /// use tower_toolcall::Effect;
    /// use tower_toolcall_openapi::OpenApi;
    ///
    /// fn corrected(api: OpenApi) -> OpenApi {
    ///     api.customize(|operation| {
    ///         if operation.path().ends_with("/search") {
    ///             operation.set_effect(Effect::ReadOnly);
    ///         }
    ///     })
    /// }
    /// ```
    pub fn customize(mut self, customize: impl Fn(&mut Operation) + Send + Sync + 'static) -> Self {
        self.customizers.push(Arc::new(customize));
        self
    }

    /// Sends requests through `service` in place of reqwest. It must not retry or follow redirects.
    ///
    /// If neither the document nor [`base_url`](Self::base_url) names a host, a request's URI is only a path.
    pub fn transport<S, B>(mut self, service: S) -> Self
    where
        S: Service<Request<Full<Bytes>>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        self.transport = Transport::new(service);
        self
    }

    /// Returns a registry with a function for each operation. An operation that is skipped is logged at `WARN`.
    ///
    /// # Errors
    ///
    /// The same as those of [`build`](Self::build).
    pub fn tools(self) -> Result<Tools, OpenApiError> {
        let Functions { tools, skipped, .. } = self.build()?;
        for Skipped { name, reason, .. } in skipped {
            tracing::warn!(name, reason, "an OpenAPI operation was skipped");
        }
        Ok(tools)
    }

    /// Returns the registry, together with the operation behind each function and the operations that were skipped.
    ///
    /// ```
    /// use tower_toolcall_openapi::{OpenApi, Skipped};
    ///
    /// const DOCUMENT: &str = "
    /// openapi: 3.1.0
    /// paths:
    ///   /orders: {get: {operationId: listOrders}}
    ///   /stock: {get: {operationId: getStock, parameters: [{in: query}]}}
    /// ";
    ///
    /// let functions = OpenApi::from_text(DOCUMENT)?.base_url("https://shop.example.com").build()?;
    /// assert_eq!(functions.operations[0].name(), "listOrders");
    ///
    /// let Skipped { name, reason, .. } = &functions.skipped[0];
    /// assert_eq!(name, "getStock");
    /// assert!(reason.contains("no name"));
    /// # Ok::<_, tower_toolcall_openapi::OpenApiError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`OpenApiError::Setting`] if the API has no usable address, if a header or the namespace is not legal, or if
    ///   [`hide`](Self::hide) names something that no operation has.
    /// - [`OpenApiError::Document`] if the document's `paths` cannot be read, or hold no operation.
    pub fn build(self) -> Result<Functions, OpenApiError> {
        let (document, namespace) = (&*self.document, self.checked_namespace()?);
        let (base_url, fetched_from) = (self.base_url.as_deref(), self.fetched_from.as_deref());
        let mut servers = Servers::new(document, base_url, fetched_from, self.transport.needs_host())?;
        servers.main.query.extend(self.query.iter().cloned());
        let upstream = Arc::new(self.upstream(&servers)?);
        let key_header = self.idempotency_header.as_deref().map(|name| header_name("idempotency_header", name));
        let mut reader = Reader {
            document,
            servers: &servers,
            headers: &upstream.headers,
            hidden: &self.hidden,
            hideable: Hideable::default(),
            key_header: key_header.transpose()?,
            max_bytes: self.max_definition_bytes,
            patterns: Patterns::default(),
            total_bytes: 0,
        };
        let unusable = |reason| unusable(document.paths.first().map(PathBuf::as_path), reason);
        let found = operations(document, namespace).map_err(unusable)?;
        if found.is_empty() {
            return Err(unusable("it has no operations under `paths`".into()));
        }
        let mut functions = Functions { tools: Tools::new(), operations: Vec::new(), skipped: Vec::new() };
        for (mut operation, owners) in found {
            self.customizers.iter().for_each(|customize| customize(&mut operation));
            let added = owners.and_then(|owners| reader.read(&operation, owners)).and_then(|(definition, endpoint)| {
                let tool = call::tool(definition, endpoint, upstream.clone());
                tool.and_then(|tool| functions.tools.try_insert(tool)).map_err(|error| error.to_string())
            });
            match added {
                Ok(()) => functions.operations.push(operation),
                Err(reason) => {
                    let (name, path) = (operation.name().to_owned(), operation.path().to_owned());
                    functions.skipped.push(Skipped { name, method: operation.method().clone(), path, reason });
                }
            }
        }
        reader.hideable.check(&self.hidden).map_err(|reason| OpenApiError::setting("hide", reason))?;
        Ok(functions)
    }

    fn checked_namespace(&self) -> Result<Option<&str>, OpenApiError> {
        match self.namespace.as_deref() {
            Some(name) if !(1..=MAX_NAMESPACE_LEN).contains(&name.len()) || !name.chars().all(is_name_char) => {
                let reason = format!("must be 1 to {MAX_NAMESPACE_LEN} ASCII letters, digits, `_` and `-`");
                Err(OpenApiError::setting("namespace", reason))
            }
            namespace => Ok(namespace),
        }
    }

    fn upstream(&self, servers: &Servers) -> Result<Upstream, OpenApiError> {
        let (mut headers, mut secrets) = (HeaderMap::new(), self.secrets.clone());
        let basic =
            servers.main.credentials.as_ref().map(|credentials| format!("Basic {}", STANDARD.encode(credentials)));
        let scope = |name: &str| {
            let is_api_key = api_keys(&self.document).any(|(_, key)| key.eq_ignore_ascii_case(name));
            if is_api_key { Scope::Everywhere } else { Scope::of(name) }
        };
        let given = self.headers.iter().map(|(name, value)| (name.as_str(), value));
        for (name, value) in basic.iter().map(|basic| ("authorization", basic)).chain(given) {
            // A key that was read from a file ends in a line break.
            let value = value.trim();
            secrets.add_header(value, scope(name));
            let name = header_name("header", name)?;
            let mut value = HeaderValue::from_str(value).map_err(|_| {
                OpenApiError::setting("header", format!("{name:?} has a line break or another control character"))
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        servers.main.query.iter().for_each(|(name, value)| secrets.add(value, scope(name)));
        Ok(Upstream {
            transport: self.transport.clone(),
            headers,
            secrets,
            max_response_bytes: self.max_response_bytes,
        })
    }
}

/// The name is not quoted, as a whole `name: value` line may have been given for it.
fn header_name(setting: &'static str, name: &str) -> Result<HeaderName, OpenApiError> {
    name.parse().map_err(|_| OpenApiError::setting(setting, "has a name that is not legal for a header"))
}

fn unusable(path: Option<&Path>, reason: String) -> OpenApiError {
    OpenApiError::Document { name: path.map_or("the document".into(), |path| path.display().to_string()), reason }
}

impl fmt::Debug for OpenApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenApi")
            .field("title", &self.title())
            .field("namespace", &self.namespace)
            .finish_non_exhaustive()
    }
}
