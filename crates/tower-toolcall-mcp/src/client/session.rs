//! One connection to a server, from its handshake until it is lost, and the list of tools that holds for it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{sync::watch, time::Instant};
use tower_toolcall::{Error, ErrorKind};

use super::{
    Timeouts,
    failure::Failure,
    handshake::{self, Greeting},
    list::List,
    task::{Backoff, Task},
    transport::{Address, Endpoint, LISTEN, Request, STATELESS, Status, Transport},
};
use crate::lock;

pub(super) struct Session {
    peer: Arc<Peer>,
    list: Mutex<Arc<List>>,
    /// Held while the list is fetched, so that the calls which need it share one request.
    fetching: tokio::sync::Mutex<()>,
    timeouts: Timeouts,
    _listener: Task,
}

/// A server that has been greeted.
pub(super) struct Peer {
    transport: Transport,
    pub(super) greeting: Greeting,
    pub(super) status: watch::Sender<Status>,
    address: Option<Address>,
}

impl Peer {
    async fn greet(endpoint: &Endpoint, timeouts: Timeouts) -> Result<Self, Error> {
        let address = if let Endpoint::Http(address) = endpoint { address.clone().ok() } else { None };
        let mut status = watch::Sender::default();
        let mut transport = endpoint.open(status.clone(), timeouts).await?;
        let mut greeting = handshake::discover(&transport, (timeouts.connect / 3).min(Duration::from_secs(10))).await;
        // Some older servers exit if the first request is not `initialize`.
        if greeting.is_err() && address.is_none() {
            status = watch::Sender::default();
            transport = endpoint.open(status.clone(), timeouts).await?;
            greeting = handshake::initialize(&transport).await;
        }
        let greeting = greeting.map_err(|failure| redacted(address.as_ref(), failure.into()))?;
        Ok(Self { transport, greeting, status, address })
    }

    pub(super) async fn send(&self, request: Request<'_>) -> Result<Value, Failure> {
        let outcome = self.transport.request(request).await;
        let has_session_id = matches!(&self.transport, Transport::Http(http) if http.has_session());
        if outcome.as_ref().is_err_and(|failure| failure.ends_session(has_session_id)) {
            self.retire();
        }
        outcome
    }

    pub(super) fn retire(&self) {
        self.status.send_modify(|status| status.is_over = true);
    }

    /// Notes a reason to fetch the list again before anything relies on it.
    pub(super) fn doubt_list(&self) {
        self.status.send_modify(|status| status.changes += 1);
    }

    /// Whether a change of the list, by a restart or otherwise, would be known here before the next call.
    pub(super) fn is_watched(&self) -> bool {
        let needs_subscription = self.address.is_some() || self.greeting.version == STATELESS;
        let is_heard = !needs_subscription || !self.greeting.announces_changes;
        self.status.borrow().is_listening || (is_heard && self.transport.notices_restarts())
    }

    pub(super) fn redact(&self, error: Error) -> Error {
        redacted(self.address.as_ref(), error)
    }

    /// Keeps open the stream on which the server announces changes, if it has one.
    async fn listen(self: Arc<Self>) {
        let mut backoff = Backoff::default();
        while !self.status.borrow().is_over {
            let ended = match &self.transport {
                _ if self.greeting.version == STATELESS && self.greeting.announces_changes => {
                    let wanted = json!({"notifications": {"toolsListChanged": true}});
                    self.transport.request(self.greeting.request(LISTEN, wanted)).await
                }
                // Without a session, a stream may come from another replica than the one that answers calls.
                Transport::Http(http) if http.has_session() => http.listen().await,
                _ => return,
            };
            if self.status.borrow().is_listening || ended.is_ok() {
                self.status.send_modify(|status| status.is_listening = false);
                self.doubt_list();
            } else if !ended.map_err(Error::from).is_err_and(|error| error.is_retryable()) {
                return;
            }
            backoff.wait().await;
        }
    }
}

fn redacted(address: Option<&Address>, error: Error) -> Error {
    match address.map(|address| address.redact(error.message())).filter(|message| message != error.message()) {
        Some(message) => error.with_message(message),
        None => error,
    }
}

impl Session {
    pub(super) async fn open(endpoint: &Endpoint, timeouts: Timeouts) -> Result<Self, Error> {
        let late = |_| Error::new(ErrorKind::Timeout, "The MCP server took too long to connect.");
        let peer =
            Arc::new(tokio::time::timeout(timeouts.connect, Peer::greet(endpoint, timeouts)).await.map_err(late)??);
        let listener = Task::spawn(peer.clone().listen());
        let list = Mutex::new(Arc::new(List::fetch(&peer, timeouts.connect).await?));
        Ok(Self { peer, list, fetching: Default::default(), timeouts, _listener: listener })
    }

    pub(super) fn peer(&self) -> &Peer {
        &self.peer
    }

    pub(super) fn is_usable(&self) -> bool {
        let status = self.peer.status.borrow();
        !status.is_over && !status.is_silent
    }

    /// The list as it was last fetched.
    pub(super) fn last_list(&self) -> Arc<List> {
        lock(&self.list).clone()
    }

    /// A list that was fetched after the last known reason to doubt it.
    pub(super) async fn list(&self) -> Result<Arc<List>, Error> {
        let changes = self.peer.status.borrow().changes;
        self.list_that(|list| list.changes >= changes).await
    }

    /// The same, and if the server could have changed it unnoticed, one whose time to live is not over.
    pub(super) async fn certain_list(&self) -> Result<Arc<List>, Error> {
        let (now, changes, is_watched) = (Instant::now(), self.peer.status.borrow().changes, self.peer.is_watched());
        let is_fresh = |list: &List| now.duration_since(list.asked_at) <= list.ttl.max(self.timeouts.list);
        self.list_that(|list| list.changes >= changes && (is_watched || is_fresh(list))).await
    }

    async fn list_that(&self, will_do: impl Fn(&List) -> bool) -> Result<Arc<List>, Error> {
        if !will_do(&self.last_list()) {
            let _turn = self.fetching.lock().await;
            if !will_do(&self.last_list()) {
                let list = Arc::new(List::fetch(&self.peer, self.timeouts.connect).await?);
                let earlier = std::mem::replace(&mut *lock(&self.list), list.clone());
                if earlier.tools() != list.tools() {
                    self.peer.status.send_modify(|_| {});
                }
            }
        }
        Ok(self.last_list())
    }
}
