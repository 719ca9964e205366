//! Gets the end of a call into the store, however long the store is away.
//!
//! Until it is there, the key is closed: a write that succeeded has no result, and one that never
//! started looks as if it may have.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};
use tower::BoxError;

use super::{DAY, IdempotencyLayer, record::Record, store::within};
use crate::{util::lock, write::Running};

/// How long one request to the store is followed, and how long a shutdown waits for an update.
pub(super) const PERSISTENCE: Duration = Duration::from_secs(30);

/// How long after the store answers again a request that was given up may still reach it.
const STRAGGLING: Duration = Duration::from_secs(120);

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The memory that a backlog may take, and the least that an update counts as.
const MAX_BYTES: usize = 64 << 20;
const MIN_UPDATE_BYTES: usize = 16 << 10;

/// What becomes of a record that is held.
pub(super) enum Change {
    /// It gets this outcome.
    Finish(String),
    /// It is deleted, as nothing was written.
    Release,
    /// Its lease ends, and its outcome is unknown.
    Abandon,
}

impl Change {
    /// Says whether the record was this owner's.
    pub(super) async fn apply(&self, settings: &IdempotencyLayer, key: &str, owner: &str) -> Result<bool, BoxError> {
        match self {
            Self::Finish(outcome) => settings.store.finish(key, owner, outcome, settings.keep).await,
            Self::Release => settings.store.release(key, owner).await,
            Self::Abandon => settings.store.renew(key, settings.lease_of(owner, Duration::ZERO)).await,
        }
    }
}

/// A change that one owner has to make.
pub(super) struct Update {
    pub(super) record: Arc<Record>,
    pub(super) owner: String,
    pub(super) change: Change,
}

impl Update {
    /// Tries until the store answers. The caller waits for the first attempt, and a shutdown for a while longer.
    pub(super) async fn deliver(self: Arc<Self>, first_attempt: oneshot::Sender<()>, shutdown: Running) {
        let (key, start) = (&self.record.key, Instant::now());
        if matches!(self.change, Change::Abandon) && self.record.settings.logs_unknown {
            tracing::warn!(key, "a keyed write has an unknown outcome");
        }
        let mut was_owned = self.send().await;
        drop(first_attempt);
        let is_first_attempt = was_owned.is_some();
        let worth = if matches!(self.change, Change::Finish(_)) { Worth::Outcome } else { Worth::Ending };
        let listed = was_owned.is_none().then(|| Backlog::add(&self, worth)).flatten();
        let (mut shutdown, mut pause) = (Some(shutdown), FIRST_PAUSE);
        while was_owned.is_none()
            && start.elapsed() < if listed.as_ref().is_some_and(Listed::is_kept) { DAY } else { PERSISTENCE }
        {
            back_off(&mut pause).await;
            shutdown.take_if(|_| start.elapsed() >= PERSISTENCE);
            was_owned = self.send().await;
        }
        // After an attempt that failed, that very attempt or a repeat of the call may have made the change.
        if was_owned.is_none() || (was_owned == Some(false) && is_first_attempt) {
            tracing::error!(key, "the end of a keyed write may not have been recorded");
        }
    }

    /// Undoes a request that got no answer. The store may have applied it, or may yet.
    pub(super) async fn undo_lost_request(self: Arc<Self>) {
        let (listed, start) = (Backlog::add(&self, Worth::Undo), Instant::now());
        let (mut answering_since, mut pause) = (None, FIRST_PAUSE);
        loop {
            match self.send().await {
                Some(true) => return,
                Some(false) => answering_since = answering_since.or(Some(Instant::now())),
                None => answering_since = None,
            }
            let is_over = answering_since.is_some_and(|since| since.elapsed() >= STRAGGLING);
            if is_over || !listed.as_ref().is_some_and(Listed::is_kept) || start.elapsed() >= DAY {
                return;
            }
            back_off(&mut pause).await;
        }
    }

    /// Whether the record was this owner's, if the store answers.
    async fn send(&self) -> Option<bool> {
        let Record { settings, key, .. } = &*self.record;
        let wait = settings.store_timeout.max(PERSISTENCE / 3);
        let answer = within(wait, self.change.apply(settings, key, &self.owner)).await;
        answer.inspect_err(|error| tracing::debug!(key, %error, "an idempotency record was not changed")).ok()
    }

    fn bytes(&self) -> usize {
        MIN_UPDATE_BYTES + if let Change::Finish(outcome) = &self.change { outcome.len() } else { 0 }
    }
}

async fn back_off(pause: &mut Duration) {
    sleep(*pause).await;
    *pause = LONGEST_PAUSE.min(*pause * 2);
}

/// The updates that the store has not taken yet. When it is full, those worth most stay, and of those the earliest.
#[derive(Default)]
pub(super) struct Backlog(Mutex<Updates>);

/// What is lost with an update, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    /// It undoes a request that may never have been applied. Every call in an outage leaves one.
    Undo,
    /// It ends a lease that was held.
    Ending,
    /// It has the outcome of a write.
    Outcome,
}

/// The least is the first to be evicted.
type Rank = (Worth, Reverse<u64>);

#[derive(Default)]
struct Updates {
    by_rank: BTreeMap<Rank, Arc<Update>>,
    by_key: HashMap<String, Vec<Rank>>,
    bytes: usize,
    added: u64,
}

impl Updates {
    /// Evicts what is worth less, if that is enough to make room. Says whether there is room.
    fn make_room(&mut self, bytes: usize, worth: Worth) -> bool {
        let (mut lacking, mut evicted) = ((self.bytes + bytes).saturating_sub(MAX_BYTES), Vec::new());
        let mut lesser = self.by_rank.iter().take_while(|((other, _), _)| *other < worth);
        while lacking > 0 {
            let Some((rank, update)) = lesser.next() else { return false };
            lacking = lacking.saturating_sub(update.bytes());
            evicted.push(*rank);
        }
        evicted.into_iter().for_each(|rank| self.remove(rank));
        true
    }

    fn remove(&mut self, rank: Rank) {
        let Some(update) = self.by_rank.remove(&rank) else { return };
        self.bytes -= update.bytes();
        if let Some(waiting) = self.by_key.get_mut(&update.record.key) {
            waiting.retain(|other| *other != rank);
            if waiting.is_empty() {
                self.by_key.remove(&update.record.key);
            }
        }
    }
}

impl Backlog {
    /// Sends at once what waits under this record's key. Says whether that changed it.
    pub(super) async fn flush(&self, record: &Record) -> bool {
        let waiting = self.waiting_under(&record.key);
        let sending = futures_util::future::join_all(waiting.iter().map(|update| update.send()));
        within(record.settings.store_timeout, async { Ok(sending.await.contains(&Some(true))) }).await.unwrap_or(false)
    }

    fn waiting_under(&self, key: &str) -> Vec<Arc<Update>> {
        let updates = self.lock();
        updates.by_key.get(key).into_iter().flatten().map(|rank| updates.by_rank[rank].clone()).collect()
    }

    fn add(update: &Arc<Update>, worth: Worth) -> Option<Listed> {
        let backlog = &update.record.settings.backlog;
        let mut updates = backlog.lock();
        if !updates.make_room(update.bytes(), worth) {
            return None;
        }
        updates.added += 1;
        updates.bytes += update.bytes();
        let rank = (worth, Reverse(updates.added));
        updates.by_rank.insert(rank, update.clone());
        updates.by_key.entry(update.record.key.clone()).or_default().push(rank);
        Some(Listed(backlog.clone(), rank))
    }

    fn lock(&self) -> MutexGuard<'_, Updates> {
        lock(&self.0)
    }
}

/// An update's place in the backlog, until it is evicted.
struct Listed(Arc<Backlog>, Rank);

impl Listed {
    fn is_kept(&self) -> bool {
        self.0.lock().by_rank.contains_key(&self.1)
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.lock().remove(self.1);
    }
}
