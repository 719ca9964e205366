//! A catalogue that follows a server's list.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use serde_json::Value;
use tower_toolcall::{Catalogue, Tools, catalogue::WeakCatalogue};

use super::{
    Skipped,
    list::{List, name_of},
    registry::Registrar,
    session::Session,
    task::Backoff,
};
use crate::lock;

/// How often a server that announces no changes is asked for its list.
const POLL: Duration = Duration::from_secs(30);

/// The least time between two readings of the list, however often a server says that it has changed.
const PAUSE: Duration = Duration::from_millis(100);

/// A server's tools as they change, from [`Client::connect_live`](super::Client::connect_live).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Live {
    /// The server's tools. While the server is down, they stay as they were. The connection closes, and a child process
    /// ends, when the catalogue and its snapshots are dropped.
    pub catalogue: Catalogue,
    /// The server's instructions, its own description of each tool, and the tools that were skipped.
    pub listing: Listing,
}

/// A live view of how a server describes itself and its tools. Clones are cheap.
///
/// It is updated just before the catalogue is.
///
/// ```
/// use tower_toolcall_mcp::Listing;
///
/// fn title(listing: &Listing, function: &str) -> Option<String> {
///     listing.tool(function)?["title"].as_str().map(str::to_owned)
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Listing(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    tools: HashMap<String, Value>,
    /// The name of each function, by the server's name for it.
    functions: HashMap<String, String>,
    skipped: Vec<Skipped>,
    instructions: Option<String>,
}

impl Listing {
    /// Returns the server's own JSON for a function of the catalogue, with its original name and its annotations.
    pub fn tool(&self, function: &str) -> Option<Value> {
        self.state().tools.get(function).cloned()
    }

    /// Returns the catalogue's name for the tool that the server calls `tool`.
    pub fn function(&self, tool: &str) -> Option<String> {
        self.state().functions.get(tool).cloned()
    }

    /// Returns the tools that cannot be used.
    pub fn skipped(&self) -> Vec<Skipped> {
        self.state().skipped.clone()
    }

    /// Returns what the server wants a model to know about its tools.
    pub fn instructions(&self) -> Option<String> {
        self.state().instructions.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl Live {
    pub(super) fn start(registrar: Registrar, session: &Session) -> Self {
        let (listing, list) = (Listing::default(), session.last_list());
        let mut follower = Follower { registrar, listing: listing.clone(), list };
        listing.state().instructions = session.peer().greeting.instructions.clone();
        let catalogue = Catalogue::new(follower.register());
        let (mut changes, weak) = (catalogue.changes(), catalogue.downgrade());
        tokio::spawn(async move {
            let dropped = async { while changes.next().await.is_some() {} };
            tokio::select! {
                biased;
                () = dropped => {}
                () = follower.run(weak) => {}
            }
        });
        Self { catalogue, listing }
    }
}

struct Follower {
    registrar: Registrar,
    listing: Listing,
    list: Arc<List>,
}

impl Follower {
    async fn run(&mut self, catalogue: WeakCatalogue) {
        let mut backoff = Backoff::default();
        loop {
            let lost = match self.registrar.connection.session().await {
                Ok(session) => self.follow(&session, &catalogue).await,
                Err(error) => Err(error),
            };
            if let Err(error) = lost {
                tracing::info!(
                    code = error.kind().code(),
                    "an MCP server's list could not be read, and will be tried again"
                );
            }
            backoff.wait().await;
        }
    }

    /// Ends when the session does.
    async fn follow(&mut self, session: &Session, catalogue: &WeakCatalogue) -> Result<(), tower_toolcall::Error> {
        let (peer, mut status) = (session.peer(), session.peer().status.subscribe());
        self.listing.state().instructions = peer.greeting.instructions.clone();
        while !status.borrow_and_update().is_over {
            let list = session.list().await?;
            let earlier = std::mem::replace(&mut self.list, list);
            if earlier.tools() != self.list.tools()
                && let Some(catalogue) = catalogue.upgrade()
            {
                catalogue.replace(self.register());
            }
            drop(earlier);
            tokio::time::sleep(PAUSE).await;
            if tokio::time::timeout(POLL, status.changed()).await.is_err() && !peer.is_watched() {
                session.certain_list().await?;
            }
        }
        Ok(())
    }

    fn register(&mut self) -> Tools {
        let (tools, skipped) = self.registrar.register(&self.list);
        let listed = self.registrar.made.iter().map(|(name, (listed, _))| (name.clone(), listed.clone()));
        let mut state = self.listing.state();
        (state.tools, state.skipped) = (listed.collect(), skipped);
        state.functions = state.tools.iter().map(|(name, listed)| (name_of(listed).to_owned(), name.clone())).collect();
        tools
    }
}
