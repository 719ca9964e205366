//! Gets the end of a call into the store, however long the store is away.
//!
//! Until it is there, the key is closed: a write that succeeded has no result, and one that never
//! started looks as if it may have.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};
use tower::BoxError;

use super::{DAY, IdempotencyLayer, record::Record, store::within};
use crate::write::Running;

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
    /// Tries until the store answers. The caller waits for the first try, and a shutdown for a while longer.
    pub(super) async fn deliver(self: Arc<Self>, first_try: oneshot::Sender<()>, shutdown: Running) {
        let (key, start) = (&self.record.key, Instant::now());
        if matches!(self.change, Change::Abandon) {
            tracing::warn!(key, "a keyed write has an unknown outcome");
        }
        let mut was_owned = self.send().await;
        drop(first_try);
        let listed = was_owned.is_none().then(|| Backlog::add(&self)).flatten();
        let (mut shutdown, mut pause) = (Some(shutdown), FIRST_PAUSE);
        while was_owned.is_none() && start.elapsed() < if listed.is_some() { DAY } else { PERSISTENCE } {
            back_off(&mut pause).await;
            shutdown.take_if(|_| start.elapsed() >= PERSISTENCE);
            was_owned = self.send().await;
        }
        // After a try that failed, that very try or a repeat of the call may have made the change.
        if was_owned.is_none() || (was_owned == Some(false) && listed.is_none()) {
            tracing::error!(key, "the end of a keyed write may not have been recorded");
        }
    }

    /// Undoes a request that got no answer. The store may have applied it, or may yet.
    pub(super) async fn undo_lost_request(self: Arc<Self>) {
        let (listed, start) = (Backlog::add(&self), Instant::now());
        let (mut answering_since, mut pause) = (None, FIRST_PAUSE);
        loop {
            match self.send().await {
                Some(true) => return,
                Some(false) => answering_since = answering_since.or(Some(Instant::now())),
                None => answering_since = None,
            }
            let is_over = answering_since.is_some_and(|since| since.elapsed() >= STRAGGLING);
            if is_over || listed.is_none() || start.elapsed() >= DAY {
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

/// The updates that the store has not taken yet. When it is full, the earliest stay.
#[derive(Default)]
pub(super) struct Backlog(Mutex<Updates>);

#[derive(Default)]
struct Updates {
    by_key: HashMap<String, Vec<Arc<Update>>>,
    bytes: usize,
}

/// An update's place in the backlog.
struct Listed(Arc<Update>);

impl Backlog {
    /// Sends at once what waits under this record's key. Says whether that changed it.
    pub(super) async fn flush(&self, record: &Record) -> bool {
        let waiting = self.lock().by_key.get(&record.key).cloned().unwrap_or_default();
        let sending = futures_util::future::join_all(waiting.iter().map(|update| update.send()));
        within(record.settings.store_timeout, async { Ok(sending.await.contains(&Some(true))) }).await.unwrap_or(false)
    }

    fn add(update: &Arc<Update>) -> Option<Listed> {
        let mut updates = update.record.settings.backlog.lock();
        updates.bytes = Some(updates.bytes + update.bytes()).filter(|bytes| *bytes <= MAX_BYTES)?;
        updates.by_key.entry(update.record.key.clone()).or_default().push(update.clone());
        Some(Listed(update.clone()))
    }

    fn lock(&self) -> MutexGuard<'_, Updates> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        let Record { settings, key, .. } = &*self.0.record;
        let mut updates = settings.backlog.lock();
        updates.bytes -= self.0.bytes();
        if let Some(waiting) = updates.by_key.get_mut(key) {
            waiting.retain(|update| !Arc::ptr_eq(update, &self.0));
            if waiting.is_empty() {
                updates.by_key.remove(key);
            }
        }
    }
}
