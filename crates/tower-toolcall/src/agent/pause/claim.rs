use std::time::Duration;

use crate::{
    Error,
    layer::idempotency::{Claim, IdempotencyStore, Lease},
    util::{Limit, Timed, digest},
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
        let (key, owner) = (digest(["once", key]), uuid::Uuid::new_v4().simple().to_string());
        let lease = Lease { owner: &owner, duration: Duration::ZERO, keep: keep.min(Duration::from_secs(1 << 28)) };
        let claim = Timed::new(self.claim(&key, "once", lease), Limit::of(Duration::from_secs(2))).await;
        let claim = claim.unwrap_or_else(|| Err("the store did not answer in time".into()));
        Ok(claim.map_err(Error::unrecorded)? == Claim::New)
    }
}
