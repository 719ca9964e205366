use std::time::Duration;

use crate::{
    Error,
    layer::idempotency::{IdempotencyStore, claim_once},
};

/// Where a [paused](super::Paused) run is claimed, so that it proceeds once. Every [`IdempotencyStore`] is one.
///
/// An insert into a table with a unique key is enough. All processes that may proceed have to share it.
pub trait ClaimOnce: Send + Sync + 'static {
    /// Gives `true` to the first caller with `key`, and `false` to every other for at least `keep`.
    ///
    /// The key is 32 hex digits. After an error nothing is run.
    fn claim_once(&self, key: &str, keep: Duration) -> impl Future<Output = Result<bool, Error>> + Send;
}

impl<S: IdempotencyStore> ClaimOnce for S {
    async fn claim_once(&self, key: &str, keep: Duration) -> Result<bool, Error> {
        claim_once(self, key, keep).await
    }
}
