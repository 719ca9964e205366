//! A server's list of tools, as JSON, so that one which is malformed does not take the others with it.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::Instant;
use tower_toolcall::{Error, ErrorKind};

use super::session::Peer;

const MAX_PAGES: usize = 1_000;
const MAX_TOOLS: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;

/// After this many pages in a row that only repeat tools, the server is taken to ignore its cursors. One such page is
/// what a server that pages by position gives when tools are added meanwhile.
const MAX_REPEATED_PAGES: usize = 3;

pub(super) struct List {
    tools: Vec<Value>,
    /// Of two tools with one name, the first.
    places: HashMap<String, usize>,
    /// The session's count of changes when this was asked for.
    pub(super) changes: u64,
    pub(super) asked_at: Instant,
    /// For how long the server says that it holds.
    pub(super) ttl: Duration,
}

impl List {
    pub(super) async fn fetch(peer: &Peer, limit: Duration) -> Result<Self, Error> {
        let late = |_| Error::new(ErrorKind::Timeout, "The MCP server took too long to list its tools.");
        tokio::time::timeout(limit, Self::fetch_pages(peer)).await.map_err(late)?.map_err(|error| peer.redact(error))
    }

    async fn fetch_pages(peer: &Peer) -> Result<Self, Error> {
        let unusable = |message| Error::new(ErrorKind::UpstreamError, message);
        let (changes, asked_at) = (peer.status.borrow().changes, Instant::now());
        let mut list = Self { tools: Vec::new(), places: HashMap::new(), changes, asked_at, ttl: Duration::MAX };
        let (mut params, mut cursors, mut bytes, mut repeated) = (json!({}), HashSet::new(), 0, 0);
        for _ in 0..MAX_PAGES {
            let mut page = peer.send(peer.greeting.request("tools/list", params)).await?;
            bytes += page.to_string().len();
            list.ttl = list.ttl.min(Duration::from_millis(page["ttlMs"].as_u64().unwrap_or_default()));
            let Some(Value::Array(tools)) = page.get_mut("tools").map(Value::take) else {
                return Err(unusable("The MCP server gave no list."));
            };
            let cursor = page.get("nextCursor").filter(|cursor| cursor.is_string() || cursor.is_number());
            // A server that ignores the cursor, or goes round in a circle, has nothing more to give.
            let is_circling = cursor.is_some_and(|cursor| !cursors.insert(cursor.to_string()));
            let has_nothing_new = tools.iter().all(|tool| list.places.contains_key(name_of(tool)));
            repeated = if has_nothing_new { repeated + usize::from(!tools.is_empty()) } else { 0 };
            if has_nothing_new && (is_circling || repeated == MAX_REPEATED_PAGES) {
                return Ok(list);
            }
            for tool in tools.into_iter().filter(|_| !has_nothing_new) {
                list.places.entry(name_of(&tool).to_owned()).or_insert(list.tools.len());
                list.tools.push(tool);
            }
            match cursor {
                _ if list.tools.len() > MAX_TOOLS || bytes > MAX_BYTES => break,
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return Ok(list),
            }
        }
        Err(unusable("The MCP server's list of tools goes on past 1,000 pages, 10,000 tools or 64 MiB."))
    }

    pub(super) fn tools(&self) -> &[Value] {
        &self.tools
    }

    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        self.places.get(name).map(|place| &self.tools[*place])
    }
}

pub(super) fn name_of(tool: &Value) -> &str {
    tool["name"].as_str().unwrap_or_default()
}
