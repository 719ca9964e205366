use std::{sync::Arc, time::Duration};

use tower::BoxError;

use crate::Caller;

/// A store for the records of a [`GateLayer`](super::GateLayer): rows that change by compare-and-swap.
///
/// Each method is atomic on its one key, and judges time by the store's own clock. To every method an expired row is no
/// row, and until then a store must not drop one: when it is full, [`insert`](Self::insert) fails. A change that it has
/// confirmed must survive a crash. All text is opaque. `check_gate_store` in `tower-toolcall-test` tests an
/// implementation.
///
/// A method that fails may or may not have been applied. To say that the store is not safe to use as it is set up, and
/// has changed nothing, fail with an [`Error`](crate::Error) of the kind `MISCONFIGURED`.
///
/// ```
/// use std::time::Duration;
///
/// use tower_toolcall::layer::gate::{GateStore, MemoryStore, Row};
///
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// let (store, expires_in) = (MemoryStore::new(), Duration::from_secs(60));
/// let row = Row { version: "v1".into(), text: "{}".into(), list: None, due_in: Duration::ZERO, expires_in };
///
/// assert!(store.insert("key", &row, None).await?);
/// assert!(!store.remove("key", "another version").await?);
/// assert!(store.remove("key", "v1").await?);
/// # Ok(()) }
/// ```
pub trait GateStore: Send + Sync + 'static {
    /// Returns the row under `key`, with the times that it has left.
    fn get(&self, key: &str) -> impl Future<Output = Result<Option<Row>, BoxError>> + Send;

    /// Adds a row if there is none, and says whether it did. `caller` is for a store that shares out its room.
    fn insert(
        &self,
        key: &str,
        row: &Row,
        caller: Option<&Caller>,
    ) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// Replaces the row if it has this `version`, and says whether it did.
    fn replace(&self, key: &str, version: &str, row: &Row) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// Deletes the row if it has this `version`, and says whether it did.
    fn remove(&self, key: &str, version: &str) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// Returns up to `limit` of the rows in `list` that are due, in the order in which they became so.
    fn due(&self, list: List, limit: usize) -> impl Future<Output = Result<Vec<Row>, BoxError>> + Send;
}

/// One record, as a [`GateStore`] holds it. The layer's durations are at most ten years.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// A random token, which is new with every change.
    pub version: String,
    /// The record.
    pub text: String,
    /// The list that it is in once it is due.
    pub list: Option<List>,
    /// How long from now it is due. It is zero once that time has come, and never before.
    pub due_in: Duration,
    /// How long from now it expires.
    pub expires_in: Duration,
}

/// What an operator can list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum List {
    /// The calls that wait for a person.
    Waiting,
    /// The writes whose outcome is unknown.
    Unknown,
}

impl<S: GateStore> GateStore for Arc<S> {
    async fn get(&self, key: &str) -> Result<Option<Row>, BoxError> {
        S::get(self, key).await
    }

    async fn insert(&self, key: &str, row: &Row, caller: Option<&Caller>) -> Result<bool, BoxError> {
        S::insert(self, key, row, caller).await
    }

    async fn replace(&self, key: &str, version: &str, row: &Row) -> Result<bool, BoxError> {
        S::replace(self, key, version, row).await
    }

    async fn remove(&self, key: &str, version: &str) -> Result<bool, BoxError> {
        S::remove(self, key, version).await
    }

    async fn due(&self, list: List, limit: usize) -> Result<Vec<Row>, BoxError> {
        S::due(self, list, limit).await
    }
}
