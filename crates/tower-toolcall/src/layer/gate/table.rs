//! Typed records in a store of any type, and the loop that applies a decision to one.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tower::BoxError;

use super::{GateStore, List, Row};
use crate::{
    Call, CallKey, Caller,
    layer::function_of,
    util::{
        Timestamp, digest, random_id,
        versioned::{Versioned, fields_of},
    },
};

const VERSION: u64 = 1;

/// How often a change is tried while others keep changing its record first.
const ATTEMPTS: usize = 32;

/// What is stored under a key.
pub(super) trait Record: Clone + Serialize + DeserializeOwned + Send + Sync {
    /// Comes before each key of this kind of record in the store, so that one kind's id never finds another's.
    const KIND: &str;

    fn list(&self) -> Option<List>;
}

/// A record, with the times that it has left by the store's clock. A decision needs no other clock.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry<R> {
    pub(super) record: R,
    pub(super) due_in: Duration,
    pub(super) expires_in: Duration,
}

/// An entry as it was read or written.
#[derive(Clone)]
pub(super) struct Seen<R> {
    version: String,
    entry: Entry<R>,
}

/// What a decision does to an entry.
#[derive(Debug, PartialEq)]
pub(super) enum Change<R> {
    Keep,
    Put(Entry<R>),
    Remove,
}

/// A call as an operator sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Subject {
    pub(super) caller: Option<Caller>,
    pub(super) function: String,
    /// JSON, as text.
    pub(super) arguments: String,
    pub(super) since: Timestamp,
}

impl Subject {
    pub(super) fn of(call: &Call) -> Self {
        let arguments = call.checked_input();
        Self {
            caller: call.caller().cloned(),
            function: function_of(call).to_owned(),
            arguments: arguments.as_value().map_or_else(|| arguments.to_string(), ToString::to_string),
            since: Timestamp::now(),
        }
    }
}

/// The key of the same call from the same caller. Records outlive a release, so it must not change.
pub(super) fn key_of(call: &Call) -> String {
    let same = CallKey::new(function_of(call), &call.checked_input()).to_string();
    digest(["same call", &same].into_iter().chain(call.caller().map(Caller::as_str)))
}

/// Names one write or request under `key`, so that a decision about it cannot reach a later one.
pub(super) fn new_id(key: &str) -> String {
    format!("{key}-{}", &random_id()[..8])
}

pub(super) fn key_in(id: &str) -> &str {
    id.split_once('-').map_or(id, |(key, _)| key)
}

#[derive(Clone)]
pub(super) struct Table(Arc<dyn Erased>);

impl Table {
    pub(super) fn new(store: impl GateStore) -> Self {
        Self(Arc::new(store))
    }

    pub(super) async fn get<R: Record>(&self, key: &str) -> Result<Option<Entry<R>>, BoxError> {
        Ok(self.read(key).await?.map(|seen| seen.entry))
    }

    async fn read<R: Record>(&self, key: &str) -> Result<Option<Seen<R>>, BoxError> {
        self.0.get(&stored::<R>(key)).await?.map(decode).transpose()
    }

    pub(super) async fn due<R: Record>(&self, list: List, limit: usize) -> Result<Vec<R>, BoxError> {
        self.0.due(list, limit).await?.into_iter().map(|row| Ok(decode(row)?.entry.record)).collect()
    }

    /// Applies what `decide` makes of the entry under `key`, and gives its verdict.
    pub(super) async fn update<R: Record, V>(
        &self,
        key: &str,
        caller: Option<&Caller>,
        decide: impl Fn(Option<&Entry<R>>) -> (Change<R>, V),
    ) -> Result<V, BoxError> {
        Ok(self.update_from(None, key, caller, decide).await?.0)
    }

    /// The same, starting from a `guess` of what is there, which saves a read if it is right. It also gives what is
    /// there now.
    pub(super) async fn update_from<R: Record, V>(
        &self,
        mut guess: Option<Option<Seen<R>>>,
        key: &str,
        caller: Option<&Caller>,
        decide: impl Fn(Option<&Entry<R>>) -> (Change<R>, V),
    ) -> Result<(V, Option<Seen<R>>), BoxError> {
        let at = stored::<R>(key);
        for _ in 0..ATTEMPTS {
            let (is_guess, seen) = match guess.take() {
                Some(seen) => (true, seen),
                None => (false, self.read(key).await?),
            };
            let (change, verdict) = decide(seen.as_ref().map(|seen| &seen.entry));
            match (change, seen) {
                (Change::Put(entry), seen) => {
                    let row = encode(&entry)?;
                    let is_stored = match seen {
                        Some(seen) => self.0.replace(&at, &seen.version, &row).await?,
                        None => self.0.insert(&at, &row, caller).await?,
                    };
                    if is_stored {
                        return Ok((verdict, Some(Seen { version: row.version, entry })));
                    }
                }
                (Change::Remove, Some(seen)) => {
                    let is_removed = self.0.remove(&at, &seen.version).await?;
                    if is_removed {
                        return Ok((verdict, None));
                    }
                }
                (_, seen) if !is_guess => return Ok((verdict, seen)),
                _ => {}
            }
        }
        Err("others keep changing this record".into())
    }
}

fn stored<R: Record>(key: &str) -> String {
    format!("{}:{key}", R::KIND)
}

fn encode<R: Record>(entry: &Entry<R>) -> Result<Row, BoxError> {
    let Entry { record, due_in, expires_in } = entry;
    let text = serde_json::to_string(&Versioned { version: VERSION, fields: record })?;
    Ok(Row { version: random_id(), text, list: record.list(), due_in: *due_in, expires_in: *expires_in })
}

fn decode<R: Record>(row: Row) -> Result<Seen<R>, BoxError> {
    let record = R::deserialize(fields_of(&mut serde_json::Deserializer::from_str(&row.text), "record", VERSION)?)?;
    Ok(Seen { version: row.version, entry: Entry { record, due_in: row.due_in, expires_in: row.expires_in } })
}

type Answer<'a, T> = BoxFuture<'a, Result<T, BoxError>>;

/// A [`GateStore`] as a trait object.
trait Erased: Send + Sync {
    fn get<'a>(&'a self, key: &'a str) -> Answer<'a, Option<Row>>;
    fn insert<'a>(&'a self, key: &'a str, row: &'a Row, caller: Option<&'a Caller>) -> Answer<'a, bool>;
    fn replace<'a>(&'a self, key: &'a str, version: &'a str, row: &'a Row) -> Answer<'a, bool>;
    fn remove<'a>(&'a self, key: &'a str, version: &'a str) -> Answer<'a, bool>;
    fn due(&self, list: List, limit: usize) -> Answer<'_, Vec<Row>>;
}

impl<S: GateStore> Erased for S {
    fn get<'a>(&'a self, key: &'a str) -> Answer<'a, Option<Row>> {
        Box::pin(GateStore::get(self, key))
    }

    fn insert<'a>(&'a self, key: &'a str, row: &'a Row, caller: Option<&'a Caller>) -> Answer<'a, bool> {
        Box::pin(GateStore::insert(self, key, row, caller))
    }

    fn replace<'a>(&'a self, key: &'a str, version: &'a str, row: &'a Row) -> Answer<'a, bool> {
        Box::pin(GateStore::replace(self, key, version, row))
    }

    fn remove<'a>(&'a self, key: &'a str, version: &'a str) -> Answer<'a, bool> {
        Box::pin(GateStore::remove(self, key, version))
    }

    fn due(&self, list: List, limit: usize) -> Answer<'_, Vec<Row>> {
        Box::pin(GateStore::due(self, list, limit))
    }
}
