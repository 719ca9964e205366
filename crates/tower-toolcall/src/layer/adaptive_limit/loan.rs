//! Lets an admitted call lend its place to its own calls.
//!
//! Functions that share a limit may call one another. Were all places held by outer calls, each would have its inner call
//! shed, and none would succeed. A call that waits for another puts no load on the upstream, so it can spare its place.

use std::{iter, sync::Arc};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::AdaptiveLimiter;
use crate::{Call, CallContext};

/// Among the extensions of an admitted call, and so of the calls beneath it.
struct Lender {
    limiter: AdaptiveLimiter,
    place: Arc<Semaphore>,
    outer: Option<Arc<Self>>,
}

/// Offers the place of `call` to one call beneath it at a time.
pub(super) fn offer<T>(limiter: &AdaptiveLimiter, call: Call<T>) -> Call<T> {
    let lender =
        Lender { limiter: limiter.clone(), place: Arc::new(Semaphore::new(1)), outer: call.extension().cloned() };
    call.with_extension(Arc::new(lender))
}

/// Takes the place of the nearest call above `call` under the same limit, if there is one and it is free.
pub(super) fn borrow(limiter: &AdaptiveLimiter, call: &CallContext) -> Option<OwnedSemaphorePermit> {
    let mut lenders = iter::successors(call.extension::<Arc<Lender>>(), |lender| lender.outer.as_ref());
    lenders.find(|lender| Arc::ptr_eq(&lender.limiter.0, &limiter.0))?.place.clone().try_acquire_owned().ok()
}
