//! The breaker's states, as a plain machine that is handed the time.

use std::time::Duration;

use tokio::time::Instant;

use super::{CircuitState, trip::Trip};
use crate::util::after;

#[derive(Clone, Debug)]
pub(super) struct Policy {
    pub(super) trip: Trip,
    pub(super) first_pause: Duration,
    pub(super) longest_pause: Duration,
}

#[derive(Debug)]
pub(super) struct Machine {
    policy: Policy,
    phase: Phase,
    /// Changes with the phase, so that a result from an earlier one can be told and ignored.
    epoch: u64,
}

#[derive(Debug)]
enum Phase {
    Closed(Trip),
    Open { until: Instant, pause: Duration },
    HalfOpen { probing: bool, pause: Duration },
    ForcedOpen,
}

/// Leave to make one call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticket {
    pub(super) epoch: u64,
    pub(super) is_probe: bool,
}

/// What a call showed of the upstream's health.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Healthy,
    Failed,
    Unknown,
}

impl Machine {
    pub(super) fn new(policy: Policy) -> Self {
        Self { phase: Phase::Closed(policy.trip.clone()), policy, epoch: 0 }
    }

    /// Admits a call, or refuses it with the wait if that is known.
    pub(super) fn admit(&mut self, now: Instant) -> Result<Ticket, Option<Duration>> {
        match self.phase {
            Phase::Closed(_) => Ok(Ticket { epoch: self.epoch, is_probe: false }),
            Phase::Open { until, .. } if now < until => Err(Some(until - now)),
            Phase::Open { pause, .. } | Phase::HalfOpen { probing: false, pause } => {
                self.enter(Phase::HalfOpen { probing: true, pause });
                Ok(Ticket { epoch: self.epoch, is_probe: true })
            }
            Phase::HalfOpen { probing: true, .. } | Phase::ForcedOpen => Err(None),
        }
    }

    pub(super) fn record(&mut self, ticket: Ticket, verdict: Verdict, now: Instant) {
        if ticket.epoch != self.epoch {
            return;
        }
        match (&mut self.phase, verdict) {
            (Phase::Closed(trip), Verdict::Healthy | Verdict::Failed) => {
                let trips = trip.record(verdict == Verdict::Failed, now);
                if trips {
                    self.open(self.policy.first_pause, now);
                }
            }
            (Phase::HalfOpen { .. }, Verdict::Healthy) => self.close(),
            (&mut Phase::HalfOpen { pause, .. }, Verdict::Failed) => self.open(pause.saturating_mul(2), now),
            (Phase::HalfOpen { probing, .. }, Verdict::Unknown) => *probing = false,
            _ => {}
        }
    }

    pub(super) fn force_open(&mut self) {
        self.enter(Phase::ForcedOpen);
    }

    pub(super) fn close(&mut self) {
        self.enter(Phase::Closed(self.policy.trip.clone()));
    }

    pub(super) fn state(&self) -> CircuitState {
        match self.phase {
            Phase::Closed(_) => CircuitState::Closed,
            Phase::Open { .. } => CircuitState::Open,
            Phase::HalfOpen { .. } => CircuitState::HalfOpen,
            Phase::ForcedOpen => CircuitState::ForcedOpen,
        }
    }

    /// When the pause of an open circuit ends.
    pub(super) fn open_until(&self) -> Option<Instant> {
        if let Phase::Open { until, .. } = self.phase { Some(until) } else { None }
    }

    /// If the circuit is closed: the epoch, and whether a success would change nothing.
    pub(super) fn closed(&self) -> Option<(u64, bool)> {
        if let Phase::Closed(trip) = &self.phase { Some((self.epoch, trip.is_at_rest())) } else { None }
    }

    fn open(&mut self, pause: Duration, now: Instant) {
        let pause = pause.min(self.policy.longest_pause);
        self.enter(Phase::Open { until: after(now, pause), pause });
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.epoch += 1;
    }
}
