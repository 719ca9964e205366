//! When to hedge, and how often that can be afforded.

use std::{collections::VecDeque, time::Duration};

/// How many of the latest latencies are kept.
const WINDOW: usize = 1000;

/// Fewer latencies than this say too little of the tail.
const ENOUGH: usize = 20;

/// How many hedges can be saved up.
const BURST: f64 = 10.0;

#[derive(Clone, Copy, Debug)]
pub(super) enum Wait {
    Fixed(Duration),
    Percentile(f64),
}

#[derive(Debug)]
pub(super) struct Policy {
    wait: Wait,
    latencies: Latencies,
    earned_by_an_answer: f64,
    saved: f64,
}

impl Policy {
    pub(super) fn new(wait: Wait, budget: f64) -> Self {
        Self { wait, latencies: Latencies::default(), earned_by_an_answer: budget, saved: BURST }
    }

    /// How long a call runs before it is hedged, once that is known.
    pub(super) fn wait(&self) -> Option<Duration> {
        match self.wait {
            Wait::Fixed(wait) => Some(wait),
            Wait::Percentile(share) => self.latencies.percentile(share),
        }
    }

    /// Records a read that was answered. A hedged one counts from its first attempt, so it stays above the percentile.
    pub(super) fn record(&mut self, latency: Duration) {
        self.saved = BURST.min(self.saved + self.earned_by_an_answer);
        if let Wait::Percentile(_) = self.wait {
            self.latencies.add(latency);
        }
    }

    /// Pays for a hedge, if the budget has one.
    pub(super) fn spend(&mut self) -> bool {
        let can_pay = self.saved >= 1.0;
        self.saved -= f64::from(u8::from(can_pay));
        can_pay
    }
}

#[derive(Debug, Default)]
struct Latencies {
    by_age: VecDeque<Duration>,
    by_length: Vec<Duration>,
}

impl Latencies {
    fn add(&mut self, latency: Duration) {
        if self.by_age.len() == WINDOW
            && let Some(oldest) = self.by_age.pop_front()
        {
            self.by_length.remove(self.place_of(oldest));
        }
        self.by_age.push_back(latency);
        self.by_length.insert(self.place_of(latency), latency);
    }

    fn place_of(&self, latency: Duration) -> usize {
        self.by_length.partition_point(|other| *other < latency)
    }

    fn percentile(&self, share: f64) -> Option<Duration> {
        let count = self.by_length.len();
        (count >= ENOUGH).then(|| self.by_length[((share * count as f64).ceil() as usize).clamp(1, count) - 1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn the_wait_is_the_percentile_of_the_latest_answers() {
        let mut policy = Policy::new(Wait::Percentile(0.95), 0.1);
        (1..20).for_each(|millis| policy.record(millis * MS));
        assert_eq!(policy.wait(), None);
        (20..=100).rev().for_each(|millis| policy.record(millis * MS));
        assert_eq!(policy.wait(), Some(95 * MS));
        (0..WINDOW).for_each(|_| policy.record(7 * MS));
        assert_eq!((policy.wait(), policy.latencies.by_length.len()), (Some(7 * MS), WINDOW));
    }

    #[test]
    fn the_extreme_percentiles_are_the_shortest_and_the_longest() {
        for (share, expected) in [(f64::MIN_POSITIVE, MS), (1.0, 50 * MS)] {
            let mut policy = Policy::new(Wait::Percentile(share), 0.1);
            (1..=50).for_each(|millis| policy.record(millis * MS));
            assert_eq!(policy.wait(), Some(expected));
        }
    }

    #[test]
    fn answers_earn_hedges_and_only_ten_are_saved() {
        let mut policy = Policy::new(Wait::Fixed(MS), 0.25);
        let mut hedges_after = |answers| {
            (0..answers).for_each(|_| policy.record(MS));
            (0..100).filter(|_| policy.spend()).count()
        };
        assert_eq!([0, 3, 1, 8, 1000].map(&mut hedges_after), [10, 0, 1, 2, 10]);
    }
}
