use std::time::Duration;

/// Waits that double from `base` up to `max`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Backoff {
    pub(super) base: Duration,
    pub(super) max: Duration,
}

impl Backoff {
    /// The wait after failed attempt number `attempt`. `jitter`, from 0 to 1, takes off up to half.
    pub(super) fn wait(&self, attempt: u32, jitter: f64) -> Duration {
        let factor = 1u128.checked_shl(attempt.saturating_sub(1)).unwrap_or(u128::MAX);
        let nanos = self.base.as_nanos().saturating_mul(factor).min(self.max.as_nanos());
        let full = Duration::from_nanos(u64::try_from(nanos).unwrap_or(u64::MAX));
        full - (full / 2).mul_f64(jitter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn doubles_up_to_the_cap() {
        let backoff = Backoff { base: 100 * MS, max: 500 * MS };
        assert_eq!([1, 2, 3, 4].map(|attempt| backoff.wait(attempt, 0.0)), [100 * MS, 200 * MS, 400 * MS, 500 * MS]);
    }

    #[test]
    fn late_attempts_stay_between_half_the_cap_and_the_cap() {
        let backoff = Backoff { base: 100 * MS, max: 5000 * MS };
        for attempt in [64, 129, 1025, u32::MAX] {
            assert_eq!((backoff.wait(attempt, 1.0), backoff.wait(attempt, 0.0)), (2500 * MS, 5000 * MS));
        }
    }

    #[test]
    fn a_base_above_the_cap_is_the_cap() {
        assert_eq!(Backoff { base: Duration::MAX, max: MS }.wait(1, 0.0), MS);
        assert!(Backoff { base: Duration::MAX, max: Duration::MAX }.wait(u32::MAX, 1.0) > 1_000_000 * MS);
    }
}
