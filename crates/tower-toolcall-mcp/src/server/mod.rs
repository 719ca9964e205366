mod aliases;
mod awaited;
mod caller;
mod changes;
mod disconnect;
mod handler;
mod http;
mod keep_alive;
mod key;
mod listing;
mod numbers;
mod pages;
mod progress;
mod result;

use std::{io, time::Duration};

use rmcp::{
    ServiceExt,
    model::{Implementation, ServerCapabilities, ServerConfig},
    service::ServerInitializeError,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tower_toolcall::{Caller, Search, plan::Dispatcher};

pub use self::http::HttpService;
use self::{aliases::Aliases, caller::Identify, handler::Handler};

/// Offers functions to MCP clients. Each call goes through the functions' checks, layers and rules.
///
/// ```no_run
/// use tower_toolcall::Tools;
/// use tower_toolcall_mcp::Server;
///
/// # async fn serve(tools: Tools) -> std::io::Result<()> {
/// let app: axum::Router = axum::Router::new().nest_service("/mcp", Server::new(tools.clone()).into_http());
/// // or
/// Server::new(tools).serve_stdio().await
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Server {
    dispatcher: Dispatcher,
    search: Option<Search>,
    page_size: usize,
    info: ServerConfig,
    identify: Identify,
    aliases: Aliases,
    hosts: Vec<String>,
    origins: Vec<String>,
    body_timeout: Duration,
}

impl Server {
    /// Creates a server for a registry, a [`Catalogue`](tower_toolcall::Catalogue), or a [`Dispatcher`] with rules.
    pub fn new(tools: impl Into<Dispatcher>) -> Self {
        let loopback = ["localhost", "127.0.0.1", "[::1]"];
        let server = Self {
            dispatcher: tools.into(),
            search: None,
            page_size: 1000,
            info: ServerConfig::new(ServerCapabilities::builder().enable_tools().build()),
            identify: Identify::new(|_| None),
            aliases: Aliases::default(),
            hosts: loopback.map(str::to_owned).into(),
            origins: loopback.map(|host| format!("http://{host}:*")).into(),
            body_timeout: Duration::from_secs(30),
        };
        server.named(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
    }

    /// Sets the name and version that clients are told.
    pub fn named(mut self, name: impl Into<String>, version: impl Into<String>) -> Self {
        self.info.server_info = Implementation::new(name, version);
        self
    }

    /// Sets the instructions that tell a client's model how to use the functions.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.info.instructions = Some(instructions.into());
        self
    }

    /// Lists three tools in place of all the functions: one that finds functions, one that calls reads, and one that
    /// calls the rest.
    pub fn search(mut self, search: Search) -> Self {
        self.search = Some(search.separate_reads());
        self
    }

    /// Sets how many tools one page of the list has. The default is 1,000, since some clients read only the first page.
    pub fn page_size(mut self, tools: usize) -> Self {
        self.page_size = tools.max(1);
        self
    }

    /// Derives each call's [`Caller`] from the HTTP request's extension of type `E`, which your authentication layer
    /// adds.
    ///
    /// A request without that extension is not refused: it only gets no caller from here.
    ///
    /// ```
    /// use tower_toolcall::Tools;
    /// use tower_toolcall_mcp::Server;
    ///
    /// #[derive(Clone)]
    /// struct User {
    ///     id: String,
    /// }
    ///
    /// let service = Server::new(Tools::new()).caller(|user: &User| user.id.clone()).into_http();
    /// ```
    pub fn caller<E, C>(mut self, caller: impl Fn(&E) -> C + Send + Sync + 'static) -> Self
    where
        E: Send + Sync + 'static,
        C: Into<Caller>,
    {
        self.identify = Identify::new(move |extensions| Some(caller(extensions.get()?).into()));
        self
    }

    /// Sets one caller for every call, in place of [`caller`](Self::caller). Use this on stdio, which has one client.
    pub fn on_behalf_of(mut self, caller: impl Into<Caller>) -> Self {
        let caller = caller.into();
        self.identify = Identify::new(move |_| Some(caller.clone()));
        self
    }

    /// Presents the functions of a [live client](crate::Client::connect_live) as their own server does, for a proxy.
    ///
    /// Clients get that server's instructions, and its names for the tools, dots included, with their titles,
    /// annotations and icons.
    #[cfg(feature = "client")]
    pub fn standing_in_for(mut self, listing: crate::Listing) -> Self {
        self.info.instructions = listing.instructions();
        self.aliases = Aliases::of(listing);
        self
    }

    /// Turns off the checks of `Host` and `Origin`. Use this only behind a layer that checks them, or that requires a
    /// token.
    pub fn allow_any_host_and_origin(mut self) -> Self {
        (self.hosts, self.origins) = (Vec::new(), Vec::new());
        self
    }

    /// Accepts another `Host` besides the loopback ones. A host without a port, such as `tools.example.com`, is
    /// accepted on any port.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Accepts another `Origin` besides the loopback ones, such as `https://app.example.com`. The port `*` matches any
    /// port.
    ///
    /// # Panics
    ///
    /// If it does not start with `http://` or `https://`.
    #[track_caller]
    pub fn allow_origin(mut self, origin: &str) -> Self {
        self.origins.push(http::with_port(origin));
        self
    }

    /// Sets how long the whole body of an HTTP request may take to arrive. The default is 30 s.
    pub fn body_timeout(mut self, timeout: Duration) -> Self {
        self.body_timeout = timeout;
        self
    }

    /// Returns a tower service that speaks MCP's streamable HTTP transport.
    ///
    /// A request's extensions reach functions, rules and [`Tools::restrict`](tower_toolcall::Tools::restrict).
    pub fn into_http(self) -> HttpService {
        HttpService::new(Handler::new(&self), self.hosts, self.origins, self.body_timeout)
    }

    /// Serves on standard input and output, until the client closes the input and the running writes have ended.
    ///
    /// Standard output carries the protocol, so log to standard error.
    ///
    /// # Errors
    ///
    /// Fails if the handshake fails, or if the task that serves the client panics. It is not an error for the client to
    /// close the connection.
    pub async fn serve_stdio(self) -> io::Result<()> {
        let (input, output) = rmcp::transport::stdio();
        self.serve(input, output).await
    }

    /// Serves one client on any pair of streams, as [`serve_stdio`](Self::serve_stdio) does.
    ///
    /// # Errors
    ///
    /// The same as those of [`serve_stdio`](Self::serve_stdio).
    pub async fn serve(
        self,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<()> {
        let handler = Handler::new(&self);
        let watch = handler.watch(self.identify.call_with(::http::Extensions::new()).map_err(io::Error::other)?);
        let input = handler.awaited().until_the_end_of(input);
        let ended = match handler.serve((input, output)).await {
            Ok(running) => {
                let telling = changes::tell_unasked(watch, running.peer().clone());
                tokio::select! {
                    ended = running.waiting() => ended.map(drop).map_err(io::Error::other),
                    never = telling => match never {},
                }
            }
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(io::Error::other(error)),
        };
        self.dispatcher.writes_finished().await;
        ended
    }
}
