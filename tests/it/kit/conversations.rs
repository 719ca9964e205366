use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::task::yield_now;
use tower::BoxError;
use tower_toolcall::conversation::{
    Append, ConversationId, ConversationStore, Filter, MemoryStore, Query, StoredEntry,
};
use tower_toolcall_test::check_conversation_store;

use crate::support::secs;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    ChecksOnlyThePosition,
    ChecksBeforeItLocks,
    AddsEntriesOneByOne,
    CutsLargeEntries,
    ReadsAThousandAtMost,
    IgnoresCase,
    EndsIdsAtNul,
    CutsLongIds,
    JoinsCallerAndName,
    NeverStopsWaiting,
    IsDueAtOnce,
    LeasesNeverEnd,
    AnybodyEndsALease,
    LeaseOutlivesDeletion,
    ListsEveryCaller,
    IgnoresTheCursor,
    FiltersAfterTheLimit,
}

/// The memory store with one mistake.
#[derive(Clone)]
struct Flawed {
    flaw: Flaw,
    inner: MemoryStore,
    owners: Arc<Mutex<HashMap<ConversationId, String>>>,
}

impl Flawed {
    fn new(flaw: Flaw) -> Self {
        Self { flaw, inner: MemoryStore::new(), owners: Arc::default() }
    }

    fn key(&self, id: &ConversationId) -> ConversationId {
        let (caller, name) = (id.caller().as_str(), id.name());
        let name = match self.flaw {
            Flaw::IgnoresCase => name.to_lowercase(),
            Flaw::EndsIdsAtNul => name.split('\0').next().unwrap().into(),
            Flaw::CutsLongIds => name.chars().take(255).collect(),
            Flaw::JoinsCallerAndName => {
                let joined = format!("{caller}:{name}");
                let (caller, name) = joined.split_once(':').unwrap();
                return ConversationId::new(caller, name);
            }
            _ => name.into(),
        };
        ConversationId::new(caller, name)
    }
}

impl ConversationStore for Flawed {
    async fn read(&self, id: &ConversationId, from: u64) -> Result<Vec<StoredEntry>, BoxError> {
        let mut entries = self.inner.read(&self.key(id), from).await?;
        match self.flaw {
            Flaw::ReadsAThousandAtMost => entries.truncate(1000),
            Flaw::CutsLargeEntries => {
                entries.iter_mut().for_each(|entry| entry.json = entry.json.chars().take(65_535).collect())
            }
            _ => {}
        }
        Ok(entries)
    }

    async fn append(&self, id: &ConversationId, mut append: Append<'_>) -> Result<bool, BoxError> {
        let id = &self.key(id);
        let last = async || self.inner.read(id, 0).await.unwrap().pop().map(|entry| entry.append);
        match self.flaw {
            Flaw::ChecksOnlyThePosition if self.inner.read(id, 0).await?.len() as u64 == append.position => {
                return self.inner.append(id, Append { after: last().await.as_deref(), ..append }).await;
            }
            Flaw::ChecksBeforeItLocks if last().await.as_deref() == append.after => {
                yield_now().await;
                return self.inner.append(id, Append { after: last().await.as_deref(), ..append }).await;
            }
            Flaw::AddsEntriesOneByOne => {
                for entries in append.entries.chunks(1) {
                    if !self.inner.append(id, Append { entries, ..append }).await? {
                        return Ok(false);
                    }
                    append.after = Some(append.id);
                    yield_now().await;
                }
                return Ok(true);
            }
            Flaw::NeverStopsWaiting => {
                let query = Query { filter: Filter::Waiting, caller: None, after: None, limit: 1000 };
                append.waits |= self.inner.list(query).await?.contains(id);
            }
            Flaw::IsDueAtOnce => append.due_in = append.due_in.map(|_| Duration::ZERO),
            _ => {}
        }
        self.inner.append(id, append).await
    }

    async fn lease(&self, id: &ConversationId, owner: &str, duration: Duration) -> Result<bool, BoxError> {
        let id = &self.key(id);
        let holder = self.owners.lock().unwrap().get(id).cloned();
        let is_given = match (self.flaw, holder) {
            (Flaw::LeasesNeverEnd, _) if !duration.is_zero() => self.inner.lease(id, owner, secs(1 << 30)).await?,
            (Flaw::AnybodyEndsALease, Some(holder)) if duration.is_zero() => {
                self.inner.lease(id, &holder, duration).await?
            }
            (Flaw::LeaseOutlivesDeletion, Some(holder)) if holder != owner => false,
            _ => self.inner.lease(id, owner, duration).await?,
        };
        if is_given && duration.is_zero() {
            self.owners.lock().unwrap().remove(id);
        } else if is_given {
            self.owners.lock().unwrap().insert(id.clone(), owner.into());
        }
        Ok(is_given)
    }

    async fn list(&self, query: Query<'_>) -> Result<Vec<ConversationId>, BoxError> {
        match self.flaw {
            Flaw::ListsEveryCaller => self.inner.list(Query { caller: None, ..query }).await,
            Flaw::IgnoresTheCursor => self.inner.list(Query { after: None, ..query }).await,
            Flaw::FiltersAfterTheLimit => {
                let page = self.inner.list(Query { filter: Filter::All, ..query }).await?;
                Ok(self.inner.list(query).await?.into_iter().filter(|id| page.contains(id)).collect())
            }
            _ => self.inner.list(query).await,
        }
    }

    async fn delete(&self, id: &ConversationId) -> Result<bool, BoxError> {
        self.inner.delete(&self.key(id)).await
    }
}

#[tokio::test(start_paused = true)]
async fn the_memory_store_passes_and_is_left_empty() {
    let store = Flawed::new(Flaw::None);
    check_conversation_store(&store.inner).await;
    check_conversation_store(&store).await;
    assert_eq!(store.list(Query { filter: Filter::All, caller: None, after: None, limit: 1 }).await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn each_flaw_is_caught_and_named() {
    for (flaw, complaint) in [
        (Flaw::ChecksOnlyThePosition, "must follow the last one"),
        (Flaw::ChecksBeforeItLocks, "one of many appends at once"),
        (Flaw::AddsEntriesOneByOne, "all of an append or none"),
        (Flaw::CutsLargeEntries, "exactly as it was given"),
        (Flaw::ReadsAThousandAtMost, "all of a long conversation"),
        (Flaw::IgnoresCase, "two conversations"),
        (Flaw::EndsIdsAtNul, "two conversations"),
        (Flaw::CutsLongIds, "two conversations"),
        (Flaw::JoinsCallerAndName, "two conversations"),
        (Flaw::NeverStopsWaiting, "whether it waits"),
        (Flaw::IsDueAtOnce, "when it is due"),
        (Flaw::LeasesNeverEnd, "lease has run out"),
        (Flaw::AnybodyEndsALease, "only its owner"),
        (Flaw::LeaseOutlivesDeletion, "deleted with its conversation"),
        (Flaw::ListsEveryCaller, "keeps to its caller"),
        (Flaw::IgnoresTheCursor, "on two pages"),
        (Flaw::FiltersAfterTheLimit, "pages are full"),
    ] {
        let checked = tokio::spawn(async move { check_conversation_store(&Flawed::new(flaw)).await }).await;
        let failure = checked.err().unwrap_or_else(|| panic!("{flaw:?} was not caught")).to_string();
        assert!(failure.contains(complaint), "{flaw:?}: {failure}");
    }
}
