//! The limit, as a plain machine that is handed the time.
//!
//! Below its capacity an upstream answers in its *baseline* latency. Above it, latency grows in step with the calls in flight.
//! So a limit that holds latency at [`TARGET`] times the baseline keeps the upstream busy, and its queue short.
//!
//! A rise in latency may be a queue, or an upstream that has become slower at any load. Only less load tells them apart. So
//! the machine *probes*: it halves the limit until latency is back at a baseline that it is sure of, or else for as long as that
//! helps, and then takes the latency for the baseline.

use std::time::Duration;

use tokio::time::Instant;

use super::round::Round;

/// The latency that the limit aims at, in baselines.
const TARGET: f64 = 1.5;
/// Above this there seems to be a queue, so the baseline is worth checking now and then.
const QUEUED: f64 = 1.25;
/// Above this the queue is too long.
const CONGESTED: f64 = 2.0;

/// The rounds between two checks of the baseline, and after a probe that raised it and so may have been misled.
const CHECK_EVERY: u32 = 100;
const CHECK_AGAIN: u32 = 10;

/// What is left of the limit after too many 429s or timeouts.
const BACK_OFF: f64 = 0.75;
/// The share by which it may then grow in a round. That doubles with each round.
const CAUTIOUS_STEP: f64 = 0.05;

/// After this long with no call, what lowered the limit is taken to be over.
const IDLE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub(super) initial: usize,
    pub(super) min: usize,
    pub(super) max: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { initial: 20, min: 1, max: 1000 }
    }
}

/// What the end of a call showed of the upstream's load.
#[derive(Clone, Copy, Debug)]
pub(super) enum Ending {
    Answered,
    /// A 429, or the function's timeout.
    PushedBack,
    /// Its caller left or ran out of time, which may only show that the caller was in a hurry.
    GivenUp,
    Unrevealing,
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Steady,
    /// The last round was congested. It may have straddled the change, so the next one is measured before a probe.
    Wary,
    Probing {
        /// The limit before it was halved, and the latency under it.
        before: (usize, f64),
        /// The most calls a second that any step has shown.
        throughput: f64,
    },
}

#[derive(Debug)]
pub(super) struct Machine {
    bounds: Bounds,
    limit: usize,
    in_flight: usize,
    phase: Phase,
    round: Round,
    /// How many calls of an earlier limit have yet to end before the round counts any.
    settling: usize,
    /// In seconds.
    baseline: Option<f64>,
    /// The latency of the last round.
    last_latency: f64,
    /// That of the quickest answer, which stands in for the baseline until there is one.
    quickest: Option<f64>,
    /// A probe has found the baseline, or confirmed it.
    is_baseline_sure: bool,
    rounds_to_check: u32,
    /// The share by which the limit may grow in this round.
    step: f64,
    last_end: Option<Instant>,
}

impl Machine {
    pub(super) fn new(bounds: Bounds) -> Self {
        let bounds = Bounds { initial: bounds.initial.clamp(bounds.min, bounds.max), ..bounds };
        Self {
            bounds,
            limit: bounds.initial,
            in_flight: 0,
            phase: Phase::Steady,
            round: Round::default(),
            settling: 0,
            baseline: None,
            last_latency: 0.0,
            quickest: None,
            is_baseline_sure: false,
            rounds_to_check: 0,
            step: TARGET - 1.0,
            last_end: None,
        }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    pub(super) fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// Takes a place for a call, if there is one.
    pub(super) fn admit(&mut self, now: Instant) -> bool {
        let was_idle = self.in_flight == 0 && self.last_end.is_some_and(|end| now - end >= IDLE);
        if was_idle && self.limit < self.bounds.initial {
            *self = Self::new(self.bounds);
        }
        let has_room = self.in_flight < self.limit;
        self.in_flight += usize::from(has_room);
        self.round.peak = self.round.peak.max(self.in_flight);
        self.round.has_shed |= !has_room;
        has_room
    }

    /// Frees the place of a call that was admitted at `start`.
    pub(super) fn release(&mut self, ending: Ending, start: Instant, now: Instant) {
        self.in_flight -= 1;
        self.last_end = Some(now);
        if self.settling > 0 {
            self.settling -= 1;
            return;
        }
        let latency = now - start;
        match ending {
            Ending::Answered => {
                self.quickest = Some(self.quickest.unwrap_or(f64::MAX).min(latency.as_secs_f64()));
                if let Some(latency) = self.round.answer(latency, self.limit) {
                    let limit = self.after_round(latency);
                    self.last_latency = latency;
                    self.begin_round(limit);
                }
            }
            Ending::GivenUp if !self.was_held_up(latency.as_secs_f64()) => {}
            Ending::PushedBack | Ending::GivenUp => {
                if self.round.push_back(self.limit) {
                    let limit = self.back_off();
                    self.begin_round(limit);
                }
            }
            Ending::Unrevealing => {}
        }
    }

    /// Whether a call that was given up after `latency` is a sign of load, rather than of its caller's haste.
    fn was_held_up(&self, latency: f64) -> bool {
        let is_long = |usual: f64| latency >= CONGESTED * usual;
        // An upstream that is overloaded from the start may never give the answers for a baseline.
        self.baseline.map_or_else(|| self.round.has_shed && self.quickest.is_none_or(is_long), is_long)
    }

    fn begin_round(&mut self, limit: usize) {
        let limit = limit.clamp(self.bounds.min, self.bounds.max);
        self.settling = if limit == self.limit { 0 } else { self.in_flight };
        self.limit = limit;
        self.round = Round::default();
        self.round.peak = self.in_flight.min(limit);
    }

    fn back_off(&mut self) -> usize {
        // A call that fails alone was not one too many.
        if self.round.peak <= 1 {
            return self.limit;
        }
        (self.phase, self.step) = (Phase::Steady, CAUTIOUS_STEP);
        (self.round.peak as f64 * BACK_OFF) as usize
    }

    /// The limit that follows a round with this latency.
    fn after_round(&mut self, latency: f64) -> usize {
        if let Phase::Probing { before, throughput } = self.phase {
            return self.after_probe(latency, before, throughput);
        }
        let baseline = self.baseline.filter(|baseline| *baseline < latency * TARGET).unwrap_or(latency);
        self.baseline = Some(baseline);
        self.rounds_to_check = self.rounds_to_check.saturating_sub(1);
        let ratio = latency / baseline;
        let is_suspect = ratio > CONGESTED || (ratio > QUEUED && self.rounds_to_check == 0);
        // While the limit turns nobody away, the load is bounded without it.
        match (self.phase, is_suspect && self.round.has_shed) {
            (Phase::Wary, true) => self.probe(latency, 0.0),
            (_, true) => {
                self.phase = Phase::Wary;
                self.limit
            }
            (_, false) => {
                self.phase = Phase::Steady;
                // Only a probe takes growth back, so one round that was quick by chance must not cause any.
                self.grow(latency.max(self.last_latency) / baseline)
            }
        }
    }

    /// Grows from the calls that were in flight, as a limit that was not used has not been shown to be safe.
    fn grow(&mut self, ratio: f64) -> usize {
        let wanted = self.round.peak as f64 * f64::min(TARGET / ratio, 1.0 + self.step);
        self.step = (2.0 * self.step).min(TARGET - 1.0);
        // A small limit would never grow if it were always rounded down.
        self.limit.max(if ratio > QUEUED { wanted.floor() } else { wanted.ceil() } as usize)
    }

    fn probe(&mut self, latency: f64, throughput: f64) -> usize {
        let throughput = throughput.max(self.limit as f64 / latency);
        self.phase = Phase::Probing { before: (self.limit, latency), throughput };
        self.limit / 2
    }

    fn after_probe(&mut self, latency: f64, (limit_before, latency_before): (usize, f64), throughput: f64) -> usize {
        // In a queue, latency falls as the limit does. Half of that fall is more than chance would give.
        let has_helped = latency / latency_before < f64::midpoint(1.0, self.limit as f64 / limit_before as f64);
        let is_near = |baseline: &f64| (1.0 / QUEUED..QUEUED).contains(&(latency / baseline));
        let reached = self.baseline.filter(|_| self.is_baseline_sure).filter(is_near);
        if has_helped && reached.is_none() && self.limit > self.bounds.min {
            return self.probe(latency, throughput);
        }
        let has_risen = self.baseline.is_some_and(|baseline| latency > baseline * QUEUED);
        self.rounds_to_check = if has_risen { CHECK_AGAIN } else { CHECK_EVERY };
        // The lower of the two would creep down with each probe, until chance alone looked like a queue.
        let baseline = reached.unwrap_or(latency);
        (self.phase, self.baseline, self.is_baseline_sure) = (Phase::Steady, Some(baseline), !has_risen);
        // By Little's law, this many calls in flight give the target latency.
        (TARGET * (throughput * baseline).max(self.limit as f64)).round() as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// Offers `demand` calls together, `waves` times. Gives the limit after each wave.
    fn offer(
        machine: &mut Machine,
        waves: usize,
        demand: usize,
        upstream: impl Fn(usize) -> (Ending, Duration),
    ) -> Vec<usize> {
        let wave = |_| {
            let start = machine.last_end.unwrap_or_else(Instant::now);
            let admitted = (0..demand).filter(|_| machine.admit(start)).count();
            let (ending, latency) = upstream(admitted);
            (0..admitted).for_each(|_| machine.release(ending, start, start + latency));
            machine.limit
        };
        (0..waves).map(wave).collect()
    }

    fn queueing(capacity: usize, millis: u32) -> impl Fn(usize) -> (Ending, Duration) {
        move |calls| (Ending::Answered, (millis * MS).mul_f64((calls as f64 / capacity as f64).max(1.0)))
    }

    fn median(mut limits: Vec<usize>) -> usize {
        limits.sort_unstable();
        limits[limits.len() / 2]
    }

    #[test]
    fn it_settles_a_little_above_the_capacity_from_either_side() {
        for capacity in [2, 4, 20, 300] {
            let mut machine = Machine::new(Bounds::default());
            let limit = median(offer(&mut machine, 400, 2000, queueing(capacity, 50)));
            assert!((capacity..=2 * capacity).contains(&limit), "{limit} for {capacity}");
        }
    }

    #[test]
    fn it_follows_a_capacity_that_falls_and_returns() {
        let mut machine = Machine::new(Bounds::default());
        for capacity in [100, 50, 5, 100] {
            let limit = median(offer(&mut machine, 100, 2000, queueing(capacity, 50)));
            assert!((capacity..=2 * capacity).contains(&limit), "{limit} for {capacity}");
        }
    }

    #[test]
    fn an_upstream_that_is_slower_at_any_load_gets_its_limit_back() {
        let mut machine = Machine::new(Bounds::default());
        offer(&mut machine, 20, 40, queueing(1000, 50));
        let limits = offer(&mut machine, 20, 120, queueing(1000, 500));
        assert!(limits.iter().all(|limit| *limit >= 30) && limits[19] >= 120, "{limits:?}");
    }

    #[test]
    fn a_limit_that_is_not_used_stays_where_it_is() {
        let mut machine = Machine::new(Bounds::default());
        for millis in [50, 5000, 5] {
            assert!(offer(&mut machine, 100, 5, queueing(1000, millis)).iter().all(|limit| *limit == 20));
        }
    }

    #[test]
    fn pushback_lowers_it_to_the_least_and_a_rest_restores_it() {
        let mut machine = Machine::new(Bounds { min: 3, ..Bounds::default() });
        assert_eq!(offer(&mut machine, 30, 50, |_| (Ending::PushedBack, MS)).pop(), Some(3));
        machine.admit(machine.last_end.unwrap() + IDLE);
        assert_eq!(machine.limit, 20);
    }

    #[test]
    fn before_there_is_a_baseline_calls_that_are_given_up_lower_only_a_limit_that_sheds() {
        let limit_after = |answers, demand, millis: u32| {
            let mut machine = Machine::new(Bounds::default());
            offer(&mut machine, 1, answers, queueing(1000, 50));
            offer(&mut machine, 1, demand, |_| (Ending::GivenUp, millis * MS))[0]
        };
        assert_eq!([limit_after(0, 20, 500), limit_after(1, 30, 60)], [20, 20]);
        assert_eq!([limit_after(0, 30, 60), limit_after(1, 30, 500)], [15, 15]);
    }

    #[test]
    fn callers_in_a_hurry_and_lone_failures_lower_nothing() {
        let mut machine = Machine::new(Bounds::default());
        offer(&mut machine, 5, 10, queueing(1000, 50));
        offer(&mut machine, 50, 10, |_| (Ending::GivenUp, 60 * MS));
        offer(&mut machine, 1, 10, |_| (Ending::Answered, 50 * MS));
        offer(&mut machine, 50, 1, |_| (Ending::PushedBack, MS));
        assert_eq!(machine.limit, 20);
        assert!(offer(&mut machine, 2, 10, |_| (Ending::GivenUp, 150 * MS))[1] < 10);
    }
}
