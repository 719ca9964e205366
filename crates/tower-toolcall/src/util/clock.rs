//! Times that other processes have to read.

use std::{
    sync::Mutex,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

use super::lock;

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Timestamp(u64);

impl Timestamp {
    /// The year 9999, which every platform's clock can hold.
    const LATEST: u64 = 253_402_300_799_000;

    /// The system's time, counted on by tokio's clock so that a test can pause it.
    pub(crate) fn now() -> Self {
        /// The two clocks are compared anew once the system's has been set by this much.
        const MAX_DRIFT_MS: u64 = 100;
        static ANCHOR: Mutex<Option<(Instant, Timestamp)>> = Mutex::new(None);

        let system = Self(0).after(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
        let mut anchor = lock(&ANCHOR);
        anchor.take_if(|(instant, time)| time.after(instant.elapsed()).0.abs_diff(system.0) > MAX_DRIFT_MS);
        let (instant, time) = *anchor.get_or_insert_with(|| (Instant::now(), system));
        let now = tokio::time::Instant::now().into_std();
        // A paused clock may be behind the anchor. One of the two differences is zero.
        let behind = instant.saturating_duration_since(now).as_nanos().div_ceil(1_000_000) as u64;
        Self(time.after(now.saturating_duration_since(instant)).0.saturating_sub(behind))
    }

    pub(crate) fn from_seconds(seconds: u64) -> Self {
        Self(0).after(Duration::from_secs(seconds))
    }

    pub(crate) fn after(self, wait: Duration) -> Self {
        Self((u128::from(self.0) + wait.as_millis()).min(Self::LATEST.into()) as u64)
    }

    /// How long it is until this time. It is zero once that has come.
    pub(crate) fn since(self, now: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(now.0))
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        UNIX_EPOCH + Duration::from_millis(time.0.min(Timestamp::LATEST))
    }
}
