//! What the calls under one limit showed.

use std::time::Duration;

/// The fewest and the most answers in a round, unless the limit is higher.
const FEWEST: usize = 20;
const MOST: usize = 1000;

/// A round goes on until its latency is known to about this share, so that chance is not taken for a queue.
const PRECISION: f64 = 0.1;

/// Differences below this are the scheduler's, and not the upstream's.
const RESOLUTION: Duration = Duration::from_millis(1);

#[derive(Debug, Default)]
pub(super) struct Round {
    /// The most calls that were in flight together.
    pub(super) peak: usize,
    pub(super) has_shed: bool,
    answers: usize,
    pushbacks: usize,
    /// Of the square roots of the latencies. A plain mean is thrown by a rare slow call, and one of logarithms by quick ones.
    sum: f64,
    sum_of_squares: f64,
}

impl Round {
    /// Adds an answer. If that completes the round, gives its typical latency, in seconds.
    pub(super) fn answer(&mut self, latency: Duration, limit: usize) -> Option<f64> {
        let seconds = latency.max(RESOLUTION).as_secs_f64();
        self.answers += 1;
        self.sum += seconds.sqrt();
        self.sum_of_squares += seconds;

        let count = self.answers as f64;
        let typical = (self.sum / count).powi(2);
        let variance_of_mean = (self.sum_of_squares / count - typical) / count;
        // Squaring the mean doubles its relative error.
        let is_precise = variance_of_mean / typical <= (PRECISION / 2.0).powi(2) || self.answers >= MOST;
        (self.answers >= limit.max(FEWEST) && is_precise).then_some(typical)
    }

    /// Adds a 429 or a timeout, and says whether they are more than a tenth of the round. Fewer come at any load.
    pub(super) fn push_back(&mut self, limit: usize) -> bool {
        self.pushbacks += 1;
        self.pushbacks * 10 > (self.answers + self.pushbacks).max(limit).max(2 * FEWEST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn length(millis: &[u64], limit: usize) -> (usize, f64) {
        let mut round = Round::default();
        let mut answer = |count: usize| round.answer(Duration::from_millis(millis[count % millis.len()]), limit);
        (1..).find_map(|count| Some((count, (answer(count)? * 1000.0).round()))).unwrap()
    }

    #[test]
    fn a_round_is_longer_under_a_high_limit_and_where_latency_varies() {
        assert_eq!(
            [length(&[50, 50], 5), length(&[50, 50], 80), length(&[0, 0], 5)],
            [(20, 50.0), (80, 50.0), (20, 1.0)]
        );
        assert!((105..112).contains(&length(&[10, 100], 5).0));
        assert_eq!(length(&[1_000_000, 1, 1, 1, 1], 5).0, MOST);
    }

    #[test]
    fn a_few_pushbacks_are_tolerated() {
        let needed = |limit| {
            let mut round = Round::default();
            (1..).find(|_| round.push_back(limit))
        };
        assert_eq!([needed(2), needed(200)], [Some(5), Some(21)]);
    }
}
