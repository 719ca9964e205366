//! Carries a request to a server, and its progress and reply back.
//!
//! rmcp's client is not used. It cannot say whether a request has left, which decides whether a write is in doubt. It also
//! starts a task for each message that a server sends, and drops a reply that it cannot parse.

mod departure;
mod headers;
mod http;
mod lines;
mod message;
mod process;
mod salvage;

use std::{io, pin::Pin};

use ::http::HeaderMap;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::watch,
};
use tower_toolcall::{CallContext, Error};

pub(super) use self::{departure::Departure, headers::of_arguments, http::Address, process::Program};
use self::{http::Http, lines::Lines};
use super::{
    Timeouts,
    failure::{self, Failure},
};

/// The first revision that has no `initialize` and no sessions.
pub(super) const STATELESS: &str = "2026-07-28";

pub(super) const DISCOVER: &str = "server/discover";
pub(super) const LISTEN: &str = "subscriptions/listen";

const MAX_MESSAGE_BYTES: usize = 16 << 20;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send {}

impl<S: AsyncRead + AsyncWrite + Send> Stream for S {}

type Opening = BoxFuture<'static, io::Result<Pin<Box<dyn Stream>>>>;

pub(super) enum Endpoint {
    Process(Program),
    Http(Result<Address, Error>),
    Stream(Box<dyn Fn() -> Opening + Send + Sync>),
}

impl Endpoint {
    pub(super) async fn open(&self, status: watch::Sender<Status>, timeouts: Timeouts) -> Result<Transport, Error> {
        Ok(match self {
            Self::Process(program) => {
                let (output, input, group) = program.start()?;
                Transport::Lines(Lines::new(output, input, status, timeouts.hang, group.stop()))
            }
            Self::Http(address) => Transport::Http(Http::new(address.clone()?, status)),
            Self::Stream(open) => {
                let (output, input) = tokio::io::split(open().await.map_err(failure::unreachable)?);
                Transport::Lines(Lines::new(output, input, status, timeouts.hang, async {}))
            }
        })
    }
}

/// What a transport has learnt of its server, apart from replies.
#[derive(Clone, Copy, Default)]
pub(super) struct Status {
    /// How often there has been a reason to think that the list of tools has changed.
    pub(super) changes: u64,
    /// The server has a way to announce such a change.
    pub(super) is_listening: bool,
    /// It has long left a probe unanswered. It may yet come back.
    pub(super) is_silent: bool,
    /// Later calls go to a new session. Those that are under way keep this one.
    pub(super) is_over: bool,
}

impl Status {
    fn note_subscription(&mut self) {
        // The list may have changed just before.
        self.changes += 1;
        self.is_listening = true;
    }
}

pub(super) struct Request<'a> {
    pub(super) method: &'static str,
    pub(super) params: Value,
    /// Over HTTP, those that repeat an argument.
    pub(super) headers: HeaderMap,
    pub(super) departure: Departure,
    /// The call that is told of the request's progress.
    pub(super) call: Option<&'a CallContext>,
}

impl Request<'_> {
    pub(super) fn new(method: &'static str, params: Value) -> Self {
        Self { method, params, headers: HeaderMap::new(), departure: Departure::default(), call: None }
    }

    /// The id doubles as the progress token.
    fn encode(&mut self, id: u64) -> String {
        if self.call.is_some() {
            self.params["_meta"]["progressToken"] = id.into();
        }
        format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{}","params":{}}}"#, self.method, self.params)
    }
}

pub(super) enum Transport {
    Lines(Lines),
    Http(Http),
}

impl Transport {
    /// Sends the request once. If this is dropped, the server is told to cancel it.
    pub(super) async fn request(&self, request: Request<'_>) -> Result<Value, Failure> {
        match self {
            Self::Lines(lines) => lines.request(request).await,
            Self::Http(http) => http.request(request).await,
        }
    }

    /// Ends the handshake. `probe` is a request that the server answers if it is alive.
    pub(super) async fn begin(&self, version: &str, probe: Request<'static>) -> Result<(), Failure> {
        let initialized =
            (version < STATELESS).then(|| json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        match self {
            Self::Lines(lines) => {
                lines.begin(initialized, probe);
                Ok(())
            }
            Self::Http(http) => http.begin(version, initialized).await,
        }
    }

    /// Whether a restart of the server would be noticed before it ran a call.
    pub(super) fn notices_restarts(&self) -> bool {
        match self {
            Self::Lines(_) => true,
            Self::Http(http) => http.has_session(),
        }
    }
}

fn cancellation(id: u64) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}
