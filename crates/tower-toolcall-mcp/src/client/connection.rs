use std::{
    io,
    pin::Pin,
    process::{Command, Stdio},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use reqwest::redirect::Policy;
use rmcp::{
    Peer, RoleClient,
    model::{ClientConfig, Implementation, ProtocolVersion},
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    process::Child,
};
use tower_toolcall::{Error, ErrorKind};

use super::failure;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send {}

impl<S: AsyncRead + AsyncWrite + Send> Stream for S {}

type Opening = BoxFuture<'static, io::Result<Pin<Box<dyn Stream>>>>;

pub(super) enum Endpoint {
    Process(Mutex<tokio::process::Command>),
    Http(StreamableHttpClientTransportConfig),
    Stream(Box<dyn Fn() -> Opening + Send + Sync>),
}

impl Endpoint {
    pub(super) fn process(command: Command) -> Self {
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        Self::Process(Mutex::new(command))
    }

    async fn open(&self) -> Result<Session, Error> {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let newest =
            ClientLifecycleMode::Auto { preferred_versions, legacy_version: Some(ProtocolVersion::V_2025_11_25) };
        match self.open_as(newest).await {
            // Some older servers exit if the first request is not `initialize`.
            Err(_) if !matches!(self, Self::Http(_)) => self.open_as(ClientLifecycleMode::Initialize).await,
            opened => opened,
        }
    }

    async fn open_as(&self, mode: ClientLifecycleMode) -> Result<Session, Error> {
        let mut config = ClientConfig::default();
        config.client_info = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        config.protocol_version = ProtocolVersion::V_2025_11_25;
        let (running, child) = match self {
            Self::Process(command) => {
                let child = command.lock().unwrap_or_else(PoisonError::into_inner).spawn();
                let mut child = child.map_err(|error| {
                    Error::new(ErrorKind::Misconfigured, "The MCP server could not be started.").with_source(error)
                })?;
                let pipes = child.stdout.take().zip(child.stdin.take()).expect("both are piped");
                (config.serve_with_lifecycle(pipes, mode).await, Some(child))
            }
            Self::Http(http) => {
                // With no redirects and no idle connections, a failure to connect means that nothing was sent.
                let client = reqwest::Client::builder().redirect(Policy::none()).pool_max_idle_per_host(0).build();
                let transport =
                    StreamableHttpClientTransport::with_client(client.map_err(Error::internal)?, http.clone());
                (config.serve_with_lifecycle(transport, mode).await, None)
            }
            Self::Stream(open) => {
                let stream = open().await.map_err(failure::unreachable)?;
                (config.serve_with_lifecycle(tokio::io::split(stream), mode).await, None)
            }
        };
        Ok(Session { running: running.map_err(failure::of_handshake)?, child, is_retired: AtomicBool::new(false) })
    }
}

pub(super) struct Session {
    running: RunningService<RoleClient, ClientConfig>,
    child: Option<Child>,
    is_retired: AtomicBool,
}

impl Session {
    pub(super) fn peer(&self) -> &Peer<RoleClient> {
        self.running.peer()
    }

    /// Sends later calls to a new session. Those that are under way keep this one.
    pub(super) fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }

    fn is_usable(&self) -> bool {
        !self.is_retired.load(Ordering::Relaxed) && !self.peer().is_transport_closed()
    }
}

impl Drop for Session {
    /// A child's input closes now. It has a moment to end what it is doing before it is killed.
    fn drop(&mut self) {
        if let Some((mut child, runtime)) = self.child.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(async move { tokio::time::timeout(Duration::from_secs(5), child.wait()).await });
        }
    }
}

pub(super) type Connecting = Shared<BoxFuture<'static, Result<Arc<Session>, Error>>>;

/// The one session that all of a server's tools share, opened again when it is found dead.
pub(super) struct Connection {
    endpoint: Arc<Endpoint>,
    timeout: Duration,
    current: Mutex<Option<Connecting>>,
}

impl Connection {
    pub(super) fn new(endpoint: Endpoint, timeout: Duration) -> Self {
        Self { endpoint: Arc::new(endpoint), timeout, current: Mutex::default() }
    }

    pub(super) fn session(&self) -> Connecting {
        let is_alive = |connecting: &Connecting| {
            connecting.peek().is_none_or(|opened| opened.as_ref().is_ok_and(|session| session.is_usable()))
        };
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let connecting = current.take().filter(is_alive).unwrap_or_else(|| self.start());
        current.insert(connecting).clone()
    }

    fn start(&self) -> Connecting {
        let (endpoint, timeout) = (self.endpoint.clone(), self.timeout);
        let opening = async move {
            let late = |_| Error::new(ErrorKind::Timeout, "The MCP server took too long to connect.");
            tokio::time::timeout(timeout, endpoint.open()).await.map_err(late)?.map(Arc::new)
        };
        let connecting = opening.boxed().shared();
        // It goes on when a caller gives up, or a slow start would never be seen through.
        tokio::spawn(connecting.clone());
        connecting
    }
}
