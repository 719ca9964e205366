use std::{sync::Arc, time::Duration};

use tower::BoxError;

use crate::{
    Caller,
    util::{Limit, Timed, random_id},
};

/// A store for the records of keyed writes. Give one to [`IdempotencyLayer::store`](super::IdempotencyLayer::store).
///
/// A record has a fingerprint, an owner, the end of that owner's lease, an expiry and, once it is
/// finished, an outcome. To every method an expired record is no record, and until then a store
/// must not drop one: when it is full, [`claim`](Self::claim) fails.
///
/// Each method is atomic on its one key, so it fits one Redis script or one SQL transaction, and
/// judges time by the store's own clock. All text is opaque. `check_store` in `tower-toolcall-test`
/// tests an implementation.
///
/// A method that fails may or may not have been applied, and the layer makes up for either. To say that the store
/// is not safe to use as it is set up, and has changed nothing, fail with an [`Error`](crate::Error) of the kind
/// `MISCONFIGURED`.
///
/// This is what the layer asks of a store for one write and its repeats:
///
/// ```
/// use std::time::Duration;
///
/// use tower_toolcall::layer::idempotency::{Claim, IdempotencyStore, Lease, MemoryStore};
///
/// # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
/// let (store, day) = (MemoryStore::new(), Duration::from_secs(24 * 60 * 60));
/// let lease = |owner: &'static str| Lease { owner, duration: Duration::from_secs(45), keep: day };
///
/// assert_eq!(store.claim("key", "arguments", lease("first")).await?, Claim::New);
/// assert_eq!(store.claim("key", "arguments", lease("second")).await?, Claim::Running);
/// assert!(store.finish("key", "first", "outcome", day).await?);
/// assert_eq!(store.claim("key", "arguments", lease("third")).await?, Claim::Finished("outcome".into()));
/// # Ok(()) }
/// ```
pub trait IdempotencyStore: Send + Sync + 'static {
    /// Makes a record under `lease` if there is none. Otherwise changes nothing, and says what is there.
    fn claim(
        &self,
        key: &str,
        fingerprint: &str,
        lease: Lease<'_>,
    ) -> impl Future<Output = Result<Claim, BoxError>> + Send;

    /// Puts an unfinished record whose lease has ended under `lease`. Says whether there was one.
    fn take_over(&self, key: &str, lease: Lease<'_>) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// Sets the lease and the expiry of an unfinished record of this owner. Says whether there was one.
    ///
    /// A record stays its owner's after the lease has ended, until another takes it over.
    fn renew(&self, key: &str, lease: Lease<'_>) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// Finishes an unfinished record of this owner, to expire after `keep`. Says whether there was one.
    fn finish(
        &self,
        key: &str,
        owner: &str,
        outcome: &str,
        keep: Duration,
    ) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// Deletes an unfinished record of this owner. Says whether there was one.
    fn release(&self, key: &str, owner: &str) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// Does what [`claim`](Self::claim) does, for a store that shares out its room among callers. The default ignores
    /// the caller.
    fn claim_as(
        &self,
        caller: Option<&Caller>,
        key: &str,
        fingerprint: &str,
        lease: Lease<'_>,
    ) -> impl Future<Output = Result<Claim, BoxError>> + Send {
        let _ = caller;
        self.claim(key, fingerprint, lease)
    }

    /// Returns what [`claim`](Self::claim) would find, or `None` if there is no record.
    ///
    /// By default it claims the key for a moment and releases it. A store that can just read should do that.
    fn peek(&self, key: &str, fingerprint: &str) -> impl Future<Output = Result<Option<Claim>, BoxError>> + Send {
        async move {
            // The record expires with its lease, so even if the release is lost it never looks abandoned.
            let (owner, moment) = (random_id(), Duration::from_secs(2));
            match self.claim(key, fingerprint, Lease { owner: &owner, duration: moment, keep: moment }).await? {
                Claim::New => self.release(key, &owner).await.map(|_| None),
                found => Ok(Some(found)),
            }
        }
    }
}

/// The terms on which one owner has a record in an [`IdempotencyStore`]. The layer's durations are at most ten years.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease<'a> {
    /// A random token that no other attempt has.
    pub owner: &'a str,
    /// How long from now the lease lasts. Zero ends it at once.
    pub duration: Duration,
    /// How long from now the record expires. It is at least a millisecond, and at least `duration`.
    pub keep: Duration,
}

/// What [`IdempotencyStore::claim`] found: the first of these that applies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// There was no record, and now there is one.
    New,
    /// The record has another fingerprint.
    Conflict,
    /// The record has this outcome.
    Finished(String),
    /// The record's lease has not ended.
    Running,
    /// The record's lease has ended.
    Abandoned,
}

impl<S: IdempotencyStore> IdempotencyStore for Arc<S> {
    async fn claim(&self, key: &str, fingerprint: &str, lease: Lease<'_>) -> Result<Claim, BoxError> {
        S::claim(self, key, fingerprint, lease).await
    }

    async fn take_over(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        S::take_over(self, key, lease).await
    }

    async fn renew(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        S::renew(self, key, lease).await
    }

    async fn finish(&self, key: &str, owner: &str, outcome: &str, keep: Duration) -> Result<bool, BoxError> {
        S::finish(self, key, owner, outcome, keep).await
    }

    async fn release(&self, key: &str, owner: &str) -> Result<bool, BoxError> {
        S::release(self, key, owner).await
    }

    async fn claim_as(
        &self,
        caller: Option<&Caller>,
        key: &str,
        fingerprint: &str,
        lease: Lease<'_>,
    ) -> Result<Claim, BoxError> {
        S::claim_as(self, caller, key, fingerprint, lease).await
    }

    async fn peek(&self, key: &str, fingerprint: &str) -> Result<Option<Claim>, BoxError> {
        S::peek(self, key, fingerprint).await
    }
}

pub(super) const NO_ANSWER: &str = "the idempotency store did not answer in time";

pub(in crate::layer) async fn within<T>(
    wait: Duration,
    answer: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    Timed::new(answer, Limit::of(wait)).await.ok_or(NO_ANSWER)?
}

/// The nearest duration that any store can add to its clock.
pub(super) fn storable(duration: Duration) -> Duration {
    duration.clamp(Duration::from_millis(1), Duration::from_secs(10 * 365 * 24 * 60 * 60))
}
