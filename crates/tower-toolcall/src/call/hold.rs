use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::Error;

/// What the writes of a call know of the idempotency key that is held for them.
pub(crate) struct Hold {
    /// The writes that have started under the key, and not ended.
    pub(crate) running: TaskTracker,
    /// The deadline that the key's holder keeps itself, so that a later result still reaches it.
    pub(super) deadline: Option<Instant>,
    /// Until when a write may start. Once it is `None`, it stays so.
    open_until: Mutex<Option<Instant>>,
}

impl Hold {
    pub(crate) fn new(deadline: Option<Instant>) -> Self {
        let running = TaskTracker::new();
        running.close();
        Self { running, deadline, open_until: Mutex::new(Some(Instant::now())) }
    }

    pub(crate) fn extend(&self, until: Instant) {
        if let Some(open_until) = &mut *self.open_until() {
            *open_until = until;
        }
    }

    pub(crate) fn close(&self) {
        *self.open_until() = None;
    }

    pub(super) fn ensure_open(&self) -> Result<(), Error> {
        match *self.open_until() {
            Some(until) if Instant::now() < until => Ok(()),
            _ => Err(Error::store_unavailable("the lease on the idempotency key has ended")),
        }
    }

    fn open_until(&self) -> MutexGuard<'_, Option<Instant>> {
        self.open_until.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
