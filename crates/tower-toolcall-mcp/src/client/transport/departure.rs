use std::sync::{
    Arc,
    atomic::{AtomicU8, Ordering::SeqCst},
};

const WAITING: u8 = 0;
const LEFT: u8 = 1;
const WITHDRAWN: u8 = 2;

/// Whether a request has left. Its sender and its transport share this, so that one which is withdrawn never leaves.
#[derive(Clone, Default)]
pub(in crate::client) struct Departure(Arc<AtomicU8>);

impl Departure {
    /// For a transport that is about to write the request. Says whether it may.
    pub(super) fn leave(&self) -> bool {
        self.settle(LEFT)
    }

    /// Says whether the request has not left, and now never will.
    pub(in crate::client) fn withdraw(&self) -> bool {
        self.settle(WITHDRAWN)
    }

    /// Notes that the request was turned away before any tool saw it, which is as if it had not left.
    pub(in crate::client) fn come_back(&self) {
        let _ = self.0.compare_exchange(LEFT, WAITING, SeqCst, SeqCst);
    }

    fn settle(&self, state: u8) -> bool {
        self.0.compare_exchange(WAITING, state, SeqCst, SeqCst).map_or_else(|found| found == state, |_| true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_leaves_or_is_withdrawn_and_never_both() {
        let departure = Departure::default();
        assert!(departure.leave() && !departure.withdraw());
        departure.come_back();
        assert!(departure.withdraw() && departure.withdraw());
        departure.come_back();
        assert!(!departure.leave());
    }
}
