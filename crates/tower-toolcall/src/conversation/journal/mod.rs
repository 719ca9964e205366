//! A conversation's state together with where its entries are kept. Nothing else adds an entry.

mod stored;

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use tower::BoxError;

pub(crate) use self::stored::Stored;
pub(super) use self::stored::patiently;
use self::stored::{PATIENCE, retry_for};
use super::{Append, Conversation, Entry, Progress, State, format};
use crate::{
    Error, ErrorKind,
    util::{Limit, Timed, Timestamp, lock, random_id},
};

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);

/// A write's result exists nowhere else, so it is worth a longer wait for the store.
const PATIENCE_FOR_A_RESULT: Duration = Duration::from_secs(300);

/// The time that whoever adds a message has to take the conversation up, before it counts as interrupted.
pub(crate) const HEAD_START: Duration = Duration::from_secs(5);

const LONGEST_WAIT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub(crate) type Save = Arc<dyn Fn(Entry) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

type TimedEntry = (Option<Timestamp>, Entry);

pub(crate) struct Journal {
    state: Mutex<State>,
    place: Place,
    /// Held from choosing entries until they are kept.
    tail: tokio::sync::Mutex<Tail>,
    changed: tokio::sync::Notify,
}

enum Place {
    Memory(Option<Save>),
    Store(Stored),
}

#[derive(Default)]
struct Tail {
    /// The id of the last append that the state has.
    last_append: Option<String>,
    /// After the hook has failed once nothing more is saved, so that what is stored has no gap in it.
    failure: Option<Error>,
}

impl Journal {
    pub(crate) fn in_memory(save: Option<Save>) -> Self {
        Self {
            state: Mutex::default(),
            place: Place::Memory(save),
            tail: Default::default(),
            changed: Default::default(),
        }
    }

    pub(crate) fn stored(stored: Stored) -> Self {
        Self { place: Place::Store(stored), ..Self::in_memory(None) }
    }

    pub(crate) fn store(&self) -> Option<&Stored> {
        if let Place::Store(stored) = &self.place { Some(stored) } else { None }
    }

    pub(crate) fn read<R>(&self, read: impl FnOnce(&mut State) -> R) -> R {
        read(&mut lock(&self.state))
    }

    pub(crate) fn progress(&self) -> Arc<Progress> {
        self.read(|state| state.progress().clone())
    }

    /// Ends once the state has been given entries since this call, by an append or from the store.
    #[cfg(feature = "http")]
    pub(crate) fn changed(&self) -> impl Future<Output = ()> {
        self.changed.notified()
    }

    fn apply(&self, entries: Vec<TimedEntry>) {
        self.read(|state| entries.into_iter().for_each(|(time, entry)| state.apply(time, entry)));
        self.changed.notify_waiters();
    }

    /// Adds the entries that `choose` gives for the latest state, all or none. Says whether there were any.
    ///
    /// If another process has added entries first, `choose` is asked again. Where there is only a hook to save with,
    /// the state has the entries even after an error.
    pub(crate) async fn append(&self, mut choose: impl FnMut(&mut State) -> Vec<Entry> + Send) -> Result<bool, Error> {
        self.append_timed(|state| {
            let now = Some(Timestamp::now());
            choose(state).into_iter().map(|entry| (now, entry)).collect()
        })
        .await
    }

    /// Gives an empty conversation the entries of another, with their times.
    pub(crate) async fn begin_with(&self, other: Conversation) -> Result<(), Error> {
        let entries = other.timed().map(|(time, entry)| (time, entry.clone())).collect::<Vec<_>>();
        let is_added =
            self.append_timed(|state| if state.conversation().len() == 0 { entries.clone() } else { Vec::new() });
        if is_added.await? || other.len() == 0 { Ok(()) } else { Err(Self::exists()) }
    }

    pub(crate) fn exists() -> Error {
        Error::new(ErrorKind::KeyConflict, "The conversation exists already.")
    }

    async fn append_timed(&self, mut choose: impl FnMut(&mut State) -> Vec<TimedEntry> + Send) -> Result<bool, Error> {
        let mut tail = self.tail.lock().await;
        loop {
            let entries = self.read(&mut choose);
            if entries.is_empty() {
                return Ok(false);
            }
            match &self.place {
                Place::Memory(None) => {}
                Place::Memory(Some(save)) => {
                    for (_, entry) in &entries {
                        if tail.failure.is_none() {
                            tail.failure = save_one(save, entry.clone()).await.err();
                        }
                    }
                }
                Place::Store(stored) => {
                    let id = random_id();
                    if !self.store_entries(stored, &tail, &id, &entries).await? {
                        // Either another process was first, or an earlier attempt at this append lost only its reply.
                        match self.read_news(stored, &mut tail).await?.first() {
                            Some(first) if *first == id => return Ok(true),
                            Some(_) => continue,
                            None => return Err(deleted()),
                        }
                    }
                    tail.last_append = Some(id);
                }
            }
            self.apply(entries);
            return tail.failure.clone().map_or(Ok(true), Err);
        }
    }

    /// Reads what other processes have added.
    pub(crate) async fn catch_up(&self) -> Result<(), Error> {
        let Some(stored) = self.store() else { return Ok(()) };
        self.read_news(stored, &mut *self.tail.lock().await).await.map(drop)
    }

    async fn store_entries(
        &self,
        stored: &Stored,
        tail: &Tail,
        id: &str,
        entries: &[TimedEntry],
    ) -> Result<bool, Error> {
        let (mut after, position) = self.read(|state| (Progress::clone(state.progress()), state.conversation().len()));
        let (now, running) = (Timestamp::now(), after.unended_writes().count());
        entries.iter().for_each(|(_, entry)| after.apply(entry));
        let is_a_result = after.unended_writes().count() < running || matches!(entries, [(_, Entry::Settled(_)), ..]);
        let head_start = if matches!(entries, [(_, Entry::User(_)), (_, Entry::RunStarted(_))]) {
            HEAD_START
        } else {
            Duration::ZERO
        };
        let lines = entries.iter().map(|(time, entry)| format::to_line(*time, entry));
        let (waits, due_in) = (after.undecided(now).next().is_some(), after.due_in(now));
        let append = Append {
            id,
            after: tail.last_append.as_deref(),
            position: position as u64,
            entries: &lines.collect::<Result<Vec<_>, _>>().map_err(Error::internal)?,
            waits,
            due_in: due_in.map(|wait| wait.clamp(head_start, LONGEST_WAIT)),
            is_finished: !waits && due_in.is_none() && !self.read(|state| has_unknown_writes(state, entries)),
        };
        let patience = if is_a_result { PATIENCE_FOR_A_RESULT } else { PATIENCE };
        retry_for(patience, || stored.store.append(&stored.id, append)).await
    }

    /// Folds in the entries that the state lacks, and gives the id of the append of each.
    async fn read_news(&self, stored: &Stored, tail: &mut Tail) -> Result<Vec<String>, Error> {
        // The last known entry is read too, as the conversation may have been deleted and begun again.
        let from = self.read(|state| state.conversation().len()).saturating_sub(1);
        let mut news = patiently(|| stored.store.read(&stored.id, from as u64)).await?.into_iter();
        if tail.last_append.is_some() && news.next().map(|known| known.append) != tail.last_append {
            return Err(deleted());
        }
        let (mut appends, mut entries) = (Vec::new(), Vec::new());
        for entry in news {
            entries.push(format::from_line(&entry.json).map_err(Error::internal)?);
            appends.push(entry.append);
        }
        self.apply(entries);
        tail.last_append = appends.last().cloned().or(tail.last_append.take());
        Ok(appends)
    }
}

/// Whether a write is in doubt once `state` has `entries` too.
fn has_unknown_writes(state: &State, entries: &[TimedEntry]) -> bool {
    // This is how a conversation usually comes to rest, and it changes no doubt. Anything else needs a fold.
    if matches!(entries, [(_, Entry::RunEnded(_))]) {
        return !state.unknown_writes().is_empty();
    }
    let mut after = State::of(state.conversation());
    entries.iter().for_each(|(time, entry)| after.apply(*time, entry.clone()));
    !after.unknown_writes().is_empty()
}

async fn save_one(save: &Save, entry: Entry) -> Result<(), Error> {
    let saving = AssertUnwindSafe(async { save(entry).await }).catch_unwind();
    match Timed::new(saving, Limit::of(HOOK_TIMEOUT)).await {
        Some(Ok(saved)) => saved.map_err(Error::internal),
        Some(Err(panic)) => Err(Error::from_panic(panic)),
        None => Err(ErrorKind::Timeout.into()),
    }
}

fn deleted() -> Error {
    Error::not_found("The conversation has been deleted.")
}
