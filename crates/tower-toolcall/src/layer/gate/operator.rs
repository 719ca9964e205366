use std::time::{Duration, SystemTime};

use serde_json::Value;
use tower::BoxError;

use super::{
    GateStore, List,
    request::{self, Request, State},
    table::{Change, Entry, Subject, Table, key_in},
    write::{Ending, Started, Write},
};
use crate::{
    Caller, Error, ErrorKind, Reply,
    layer::idempotency::{outcome, within},
};

const STORE_TIMEOUT: Duration = Duration::from_secs(10);

/// Lets a person approve or deny the calls that wait at a [gate](super::GateLayer), and settle unknown outcomes.
///
/// It needs only the store, so it can be in another process. An id is no credential: check yourself who may decide.
/// Every method fails with `TRANSIENT` if the store does, and a change may then have been made all the same.
///
/// ```
/// use tower_toolcall::layer::gate::{MemoryStore, Operator};
///
/// # #[tokio::main] async fn main() -> Result<(), tower_toolcall::Error> {
/// let operator = Operator::new(MemoryStore::new());
/// for call in operator.waiting(100).await? {
///     operator.deny(&call.id, "The shop is closed today.").await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Operator(Table);

/// A call that waits for approval, from [`Operator::waiting`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waiting {
    /// The `approvalId` that its caller was given.
    pub id: String,
    /// Who made it.
    pub caller: Option<Caller>,
    /// The name of its function.
    pub function: String,
    /// Its repaired arguments, with which it runs if it is approved.
    pub arguments: Value,
    /// When it was first made.
    pub since: SystemTime,
}

/// A write whose outcome is unknown and which is no longer running, from [`Operator::unknown`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unknown {
    /// Names this write, and no later one with the same arguments.
    pub id: String,
    /// Who made it.
    pub caller: Option<Caller>,
    /// The name of its function.
    pub function: String,
    /// Its repaired arguments.
    pub arguments: Value,
    /// When it was made.
    pub since: SystemTime,
    /// Whether it had an idempotency key.
    pub has_key: bool,
}

impl Operator {
    /// Makes an operator for the gates that keep their records in `store`.
    pub fn new(store: impl GateStore) -> Self {
        Self(Table::new(store))
    }

    pub(super) fn of(table: Table) -> Self {
        Self(table)
    }

    /// Lists up to `limit` of the calls that wait for approval, oldest first.
    ///
    /// # Errors
    ///
    /// `TRANSIENT` if the store fails, takes over 10 s, or holds a record that this release cannot read.
    pub async fn waiting(&self, limit: usize) -> Result<Vec<Waiting>, Error> {
        let waiting = |Request { id, call, .. }| {
            let (arguments, Subject { caller, function, since, .. }) = (arguments_of(&call), call);
            Waiting { id, caller, function, arguments, since: since.into() }
        };
        Ok(ask(self.0.due(List::Waiting, limit)).await?.into_iter().map(waiting).collect())
    }

    /// Approves a waiting call, so that it runs once if its caller sends it again within 24 hours.
    ///
    /// The function sees `by` as [`approved_by`](crate::CallContext::approved_by).
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if the request has expired or been used, and `REJECTED` if it is already decided.
    /// `TRANSIENT` if the store fails or takes too long, in which case the change may have been made.
    pub async fn approve(&self, id: &str, by: impl Into<String>) -> Result<(), Error> {
        self.decide(id, State::Approved { by: by.into() }).await
    }

    /// Denies a call, or takes back an unused approval. For an hour, the same call gets `DENIED` with the `reason`.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if the request has expired or been used, and `REJECTED` if it is already denied.
    /// `TRANSIENT` if the store fails or takes too long, in which case the change may have been made.
    pub async fn deny(&self, id: &str, reason: impl Into<String>) -> Result<(), Error> {
        self.decide(id, State::Denied { reason: reason.into() }).await
    }

    async fn decide(&self, id: &str, decision: State) -> Result<(), Error> {
        match ask(self.0.update(key_in(id), None, |found| request::decide(found, id, &decision))).await? {
            Ok(()) => {
                tracing::info!(id, is_approved = matches!(decision, State::Approved { .. }), "a call was decided");
                Ok(())
            }
            Err(Some(State::Denied { .. })) => Err(Error::rejected("This call has already been denied.")),
            Err(Some(_)) => Err(Error::rejected("This call has already been approved.")),
            Err(None) => Err(Error::not_found("No call waits under this id. It may have run or expired.")),
        }
    }

    /// Lists up to `limit` of the writes whose outcome is unknown, in the order in which they became so.
    ///
    /// The write of a process that died is among them once the lease and its function's timeout have both passed.
    ///
    /// # Errors
    ///
    /// `TRANSIENT` if the store fails, takes over 10 s, or holds a record that this release cannot read.
    pub async fn unknown(&self, limit: usize) -> Result<Vec<Unknown>, Error> {
        let unknown = |write| {
            let Write::Started(Started { id, call, has_key, .. }) = write else { return None };
            let (arguments, Subject { caller, function, since, .. }) = (arguments_of(&call), call);
            Some(Unknown { id, caller, function, arguments, since: since.into(), has_key })
        };
        Ok(ask(self.0.due(List::Unknown, limit)).await?.into_iter().filter_map(unknown).collect())
    }

    /// Records that an unknown write did not take effect and no longer can, so that the call may run again.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if there is no such unknown write.
    /// `TRANSIENT` if the store fails or takes too long, in which case the change may have been made.
    pub async fn release(&self, id: &str) -> Result<(), Error> {
        self.settle(id, None).await
    }

    /// Records that an unknown write took effect.
    ///
    /// Its next repeat gets `result`, or with `None` a `RESULT_LOST` which says that the write happened. If the write
    /// had an idempotency key, every repeat with that key gets this answer.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if there is no such unknown write.
    /// `TRANSIENT` if the store fails or takes too long, in which case the change may have been made.
    pub async fn happened(&self, id: &str, result: Option<Value>) -> Result<(), Error> {
        let message =
            "An operator has confirmed that this write happened and took effect. Its result is not available.";
        let result = result.map(Reply::new).ok_or_else(|| Error::new(ErrorKind::ResultLost, message));
        self.settle(id, Some(&outcome::write(result))).await
    }

    async fn settle(&self, id: &str, outcome: Option<&str>) -> Result<(), Error> {
        let settle = |found: Option<&Entry<Write>>| {
            let Some((found, write)) = found.zip(found.and_then(Entry::unknown).filter(|write| write.id == id)) else {
                return (Change::Keep, false);
            };
            let ending = outcome.map_or(Ending::Void, |outcome| Ending::Kept { outcome, keep: found.expires_in });
            (write.end(&ending), true)
        };
        if !ask(self.0.update(key_in(id), None, settle)).await? {
            return Err(Error::not_found("No unknown write has this id. It may have been settled, or have ended."));
        }
        tracing::info!(id, has_happened = outcome.is_some(), "an unknown write was settled");
        Ok(())
    }
}

fn arguments_of(call: &Subject) -> Value {
    serde_json::from_str(&call.arguments).unwrap_or_else(|_| call.arguments.as_str().into())
}

async fn ask<T>(answer: impl Future<Output = Result<T, BoxError>>) -> Result<T, Error> {
    let failed = |cause| Error::new(ErrorKind::Transient, "The store did not answer.").with_source(cause);
    within(STORE_TIMEOUT, answer).await.map_err(failed)
}

opaque_debug!(Operator);
