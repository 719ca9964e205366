//! The count in this process: governor, over a bounded map and tokio's clock.

use std::{collections::HashMap, sync::Mutex};

use governor::{Quota, clock::Clock, middleware::NoOpMiddleware, nanos::Nanos, state::StateStore};
use tokio::time::Instant;

use super::{Admission, Rate};
use crate::{Caller, util::lock};

pub(super) struct LocalLimit(governor::RateLimiter<Option<Caller>, Callers, TokioClock, NoOpMiddleware<Nanos>>);

impl LocalLimit {
    pub(super) fn new(rate: Rate, capacity: usize) -> Self {
        let quota = Quota::with_period(rate.interval()).expect("an interval is never zero").allow_burst(rate.burst());
        let callers = Callers(Mutex::new(Refills { capacity, by_caller: HashMap::new(), forgotten: Nanos::from(0) }));
        Self(governor::RateLimiter::new(quota, callers, TokioClock(Instant::now())))
    }

    pub(super) fn take(&self, caller: Option<&Caller>) -> Admission {
        match self.0.check_key(&caller.cloned()) {
            Ok(()) => Admission::Admitted,
            Err(until) => Admission::Wait(until.wait_time_from(self.0.clock().now())),
        }
    }
}

struct TokioClock(Instant);

impl Clock for TokioClock {
    type Instant = Nanos;

    fn now(&self) -> Nanos {
        self.0.elapsed().into()
    }
}

struct Callers(Mutex<Refills>);

/// When each caller's allowance is whole again, which is all that governor keeps of a key.
struct Refills {
    capacity: usize,
    by_caller: HashMap<Option<Caller>, Nanos>,
    /// The latest time that was dropped. It stands in for every caller who is not in the map.
    forgotten: Nanos,
}

impl StateStore for Callers {
    type Key = Option<Caller>;

    fn measure_and_replace<T, F, E>(&self, caller: &Self::Key, decide: F) -> Result<T, E>
    where
        F: Fn(Option<Nanos>) -> Result<(T, Nanos), E>,
    {
        let mut refills = lock(&self.0);
        if let Some(refill) = refills.by_caller.get_mut(caller) {
            let outcome;
            (outcome, *refill) = decide(Some(*refill))?;
            return Ok(outcome);
        }
        let (outcome, refill) = decide(Some(refills.forgotten))?;
        refills.by_caller.insert(caller.clone(), refill);
        refills.trim();
        Ok(outcome)
    }
}

impl Refills {
    /// Keeps the callers who owe most. It waits for an eighth too many, which spreads the cost of ranking them.
    fn trim(&mut self) {
        let excess = self.by_caller.len().saturating_sub(self.capacity);
        if excess > self.capacity / 8 {
            let mut times: Vec<_> = self.by_caller.values().copied().collect();
            let latest = *times.select_nth_unstable(excess - 1).1;
            self.by_caller.retain(|_, refill| *refill > latest);
            self.forgotten = self.forgotten.max(latest);
        }
    }
}
