//! An optional instant in one word, so that a context is two words and is passed in registers.
//!
//! An `Option<Instant>` is written in pieces and copied whole, and the processor stalls on that in every layer.

use std::{sync::LazyLock, time::Duration};

use tokio::time::Instant;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Nanoseconds after [`ORIGIN`], which is exact for 292 years either way. The lesser of two is the earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Deadline(i64);

impl Deadline {
    pub(super) const NONE: Self = Self(i64::MAX);

    pub(super) fn at(instant: Instant) -> Self {
        let nanos = |span: Duration| span.as_nanos().min(Self::NONE.0 as u128 - 1) as i64;
        Self(instant.checked_duration_since(*ORIGIN).map_or_else(|| -nanos(*ORIGIN - instant), nanos))
    }

    #[inline]
    pub(super) fn get(self) -> Option<Instant> {
        (self != Self::NONE).then(|| {
            let span = Duration::from_nanos(self.0.unsigned_abs());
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
        let instants = [*ORIGIN - tick, *ORIGIN, *ORIGIN + tick, *ORIGIN + years(290) + tick];
        assert_eq!(instants.map(|instant| Deadline::at(instant).get()), instants.map(Some));

        let beyond = Deadline::at(*ORIGIN + years(1000));
        assert!(instants.map(Deadline::at).into_iter().chain([beyond, Deadline::NONE]).is_sorted_by(|a, b| a < b));
        assert!(beyond.get() > Some(instants[3]) && Deadline::NONE.get().is_none());
    }
}
