//! The breaker's states, as a plain machine that is handed the time.

use std::time::Duration;

use tokio::time::Instant;

use super::{CircuitRecord, CircuitState, trip::Trip};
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
    /// How often an operator has forced or reset it.
    commands: u64,
    /// Whether a probe needs the permission of a store.
    is_shared: bool,
}

#[derive(Debug)]
enum Phase {
    Closed(Trip),
    Open {
        until: Instant,
        pause: Duration,
    },
    HalfOpen {
        probe: Option<Role>,
        pause: Duration,
    },
    /// Another replica has the probe, until its lease ends.
    ProbedElsewhere {
        until: Instant,
        pause: Duration,
    },
    ForcedOpen,
}

/// What an admitted call is to the circuit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Ordinary,
    /// It waits to hear whether it is the probe among all replicas.
    Candidate,
    Probe,
}

/// Differs whenever the machine has changed in a way that other replicas should hear of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Mark {
    epoch: u64,
    commands: u64,
    is_probing: bool,
}

impl Mark {
    pub(super) fn is_commanded_since(self, earlier: Self) -> bool {
        self.commands != earlier.commands
    }
}

/// Permission to make one call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticket {
    pub(super) epoch: u64,
    pub(super) role: Role,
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
        Self { phase: Phase::Closed(policy.trip.clone()), policy, epoch: 0, commands: 0, is_shared: false }
    }

    /// Admits a call, or refuses it with the wait if that is known.
    pub(super) fn admit(&mut self, now: Instant) -> Result<Ticket, Option<Duration>> {
        match self.phase {
            Phase::Closed(_) => Ok(Ticket { epoch: self.epoch, role: Role::Ordinary }),
            Phase::Open { until, .. } if now < until => Err(Some(until - now)),
            Phase::ProbedElsewhere { until, .. } if now < until => Err(None),
            Phase::Open { pause, .. }
            | Phase::ProbedElsewhere { pause, .. }
            | Phase::HalfOpen { probe: None, pause } => {
                let role = if self.is_shared { Role::Candidate } else { Role::Probe };
                self.enter(Phase::HalfOpen { probe: Some(role), pause });
                Ok(Ticket { epoch: self.epoch, role })
            }
            Phase::HalfOpen { probe: Some(_), .. } | Phase::ForcedOpen => Err(None),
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
            (Phase::HalfOpen { probe, .. }, Verdict::Unknown) => *probe = None,
            _ => {}
        }
    }

    pub(super) fn force_open(&mut self) {
        self.commands += 1;
        self.enter(Phase::ForcedOpen);
    }

    pub(super) fn reset(&mut self) {
        self.commands += 1;
        self.close();
    }

    pub(super) fn state(&self) -> CircuitState {
        match self.phase {
            Phase::Closed(_) => CircuitState::Closed,
            Phase::Open { .. } => CircuitState::Open,
            Phase::HalfOpen { .. } | Phase::ProbedElsewhere { .. } => CircuitState::HalfOpen,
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

    fn close(&mut self) {
        self.enter(Phase::Closed(self.policy.trip.clone()));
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

/// Its part in a circuit that replicas share.
impl Machine {
    pub(super) fn start_sharing(&mut self) {
        self.is_shared = true;
    }

    pub(super) fn stop_sharing(&mut self) {
        self.is_shared = false;
        self.grant_probe(self.mark());
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { epoch: self.epoch, commands: self.commands, is_probing: self.is_probing() }
    }

    pub(super) fn is_probing(&self) -> bool {
        matches!(self.phase, Phase::HalfOpen { probe: Some(_), .. })
    }

    pub(super) fn has_candidate(&self) -> bool {
        matches!(self.phase, Phase::HalfOpen { probe: Some(Role::Candidate), .. })
    }

    /// What has become of a candidate, unless the phase has changed since it was admitted.
    pub(super) fn role_of(&self, ticket: Ticket) -> Option<Role> {
        match self.phase {
            Phase::HalfOpen { probe, .. } if ticket.epoch == self.epoch => probe,
            _ => None,
        }
    }

    /// Makes the probe of the candidate that was waiting at `mark`, if it still is.
    pub(super) fn grant_probe(&mut self, mark: Mark) {
        if let Phase::HalfOpen { probe: Some(role), .. } = &mut self.phase
            && mark.epoch == self.epoch
        {
            *role = Role::Probe;
        }
    }

    /// How long other replicas are to hold back, and the last pause.
    pub(super) fn timing(&self, now: Instant, lease: Duration) -> (Duration, Duration) {
        match self.phase {
            Phase::Open { until, pause } | Phase::ProbedElsewhere { until, pause } => (until - now, pause),
            Phase::HalfOpen { probe, pause } => (probe.map_or(Duration::ZERO, |_| lease), pause),
            Phase::Closed(_) | Phase::ForcedOpen => (Duration::ZERO, Duration::ZERO),
        }
    }

    /// Takes on what another replica has stored.
    pub(super) fn adopt(&mut self, record: &CircuitRecord, now: Instant) {
        let (until, pause) = (after(now, record.remaining), record.pause);
        match record.state {
            CircuitState::Closed => self.close(),
            CircuitState::Open => self.enter(Phase::Open { until, pause }),
            CircuitState::HalfOpen => self.enter(Phase::ProbedElsewhere { until, pause }),
            CircuitState::ForcedOpen => self.enter(Phase::ForcedOpen),
        }
    }
}
