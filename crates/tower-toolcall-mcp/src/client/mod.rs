mod call;
mod connection;
mod failure;
mod listing;
mod names;
mod result;

use std::{fmt, io, process::Command, sync::Arc, time::Duration};

use futures_util::FutureExt;
use http::{HeaderName, HeaderValue};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tower_toolcall::{Error, ErrorKind, Tools};

use self::connection::{Connection, Endpoint};

/// Makes an MCP server's tools a registry, so that they get checks, timeouts, layers and plans.
///
/// ```no_run
/// use std::process::Command;
///
/// use tower_toolcall::layer::CircuitBreakerLayer;
/// use tower_toolcall_mcp::Client;
///
/// # async fn connect() -> Result<(), tower_toolcall::Error> {
/// let remote = Client::stdio(Command::new("notes-server")).namespace("notes").connect().await?;
/// let tools = remote.tools.layer(CircuitBreakerLayer::new());
/// # Ok(()) }
/// ```
pub struct Client {
    endpoint: Endpoint,
    namespace: Option<String>,
    is_trusted: bool,
    connect_timeout: Duration,
}

/// What a server offered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Remote {
    /// Its tools. The connection closes, and a child process ends, when the last of them is dropped.
    pub tools: Tools,
    /// Those that cannot be used. Each is also logged as a warning.
    pub skipped: Vec<Skipped>,
}

/// A tool that was left out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// The server's name for it.
    pub name: String,
    /// What is wrong with it.
    pub reason: String,
}

impl Client {
    /// A server that runs as a child process. It is started again if it dies.
    pub fn stdio(command: Command) -> Self {
        Self::new(Endpoint::process(command))
    }

    /// A server that speaks streamable HTTP.
    pub fn http(url: impl Into<String>) -> Self {
        Self::http_with_headers(url, [])
    }

    /// Like [`http`](Self::http), with headers for every request, such as `Authorization`.
    pub fn http_with_headers(
        url: impl Into<String>,
        headers: impl IntoIterator<Item = (HeaderName, HeaderValue)>,
    ) -> Self {
        let hidden = headers.into_iter().map(|(name, mut value)| {
            value.set_sensitive(true);
            (name, value)
        });
        // rmcp would send a call again in the new session, whatever its effect.
        let config = StreamableHttpClientTransportConfig::with_uri(url.into()).reinit_on_expired_session(false);
        Self::new(Endpoint::Http(config.custom_headers(hidden.collect())))
    }

    /// A server on any stream, such as a Unix socket. `open` is called for each connection.
    pub fn stream<F, S>(open: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<S>> + Send + 'static,
        S: AsyncRead + AsyncWrite + Send + 'static,
    {
        Self::new(Endpoint::Stream(Box::new(move || open().map(|stream| Ok(Box::pin(stream?) as _)).boxed())))
    }

    fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, namespace: None, is_trusted: false, connect_timeout: Duration::from_secs(30) }
    }

    /// Names each tool `{namespace}-{name}`. Unlike [`Tools::nest`], it shortens a name that gets too long.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Believes the server about which tools are read-only or idempotent, so that those can be retried.
    ///
    /// If it is a [`Server`](crate::Server), its error codes are believed too. By default every tool writes.
    pub fn trust_annotations(mut self) -> Self {
        self.is_trusted = true;
        self
    }

    /// Sets how long connecting may take, and then listing the tools. The default is 30 seconds each.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Connects, and lists the tools.
    pub async fn connect(self) -> Result<Remote, Error> {
        let connection = Arc::new(Connection::new(self.endpoint, self.connect_timeout));
        let session = connection.session().await?;
        let listed = tokio::time::timeout(self.connect_timeout, listing::fetch(&session))
            .await
            .map_err(|_| Error::new(ErrorKind::Timeout, "The MCP server took too long to list its tools."))??;
        Ok(listing::register(&listed, &connection, self.namespace.as_deref(), self.is_trusted))
    }
}

/// Leaves out the endpoint, whose address, arguments or environment may hold a secret.
impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Client");
        fields.field("namespace", &self.namespace).field("is_trusted", &self.is_trusted).finish_non_exhaustive()
    }
}
