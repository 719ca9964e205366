//! When a closed circuit opens.

use std::time::Duration;

use tokio::time::Instant;

/// A rule for opening, and what it has seen since the circuit closed.
#[derive(Clone, Debug)]
pub(super) enum Trip {
    Streak(Streak),
    Rate(Rate),
}

impl Trip {
    /// A short streak is common when a busy upstream fails at random, so it counts only if it lasts.
    /// Any streak of a quiet one lasts, and the nine attempts of three unlucky calls must not open it.
    pub(super) fn standard() -> Self {
        Self::Streak(Streak { limit: 20, lasting: Some((10, Duration::from_secs(10))), seen: None })
    }

    pub(super) fn consecutive(limit: u32) -> Self {
        Self::Streak(Streak { limit, lasting: None, seen: None })
    }

    pub(super) fn rate(share: f64, min_calls: u32, window: Duration) -> Self {
        Self::Rate(Rate { share, min_calls, window, start: None, slices: Default::default() })
    }

    /// Records a call, and says whether to open.
    pub(super) fn record(&mut self, failed: bool, now: Instant) -> bool {
        match self {
            Self::Streak(streak) => streak.record(failed, now),
            Self::Rate(rate) => rate.record(failed, now),
        }
    }

    /// Whether a success would change nothing, and need not be recorded.
    pub(super) fn is_at_rest(&self) -> bool {
        matches!(self, Self::Streak(Streak { seen: None, .. }))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Streak {
    limit: u32,
    /// A lower limit, for a streak that has gone on this long.
    lasting: Option<(u32, Duration)>,
    /// The failures in a row, and when the first ended.
    seen: Option<(u32, Instant)>,
}

impl Streak {
    fn record(&mut self, failed: bool, now: Instant) -> bool {
        if !failed {
            self.seen = None;
            return false;
        }
        let (count, first) = self.seen.get_or_insert((0, now));
        *count = count.saturating_add(1);
        *count >= self.limit || self.lasting.is_some_and(|(limit, span)| *count >= limit && now - *first >= span)
    }
}

/// The window slides a slice at a time, so its memory does not grow with the traffic.
const SLICES: usize = 10;

#[derive(Clone, Debug)]
pub(super) struct Rate {
    share: f64,
    min_calls: u32,
    window: Duration,
    start: Option<Instant>,
    slices: Box<[Slice; SLICES]>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Slice {
    number: u128,
    calls: u64,
    failures: u64,
}

impl Rate {
    fn record(&mut self, failed: bool, now: Instant) -> bool {
        let elapsed = now - *self.start.get_or_insert(now);
        let number = elapsed.as_nanos() / (self.window.as_nanos() / SLICES as u128).max(1);
        let slice = &mut self.slices[(number % SLICES as u128) as usize];
        if slice.number != number {
            *slice = Slice { number, ..Slice::default() };
        }
        slice.calls += 1;
        slice.failures += u64::from(failed);

        let recent = self.slices.iter().filter(|slice| slice.number + SLICES as u128 > number);
        let (calls, failures) = recent.fold((0, 0), |sum, slice| (sum.0 + slice.calls, sum.1 + slice.failures));
        failed && calls >= u64::from(self.min_calls) && failures as f64 / calls as f64 >= self.share
    }
}
