//! Keeps a circuit alive for a call's future, without a write that other threads contend for.

use std::{ops::Deref, sync::Arc};

use super::CircuitBreaker;

/// One call's reference to a circuit.
pub(super) enum CircuitRef {
    Direct(CircuitBreaker),
    /// Counted by the service that lent it, as every thread writes to the circuit's own count.
    Local(Arc<CircuitBreaker>),
}

impl Deref for CircuitRef {
    type Target = CircuitBreaker;

    fn deref(&self) -> &CircuitBreaker {
        match self {
            Self::Direct(breaker) => breaker,
            Self::Local(breaker) => breaker,
        }
    }
}

/// One service's reference to a circuit.
///
/// Most clones of a service make a single call, so a count of its own is allocated only for the second.
#[derive(Debug)]
pub(super) struct Lender {
    breaker: CircuitBreaker,
    has_lent: bool,
    local: Option<Arc<CircuitBreaker>>,
}

impl Lender {
    pub(super) fn new(breaker: CircuitBreaker) -> Self {
        Self { breaker, has_lent: false, local: None }
    }

    #[inline]
    pub(super) fn lend(&mut self) -> CircuitRef {
        if std::mem::replace(&mut self.has_lent, true) {
            CircuitRef::Local(self.local.get_or_insert_with(|| Arc::new(self.breaker.clone())).clone())
        } else {
            CircuitRef::Direct(self.breaker.clone())
        }
    }
}

impl Clone for Lender {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(self.breaker.clone())
    }
}
