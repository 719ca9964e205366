//! An optional instant in one word, so that a context is two words and is passed in registers.
//!
//! An `Option<Instant>` is written in pieces and copied whole, and the processor stalls on that in every layer.

use std::{sync::LazyLock, time::Duration};

use tokio::time::Instant;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The ticks that are nanoseconds, which make 146 years. The rest are milliseconds, as a paused clock can go further.
const EXACT: u64 = 1 << 62;

/// Ticks after [`ORIGIN`]. The lesser of two is the earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Deadline(i64);

impl Deadline {
    pub(super) const NONE: Self = Self(i64::MAX);

    pub(super) fn at(instant: Instant) -> Self {
        let ticks = |span: Duration| match span.checked_sub(Duration::from_nanos(EXACT)) {
            None => span.as_nanos() as i64,
            Some(rest) => (u128::from(EXACT) + rest.as_nanos().div_ceil(1_000_000)).min(i64::MAX as u128 - 1) as i64,
        };
        Self(instant.checked_duration_since(*ORIGIN).map_or_else(|| -ticks(*ORIGIN - instant), ticks))
    }

    #[inline]
    pub(super) fn get(self) -> Option<Instant> {
        (self != Self::NONE).then(|| {
            let ticks = self.0.unsigned_abs();
            let span = match ticks.checked_sub(EXACT) {
                None => Duration::from_nanos(ticks),
                Some(rest) => Duration::from_nanos(EXACT) + Duration::from_millis(rest),
            };
            if self.0 < 0 { *ORIGIN - span } else { *ORIGIN + span }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instants_keep_their_value_and_their_order() {
        let (tick, years) = (Duration::from_nanos(1), |years: u64| Duration::from_secs(years * 365 * 24 * 60 * 60));
        let instants = [*ORIGIN - tick, *ORIGIN, *ORIGIN + tick, *ORIGIN + years(140) + tick];
        assert_eq!(instants.map(|instant| Deadline::at(instant).get()), instants.map(Some));

        let beyond = Deadline::at(*ORIGIN + years(1000));
        assert!(instants.map(Deadline::at).into_iter().chain([beyond, Deadline::NONE]).is_sorted_by(|a, b| a < b));
        assert!(beyond.get().unwrap() - *ORIGIN >= years(1000) && Deadline::NONE.get().is_none());
        assert!(beyond.get().unwrap() - *ORIGIN < years(1000) + Duration::from_millis(1));
    }
}
