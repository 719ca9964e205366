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

/// Offers functions to MCP clients. Each call goes through their checks, layers and rules.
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
    /// Offers a registry, a [`Catalogue`](tower_toolcall::Catalogue), or a [`Dispatcher`] with rules.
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

    /// Tells a client's model how to use the functions.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.info.instructions = Some(instructions.into());
        self
    }

    /// Lists three tools in place of all the functions: one that finds them, one that calls reads, and one for the rest.
    #[must_use]
    pub fn search(mut self, search: Search) -> Self {
        self.search = Some(search.separate_reads());
        self
    }

    /// Sets how many tools one page of the list has. The default is 1,000, since some clients read only the first page.
    #[must_use]
    pub fn page_size(mut self, tools: usize) -> Self {
        self.page_size = tools.max(1);
        self
    }

    /// Takes the [`Caller`] from an HTTP request's extension of type `E`. A request without one gets none from here.
    pub fn caller<E, C>(mut self, caller: impl Fn(&E) -> C + Send + Sync + 'static) -> Self
    where
        E: Send + Sync + 'static,
        C: Into<Caller>,
    {
        self.identify = Identify::new(move |extensions| Some(caller(extensions.get()?).into()));
        self
    }

    /// Makes every call this caller's, in place of [`caller`](Self::caller). It is for stdio, which has one client.
    #[must_use]
    pub fn on_behalf_of(mut self, caller: impl Into<Caller>) -> Self {
        let caller = caller.into();
        self.identify = Identify::new(move |_| Some(caller.clone()));
        self
    }

    /// Lists the functions of a [live client](crate::Client::connect_live) as their own server does: with its names, dots
    /// included, its titles, annotations and icons, and its instructions.
    #[cfg(feature = "client")]
    #[must_use]
    pub fn standing_in_for(mut self, listing: crate::Listing) -> Self {
        self.info.instructions = listing.instructions();
        self.aliases = Aliases::of(listing);
        self
    }

    /// Checks neither `Host` nor `Origin`. It is for a server behind a layer that does, or that requires a token.
    #[must_use]
    pub fn allow_any_host_and_origin(mut self) -> Self {
        (self.hosts, self.origins) = (Vec::new(), Vec::new());
        self
    }

    /// Accepts a `Host` beside the loopback ones: `tools.example.com` on any port, or with a port.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Accepts an `Origin` beside the loopback ones, such as `https://app.example.com`. The port `*` is any.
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

    /// The streamable HTTP transport, as a tower service.
    ///
    /// A request's extensions reach functions, rules and [`Tools::restrict`](tower_toolcall::Tools::restrict).
    pub fn into_http(self) -> HttpService {
        HttpService::new(Handler::new(&self), self.hosts, self.origins, self.body_timeout)
    }

    /// Serves the process that started this one, until it closes standard input and running writes have ended.
    ///
    /// Standard output carries the protocol, so log to standard error.
    pub async fn serve_stdio(self) -> io::Result<()> {
        let (input, output) = rmcp::transport::stdio();
        self.serve(input, output).await
    }

    /// Like [`serve_stdio`](Self::serve_stdio), on any pair of streams.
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
