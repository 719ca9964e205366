use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Tokens that retries spend and successes earn, so that an outage is not met with more load.
#[derive(Debug)]
pub(super) struct Budget {
    tokens: AtomicU32,
    capacity: u32,
}

impl Budget {
    pub(super) fn new(capacity: u32) -> Self {
        Self { tokens: AtomicU32::new(capacity), capacity }
    }

    pub(super) fn spend(&self) -> bool {
        self.tokens.fetch_update(Relaxed, Relaxed, |tokens| tokens.checked_sub(1)).is_ok()
    }

    /// A full budget is only read, so healthy calls do not contend for it.
    #[inline]
    pub(super) fn earn(&self) {
        let _ = self.tokens.fetch_update(Relaxed, Relaxed, |tokens| (tokens < self.capacity).then(|| tokens + 1));
    }
}
