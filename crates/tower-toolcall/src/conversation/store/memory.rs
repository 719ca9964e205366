use std::{
    collections::BTreeMap,
    ops::Bound,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use tokio::time::Instant;
use tower::BoxError;

use super::{Append, ConversationId, ConversationStore, Filter, Query, StoredEntry};
use crate::util::{after, lock};

/// A store in this process's memory, for tests and examples. It keeps each conversation until that is deleted.
///
/// ```
/// use tower_toolcall::conversation::{ConversationStore, MemoryStore};
/// # use tower_toolcall::{Agent, Call, Error, Reply, Tools, model::{Prompt, Turn}};
///
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// # let model = tower::service_fn(|_: Call<Prompt>| async { Ok::<_, Error>(Reply::new(Turn::text("Hello."))) });
/// # let agent = Agent::new(model, Tools::new());
/// let store = MemoryStore::new();
/// agent.conversation(&store, "acme/ada", "ticket-17").run("Hi.").await?;
/// assert_eq!(store.conversations("acme/ada").await?[0].name(), "ticket-17");
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<BTreeMap<Key, Kept>>>);

type Key = (String, String);

#[derive(Default)]
struct Kept {
    entries: Vec<StoredEntry>,
    waits: bool,
    due: Option<Instant>,
    lease: Option<(String, Instant)>,
}

impl Kept {
    fn holder(&self) -> Option<&str> {
        self.lease.as_ref().filter(|(_, end)| Instant::now() < *end).map(|(owner, _)| &**owner)
    }

    fn is_in(&self, filter: Filter) -> bool {
        match filter {
            Filter::All => true,
            Filter::Waiting => self.waits,
            Filter::Interrupted => self.holder().is_none() && self.due.is_some_and(|due| due <= Instant::now()),
        }
    }
}

impl MemoryStore {
    /// Creates an empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<Key, Kept>> {
        lock(&self.0)
    }
}

fn key(id: &ConversationId) -> Key {
    (id.caller().as_str().into(), id.name().into())
}

impl ConversationStore for MemoryStore {
    async fn read(&self, id: &ConversationId, from: u64) -> Result<Vec<StoredEntry>, BoxError> {
        let from = usize::try_from(from).unwrap_or(usize::MAX);
        Ok(self.all().get(&key(id)).and_then(|kept| kept.entries.get(from..)).unwrap_or_default().to_vec())
    }

    async fn append(&self, id: &ConversationId, append: Append<'_>) -> Result<bool, BoxError> {
        let (mut all, key) = (self.all(), key(id));
        if all.get(&key).and_then(|kept| kept.entries.last()).map(|last| &*last.append) != append.after {
            return Ok(false);
        }
        let kept = all.entry(key).or_default();
        kept.entries
            .extend(append.entries.iter().map(|json| StoredEntry { append: append.id.into(), json: json.clone() }));
        (kept.waits, kept.due) = (append.waits, append.due_in.map(|wait| after(Instant::now(), wait)));
        Ok(true)
    }

    async fn lease(&self, id: &ConversationId, owner: &str, duration: Duration) -> Result<bool, BoxError> {
        let mut all = self.all();
        let free = all.get_mut(&key(id)).filter(|kept| kept.holder().is_none_or(|holder| holder == owner));
        Ok(free.map(|kept| kept.lease = Some((owner.into(), after(Instant::now(), duration)))).is_some())
    }

    async fn list(&self, query: Query<'_>) -> Result<Vec<ConversationId>, BoxError> {
        let (all, start) = (self.all(), query.after.map_or(Bound::Unbounded, |id| Bound::Excluded(key(id))));
        let picked = all.range((start, Bound::Unbounded)).filter(|((caller, _), kept)| {
            query.caller.is_none_or(|wanted| wanted.as_str() == caller) && kept.is_in(query.filter)
        });
        Ok(picked.take(query.limit).map(|((caller, name), _)| ConversationId::new(&**caller, &**name)).collect())
    }

    async fn delete(&self, id: &ConversationId) -> Result<bool, BoxError> {
        Ok(self.all().remove(&key(id)).is_some())
    }
}

opaque_debug!(MemoryStore);
