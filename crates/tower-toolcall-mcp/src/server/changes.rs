//! Tells a client when its list has changed.

use std::convert::Infallible;

use rmcp::{Peer, RoleServer};
use tower_toolcall::{Call, Catalogue, Definition, Tools, catalogue::Changes};

/// Follows one caller's list. A change to functions that are hidden from it is none.
pub(super) struct ListWatch {
    changes: Changes,
    caller: Call<()>,
    listed: Vec<Definition>,
}

impl ListWatch {
    pub(super) fn new(catalogue: &Catalogue, caller: Call<()>) -> Self {
        Self { changes: catalogue.changes(), listed: list(&catalogue.snapshot(), &caller), caller }
    }

    /// Waits for the next change. There is none once the catalogue is gone.
    pub(super) async fn changed(&mut self) -> Option<()> {
        loop {
            let now = list(&self.changes.next().await?, &self.caller);
            if std::mem::replace(&mut self.listed, now) != self.listed {
                return Some(());
            }
        }
    }
}

/// Before revision 2026-07-28 a client is told without asking, on the connection that it has initialised.
pub(super) async fn tell_unasked(watch: Option<ListWatch>, client: Peer<RoleServer>) -> Infallible {
    if let Some(mut watch) = watch {
        while watch.changed().await.is_some() {
            if client.peer_info().is_some_and(|info| info.protocol_version.has_initialize()) {
                // It fails only if the client has left.
                let _ = client.notify_tool_list_changed().await;
            }
        }
    }
    std::future::pending().await
}

fn list(tools: &Tools, caller: &Call<()>) -> Vec<Definition> {
    tools.iter_for(caller).map(|tool| tool.definition().clone()).collect()
}
