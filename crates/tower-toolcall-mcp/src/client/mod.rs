mod call;
mod connection;
mod effects;
mod failure;
mod handshake;
mod list;
mod live;
mod names;
mod registry;
mod result;
mod session;
mod task;
mod transport;

use std::{fmt, io, process::Command, sync::Arc, time::Duration};

use futures_util::FutureExt;
use http::{HeaderName, HeaderValue};
use tokio::io::{AsyncRead, AsyncWrite};
use tower_toolcall::{Effect, Error, Tools};

use self::{
    connection::Connection,
    effects::Effects,
    registry::Registrar,
    session::Session,
    transport::{Address, Endpoint, Program},
};
pub use self::{
    live::{Listing, Live},
    result::ToolError,
};

/// Connects to an MCP server and turns its tools into a registry, so that they get checks, timeouts, layers and plans.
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
#[must_use]
pub struct Client {
    endpoint: Endpoint,
    namespace: Option<String>,
    effects: Effects,
    timeouts: Timeouts,
}

#[derive(Clone, Copy)]
struct Timeouts {
    connect: Duration,
    hang: Duration,
    list: Duration,
}

/// The tools that a server offered when [`Client::connect`] connected to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Remote {
    /// The server's tools. The connection closes, and a child process ends, when the last of them is dropped.
    pub tools: Tools,
    /// The tools that cannot be used. Each is also logged as a warning.
    pub skipped: Vec<Skipped>,
    /// What the server wants a model to know about its tools. Read it before you pass it to a model.
    pub instructions: Option<String>,
}

/// A server's tool that was left out of the registry, for example because its schema is unusable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// The server's name for it.
    pub name: String,
    /// What is wrong with it.
    pub reason: String,
}

impl Client {
    /// Creates a client that runs its server as a child process. The process is started again if it dies or hangs.
    pub fn stdio(command: Command) -> Self {
        Self::new(Endpoint::Process(Program::new(command)))
    }

    /// Creates a client for a server that speaks streamable HTTP.
    pub fn http(url: impl Into<String>) -> Self {
        Self::http_with_headers(url, [])
    }

    /// Creates an HTTP client that sends `headers`, such as `Authorization`, with every request.
    pub fn http_with_headers(
        url: impl Into<String>,
        headers: impl IntoIterator<Item = (HeaderName, HeaderValue)>,
    ) -> Self {
        Self::new(Endpoint::Http(Address::new(&url.into(), headers.into_iter().collect())))
    }

    /// Creates a client for a server on any byte stream, such as a Unix socket. `open` is called for each connection.
    pub fn stream<F, S>(open: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<S>> + Send + 'static,
        S: AsyncRead + AsyncWrite + Send + 'static,
    {
        Self::new(Endpoint::Stream(Box::new(move || open().map(|stream| Ok(Box::pin(stream?) as _)).boxed())))
    }

    fn new(endpoint: Endpoint) -> Self {
        let timeouts =
            Timeouts { connect: Duration::from_secs(30), hang: Duration::from_secs(30), list: Duration::ZERO };
        Self { endpoint, namespace: None, effects: Effects::default(), timeouts }
    }

    /// Names each tool `{namespace}-{name}`. Unlike [`Tools::nest`], it shortens a name that gets too long.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Believes the server about which tools are read-only or idempotent, so that those can be retried.
    ///
    /// By default every tool counts as a write. If the server is a [`Server`](crate::Server) of this crate, its error
    /// codes are believed too.
    pub fn trust_annotations(mut self) -> Self {
        self.effects.is_trusted = true;
        self
    }

    /// Treats a result with `isError` as the tool's final answer, and not as a write of unknown outcome.
    ///
    /// Use this in a proxy, so that its client sees what it would have seen from the server itself. A write that fails
    /// with `isError` is then `UPSTREAM_ERROR` in place of `OUTCOME_UNKNOWN`. No layer retries it, but its caller may
    /// send it again. A [`Server`](crate::Server) gives its client the tool's text, with no envelope.
    ///
    /// A result that holds an envelope which says that the write may have happened is still `OUTCOME_UNKNOWN`.
    pub fn pass_on_errors(mut self) -> Self {
        self.effects.passes_on_errors = true;
        self
    }

    /// Keeps a result's text blocks as the server sent them, under `$content`.
    ///
    /// By default, text blocks are joined, and those that only repeat the structured content are dropped. Use this in a
    /// proxy, so that a [`Server`](crate::Server) can give its own client the same blocks.
    pub fn keep_blocks(mut self) -> Self {
        self.effects.keeps_blocks = true;
        self
    }

    /// Sets the effect of one tool, whatever the server says. `tool` is the server's name for it, and must be in its
    /// list.
    pub fn effect(mut self, tool: impl Into<String>, effect: Effect) -> Self {
        self.effects.named.insert(tool.into(), effect);
        self
    }

    /// Chooses the effect of each tool that [`effect`](Self::effect) does not name, including tools that are added
    /// later.
    ///
    /// `choose` gets the server's name for a tool, and returns `None` to leave the tool as it is.
    ///
    /// ```
    /// use tower_toolcall::Effect;
    /// use tower_toolcall_mcp::Client;
    ///
    /// let client = Client::http("http://127.0.0.1:3000/mcp")
    ///     .effects(|name| name.starts_with("search_").then_some(Effect::ReadOnly));
    /// ```
    pub fn effects(mut self, choose: impl Fn(&str) -> Option<Effect> + Send + Sync + 'static) -> Self {
        self.effects.choose = Some(Arc::new(choose));
        self
    }

    /// Sets how long connecting may take, and then listing the tools. The default is 30 seconds each.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.connect = timeout;
        self
    }

    /// Sets how long a process or a stream may leave both a call and a probe unanswered before it is replaced. The
    /// default is 30 seconds.
    pub fn hang_timeout(mut self, timeout: Duration) -> Self {
        self.timeouts.hang = timeout;
        self
    }

    /// Sets how long to rely on the list of tools of an HTTP server that announces neither changes nor restarts.
    ///
    /// After that time, the list is read again before a call whose tool is a read or idempotent only by the server's
    /// annotations. The default is zero, and the list's own `ttlMs` applies if that is longer. A longer time saves
    /// requests, but within it a read that has become a write runs once as a read.
    pub fn list_ttl(mut self, ttl: Duration) -> Self {
        self.timeouts.list = ttl;
        self
    }

    /// Connects, and returns the tools that the server has now.
    ///
    /// If the server later turns a read or an idempotent tool into a write, calls of that tool fail as `NOT_RUN`. To
    /// follow such changes, use [`connect_live`](Self::connect_live).
    ///
    /// ```no_run
    /// use tower_toolcall_mcp::{Client, Skipped};
    ///
    /// # async fn connect() -> Result<(), tower_toolcall::Error> {
    /// let remote = Client::http("http://127.0.0.1:3000/mcp").connect().await?;
    /// for Skipped { name, reason, .. } in &remote.skipped {
    ///     eprintln!("{name:?} was left out: {reason}");
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - `MISCONFIGURED` if the URL is not usable, the process cannot be started, the server speaks no known revision
    ///   of the protocol, or [`effect`](Self::effect) names a tool that the server does not list.
    /// - `NETWORK_ERROR` if the server cannot be reached, and `TIMEOUT` if it takes longer than
    ///   [`connect_timeout`](Self::connect_timeout).
    /// - `UPSTREAM_ERROR` if its list of tools cannot be read, or passes 1,000 pages, 10,000 tools or 64 MiB.
    /// - The code for an HTTP server's status, such as `DENIED` or `RATE_LIMITED`.
    pub async fn connect(self) -> Result<Remote, Error> {
        let (mut registrar, session) = self.open().await?;
        let (tools, skipped) = registrar.register(&session.last_list());
        Ok(Remote { tools, skipped, instructions: session.peer().greeting.instructions.clone() })
    }

    /// Connects, and returns a catalogue that follows the server's list of tools. It reconnects if the server is lost.
    ///
    /// ```no_run
    /// use tower_toolcall::layer::CircuitBreakerLayer;
    /// use tower_toolcall_mcp::Client;
    ///
    /// # async fn connect() -> Result<(), tower_toolcall::Error> {
    /// let crm = Client::http("http://127.0.0.1:3000/mcp").namespace("crm").connect_live().await?;
    /// let functions = crm.catalogue.layer(CircuitBreakerLayer::new()).writes_need_approval();
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The same as those of [`connect`](Self::connect). Only the first connection has to succeed.
    pub async fn connect_live(self) -> Result<Live, Error> {
        let (registrar, session) = self.open().await?;
        Ok(Live::start(registrar, &session))
    }

    async fn open(self) -> Result<(Registrar, Arc<Session>), Error> {
        let connection = Arc::new(Connection::new(self.endpoint, self.timeouts));
        let session = connection.session().await?;
        self.effects.check_names(&session.last_list())?;
        let (effects, namespace) = (Arc::new(self.effects), self.namespace);
        Ok((Registrar { connection, effects, namespace, made: Default::default() }, session))
    }
}

/// Leaves out the endpoint, whose address, arguments or environment may hold a secret.
impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Client");
        fields.field("namespace", &self.namespace).field("is_trusted", &self.effects.is_trusted).finish_non_exhaustive()
    }
}
