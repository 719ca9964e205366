use std::time::Duration;

use tower::BoxError;

use super::{Claim, IdempotencyStore, Lease};
use crate::{
    Error, ErrorKind,
    util::{Limit, Timed, digest},
};

/// How long a call waits for one answer of a store, unless it is told otherwise.
pub(super) const STORE_TIMEOUT: Duration = Duration::from_secs(2);

/// True only for the first caller with this key within `keep`. After an error the key may be spent.
pub(crate) async fn claim_once(store: &impl IdempotencyStore, key: &str, keep: Duration) -> Result<bool, Error> {
    let (key, owner) = (digest(["once", key]), new_owner());
    let lease = Lease { owner: &owner, duration: Duration::ZERO, keep: storable(keep) };
    let claim = within(STORE_TIMEOUT, store.claim(&key, "once", lease)).await.map_err(Error::store_unavailable)?;
    Ok(claim == Claim::New)
}

pub(super) fn new_owner() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// The nearest duration that any store can add to its clock.
pub(super) fn storable(duration: Duration) -> Duration {
    duration.clamp(Duration::from_millis(1), Duration::from_secs(10 * 365 * 24 * 60 * 60))
}

pub(super) async fn within<T>(
    wait: Duration,
    answer: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    Timed::new(answer, Limit::of(wait)).await.ok_or("the idempotency store did not answer in time")?
}

impl Error {
    /// The caller may try again later. A retry layer would only add to the store's load.
    pub(crate) fn store_unavailable(cause: impl Into<BoxError>) -> Self {
        let message = "The call could not be recorded, so it was not started. Send it again later, unchanged.";
        Self::new(ErrorKind::Overloaded, message).with_source(cause).nothing_written().spend_retries()
    }
}
