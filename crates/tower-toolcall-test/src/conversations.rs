//! The suite that every store of conversations has to pass.

use std::{collections::HashSet, time::Duration};

use futures_util::future::{join, join_all};
use tokio::time::sleep;
use tower_toolcall::{
    Caller,
    conversation::{Append, ConversationId, ConversationStore, Filter, Query, StoredEntry},
};

use crate::random_id;

const SHORT: Duration = Duration::from_secs(2);
const PAST_SHORT: Duration = Duration::from_millis(2200);
const LONG: Duration = Duration::from_secs(600);
const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);
const NOW: Option<Duration> = Some(Duration::ZERO);
const RIVALS: usize = 16;

/// Tests that a store of conversations keeps the contract of [`ConversationStore`].
///
/// ```
/// use tower_toolcall::conversation::MemoryStore;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// tower_toolcall_test::check_conversation_store(&MemoryStore::new()).await;
/// # }
/// ```
///
/// It uses random callers, deletes what it has made, and waits 2.2 seconds for leases to end. No agent may be recovering
/// from the store meanwhile. Pause tokio's clock only if the store goes by it. Whether an append survives a crash is the
/// one promise that it cannot test.
///
/// # Panics
///
/// At the first thing that the store gets wrong.
pub async fn check_conversation_store(store: &impl ConversationStore) {
    let new = || Probe::new(store, random_id(), "chat");
    appends(new()).await;
    texts(new()).await;
    rivals(new()).await;
    readers(new()).await;
    leases(new()).await;
    states(new()).await;
    deletions(new()).await;
    ids(store).await;
    pages(store).await;
    times(new).await;
}

/// One conversation of the store.
struct Probe<'a, S> {
    store: &'a S,
    id: ConversationId,
}

impl<'a, S: ConversationStore> Probe<'a, S> {
    fn new(store: &'a S, caller: String, name: &str) -> Self {
        Self { store, id: ConversationId::new(caller, name) }
    }

    async fn read(&self, from: u64) -> Vec<StoredEntry> {
        self.store.read(&self.id, from).await.expect("`read` failed")
    }

    async fn texts(&self, from: u64) -> Vec<String> {
        self.read(from).await.into_iter().map(|entry| entry.json).collect()
    }

    async fn send(&self, append: Append<'_>) -> bool {
        self.store.append(&self.id, append).await.expect("`append` failed")
    }

    async fn append(&self, id: &str, after: Option<&str>, position: u64, entries: &[&str]) -> bool {
        let entries: Vec<_> = entries.iter().map(|entry| entry.to_string()).collect();
        self.send(Append { id, after, position, entries: &entries, waits: false, due_in: None, is_finished: true })
            .await
    }

    /// Adds an entry after whatever is there.
    async fn mark(&self, waits: bool, due_in: Option<Duration>) {
        let known = self.read(0).await;
        let (after, position) = (known.last().map(|last| &*last.append), known.len() as u64);
        let append = Append {
            id: &random_id(),
            after,
            position,
            entries: &["{}".into()],
            waits,
            due_in,
            is_finished: !waits && due_in.is_none(),
        };
        assert!(self.send(append).await, "an append that follows the last one is made");
    }

    async fn lease(&self, owner: &str, duration: Duration) -> bool {
        self.store.lease(&self.id, owner, duration).await.expect("`lease` failed")
    }

    async fn is_in(&self, filter: Filter) -> bool {
        list(self.store, filter, Some(self.id.caller()), None, 100).await.contains(&self.id)
    }

    async fn delete(&self) -> bool {
        self.store.delete(&self.id).await.expect("`delete` failed")
    }
}

async fn list(
    store: &impl ConversationStore,
    filter: Filter,
    caller: Option<&Caller>,
    after: Option<&ConversationId>,
    limit: usize,
) -> Vec<ConversationId> {
    let page = store.list(Query { filter, caller, after, limit }).await.expect("`list` failed");
    assert!(page.len() <= limit, "a list keeps to its limit");
    assert!(page.iter().all(|id| caller.is_none_or(|caller| caller == id.caller())), "a list keeps to its caller");
    page
}

async fn list_all(
    store: &impl ConversationStore,
    filter: Filter,
    caller: Option<&Caller>,
    limit: usize,
) -> Vec<ConversationId> {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    loop {
        let page = list(store, filter, caller, all.last(), limit).await;
        assert!(page.iter().all(|id| seen.insert(id.clone())), "no conversation is on two pages");
        let is_last = page.len() < limit;
        all.extend(page);
        if is_last {
            return all;
        }
    }
}

async fn appends(chat: Probe<'_, impl ConversationStore>) {
    let [a, b, c] = [(); 3].map(|()| random_id());
    assert!(chat.read(0).await.is_empty(), "a conversation that does not exist has no entries");
    assert!(!chat.append(&b, Some(&a), 1, &["0"]).await, "an append cannot follow one that was never made");
    assert!(!chat.is_in(Filter::All).await, "a refused append makes no conversation");
    assert!(chat.append(&a, None, 0, &["1", "2"]).await, "the first append makes the conversation");
    assert!(!chat.append(&a, None, 0, &["1", "2"]).await, "an append that is sent again is refused");
    assert!(!chat.append(&c, None, 0, &["0"]).await, "a conversation is made only once");
    assert!(!chat.append(&c, Some(&b), 2, &["0"]).await, "an append must follow the last one, whatever its position");
    assert!(chat.append(&b, Some(&a), 2, &["3"]).await, "an append that follows the last one is made");
    assert!(!chat.append(&b, Some(&a), 2, &["3"]).await, "an append that is sent again is refused");
    assert!(!chat.append(&c, Some(&a), 2, &["0"]).await, "an append cannot follow an earlier one");

    let all = [(&a, "1"), (&a, "2"), (&b, "3")].map(|(id, json)| StoredEntry { append: id.clone(), json: json.into() });
    for from in 0..=all.len() {
        assert_eq!(chat.read(from as u64).await, all[from..], "`read` gives each entry from there on, with its append");
    }
    for from in [4, 1 << 32, u64::MAX] {
        assert!(chat.read(from).await.is_empty(), "there is nothing after the last entry");
    }
    chat.delete().await;
}

async fn texts(chat: Probe<'_, impl ConversationStore>) {
    let large = format!("\"{}\"", "é🦀x".repeat(600_000));
    let odd = [r#" {"b": 1.0, "a":12345678901234567890123,"a":"\u0000 '\"\\ %s $1 ?"} "#, "", "\0\r\n", &large];
    let first = random_id();
    assert!(chat.append(&first, None, 0, &odd).await, "an entry is any text");
    assert!(chat.texts(0).await == odd, "an entry comes back exactly as it was given");

    let many: Vec<_> = (0..2500).map(|number| number.to_string()).collect();
    let append = Append {
        id: &random_id(),
        after: Some(&first),
        position: 4,
        entries: &many,
        waits: false,
        due_in: None,
        is_finished: true,
    };
    assert!(chat.send(append).await, "an append can have thousands of entries");
    assert!(chat.texts(4).await == many, "`read` gives all of a long conversation, in order");
    chat.delete().await;
}

async fn rivals(chat: Probe<'_, impl ConversationStore>) {
    let mut last: Option<String> = None;
    for position in [0, 2, 4, 6] {
        let ids = [(); RIVALS].map(|()| random_id());
        let made =
            join_all(ids.iter().map(async |id| chat.append(id, last.as_deref(), position, &[id, id]).await)).await;
        let winners: Vec<_> = ids.iter().zip(made).filter_map(|(id, is_made)| is_made.then_some(&**id)).collect();
        assert_eq!(winners.len(), 1, "one of many appends at once is made");
        assert_eq!(chat.texts(position).await, [winners[0]; 2], "only the append that was made leaves entries");
        last = Some(winners[0].into());
    }
    let leased = join_all((0..RIVALS).map(async |_| chat.lease(&random_id(), LONG).await)).await;
    assert_eq!(leased.iter().filter(|leased| **leased).count(), 1, "one of many leases at once is given");
    let deleted = join_all((0..RIVALS).map(|_| chat.delete())).await;
    assert_eq!(deleted.iter().filter(|deleted| **deleted).count(), 1, "one of many deletions at once finds it");
}

async fn readers(chat: Probe<'_, impl ConversationStore>) {
    const SIZE: usize = 20;
    let writing = async {
        let mut last = None;
        for position in (0..10 * SIZE).step_by(SIZE) {
            let id = random_id();
            let is_made = chat.append(&id, last.as_deref(), position as u64, &["{}"; SIZE]).await;
            assert!(is_made, "an append that follows the last one is made");
            last = Some(id);
        }
    };
    let reading = async {
        for _ in 0..100 {
            assert_eq!(chat.read(0).await.len() % SIZE, 0, "a reader sees all of an append or none of it");
            tokio::task::yield_now().await;
        }
    };
    join(writing, reading).await;
    chat.delete().await;
}

async fn leases(chat: Probe<'_, impl ConversationStore>) {
    assert!(!chat.lease("a", LONG).await, "a conversation that does not exist cannot be leased");
    assert!(!chat.is_in(Filter::All).await, "a refused lease makes no conversation");
    chat.mark(false, None).await;
    assert!(chat.lease("a", LONG).await, "a new conversation can be leased");
    assert!(!chat.lease("b", LONG).await && !chat.lease("A", LONG).await, "a lease keeps other owners out");
    assert!(!chat.lease("b", Duration::ZERO).await, "only its owner can end a lease");
    chat.mark(false, None).await;
    assert!(!chat.lease("b", LONG).await, "an append leaves the lease as it is");
    assert!(chat.lease("a", LONG).await, "the owner can renew its lease, even to the same end");
    assert!(chat.lease("a", Duration::ZERO).await, "the owner can end its lease");
    assert!(chat.lease("b", TEN_YEARS).await, "a lease of zero ends at once");
    assert!(!chat.lease("a", LONG).await, "an earlier owner is kept out too");
    chat.delete().await;
}

async fn states(chat: Probe<'_, impl ConversationStore>) {
    for (waits, due_in) in [(true, NOW), (false, None), (true, Some(TEN_YEARS)), (false, NOW), (true, None)] {
        chat.mark(waits, due_in).await;
        let other = Append {
            id: &random_id(),
            after: None,
            position: 0,
            entries: &["{}".into()],
            waits: !waits,
            due_in: NOW,
            is_finished: false,
        };
        chat.send(other).await;
        chat.send(Append { after: Some(&random_id()), ..other }).await;
        assert!(chat.is_in(Filter::All).await, "a conversation is listed in every state");
        assert_eq!(chat.is_in(Filter::Waiting).await, waits, "the last append that was made says whether it waits");
        let is_due = chat.is_in(Filter::Interrupted).await;
        assert_eq!(is_due, due_in == NOW, "the last append that was made says when it is due");
    }
    chat.mark(true, NOW).await;
    chat.lease("a", LONG).await;
    assert!(!chat.is_in(Filter::Interrupted).await, "a leased conversation is not interrupted");
    assert!(chat.is_in(Filter::Waiting).await, "a leased conversation still waits");
    chat.lease("a", Duration::ZERO).await;
    assert!(chat.is_in(Filter::Interrupted).await, "a conversation is still due after a lease");
    chat.delete().await;
}

async fn deletions(chat: Probe<'_, impl ConversationStore>) {
    assert!(!chat.delete().await, "`delete` finds no conversation that does not exist");
    chat.mark(false, None).await;
    chat.mark(true, NOW).await;
    chat.lease("a", LONG).await;
    let old = chat.read(1).await.remove(0).append;
    assert!(chat.delete().await, "`delete` finds a conversation, leased or not");
    assert!(chat.read(0).await.is_empty(), "a deleted conversation has no entries");
    for filter in [Filter::All, Filter::Waiting, Filter::Interrupted] {
        assert!(!chat.is_in(filter).await, "a deleted conversation is in no list");
    }
    assert!(!chat.lease("a", LONG).await, "a deleted conversation cannot be leased");
    assert!(!chat.append(&random_id(), Some(&old), 2, &["0"]).await, "a deleted conversation cannot go on");

    assert!(chat.append(&random_id(), None, 0, &["1", "2"]).await, "a deleted conversation can begin again");
    assert!(
        !chat.append(&random_id(), Some(&old), 2, &["0"]).await,
        "a run from before a deletion cannot go on after it"
    );
    assert_eq!(chat.texts(0).await, ["1", "2"], "a conversation that begins again has only its new entries");
    assert!(chat.lease("b", LONG).await, "a lease is deleted with its conversation");
    chat.delete().await;
}

async fn ids(store: &impl ConversationStore) {
    // Random, so that a database cannot compress it to fit an index.
    let long: String = (0..400).map(|_| random_id()).collect();
    let (long_a, long_b) = (format!("{long}a"), format!("{long}b"));
    let odd =
        ["", "a", "A", "a ", "a\0", "a\0b", "\u{e9}", "e\u{301}", "e", "1", "01", "%", "_", "'\"\\", &long_a, &long_b];
    let mut pairs: Vec<_> =
        odd.iter().flat_map(|text| [(text.to_string(), "n".into()), ("c".into(), text.to_string())]).collect();
    for separator in ["", "/", ":", "\0", "\n"] {
        pairs.extend([(format!("x{separator}y"), "z".to_owned()), ("x".into(), format!("y{separator}z"))]);
    }
    let prefix = random_id();
    let chats: Vec<_> =
        pairs.iter().map(|(caller, name)| Probe::new(store, format!("{prefix}{caller}"), name)).collect();
    for (number, chat) in chats.iter().enumerate() {
        let is_made = chat.append(&random_id(), None, 0, &[&number.to_string()]).await;
        assert!(is_made, "two ids that differ at all are two conversations");
        assert!(chat.lease(&random_id(), LONG).await, "each conversation has its own lease");
    }
    for (number, chat) in chats.iter().enumerate() {
        assert_eq!(chat.texts(0).await, [number.to_string()], "each conversation has its own entries");
        let listed = list_all(store, Filter::All, Some(chat.id.caller()), 3).await;
        assert!(listed.contains(&chat.id), "an id is listed exactly as it was given");
        assert!(chat.delete().await, "deleting a conversation leaves the others");
    }
}

async fn pages(store: &impl ConversationStore) {
    let callers = [(); 3].map(|()| random_id());
    let chats: Vec<_> = (0..24).map(|number| Probe::new(store, callers[number % 3].clone(), &random_id())).collect();
    for (number, chat) in chats.iter().enumerate() {
        chat.mark(number % 2 == 0, NOW.filter(|_| number % 4 == 0)).await;
    }
    let is_ours = |id: &ConversationId| chats.iter().any(|chat| chat.id == *id);
    let ours =
        async |filter, limit| Vec::from_iter(list_all(store, filter, None, limit).await.into_iter().filter(is_ours));
    let order = ours(Filter::All, 1000).await;
    assert_eq!(order.len(), chats.len(), "a list without a caller has every caller's conversations");

    let caller = chats[0].id.caller();
    for (filter, step) in [(Filter::All, 1), (Filter::Waiting, 2), (Filter::Interrupted, 4)] {
        let mut expected = order.clone();
        expected.retain(|id| chats.iter().step_by(step).any(|chat| chat.id == *id));
        assert_eq!(ours(filter, 5).await, expected, "pages are full, and make up the list in its order");
        expected.retain(|id| id.caller() == caller);
        let listed = list_all(store, filter, Some(caller), 1).await;
        assert_eq!(listed, expected, "pages are full, and make up the list in its order");
    }
    for (at, after) in order.iter().enumerate() {
        let expected: Vec<_> = order[at + 1..].iter().filter(|id| id.caller() == caller).cloned().collect();
        let listed = list(store, Filter::All, Some(caller), Some(after), 100).await;
        assert_eq!(listed, expected, "a caller's page can begin after anybody's conversation");
    }

    for chat in chats.iter().rev().step_by(2) {
        chat.mark(false, None).await;
    }
    assert_eq!(ours(Filter::All, 1000).await, order, "an append does not change the order");
    let theirs = list(store, Filter::All, Some(caller), None, 100).await;
    store.delete(&theirs[3]).await.expect("`delete` failed");
    let rest = list(store, Filter::All, Some(caller), Some(&theirs[3]), 100).await;
    assert_eq!(rest, theirs[4..], "a page can begin after a conversation that has been deleted");
    join_all(chats.iter().map(Probe::delete)).await;
}

async fn times<'a, S: ConversationStore>(new: impl Fn() -> Probe<'a, S>) {
    let chats = std::array::from_fn(|_| new());
    let [lapsed, renewed, due, postponed] = &chats;
    for chat in [lapsed, renewed] {
        chat.mark(false, NOW).await;
        chat.lease("a", SHORT).await;
        assert!(!chat.lease("b", LONG).await, "a lease lasts as long as was asked");
    }
    renewed.lease("a", LONG).await;
    for chat in [due, postponed] {
        chat.mark(false, Some(SHORT)).await;
        assert!(!chat.is_in(Filter::Interrupted).await, "a conversation is not due before its time");
    }
    postponed.mark(false, Some(LONG)).await;

    sleep(PAST_SHORT).await;
    assert!(lapsed.is_in(Filter::Interrupted).await, "a conversation is interrupted once its lease has run out");
    assert!(lapsed.lease("b", LONG).await, "a lease runs out");
    assert!(!renewed.lease("b", LONG).await, "a renewal sets the end of the lease");
    assert!(due.is_in(Filter::Interrupted).await, "a conversation becomes due");
    assert!(!postponed.is_in(Filter::Interrupted).await, "a later append sets when it is due");
    join_all(chats.iter().map(Probe::delete)).await;
}
