use std::{sync::LazyLock, time::Duration};

use tower::BoxError;
use tower_toolcall::layer::rate_limit::{Admission, Rate, RateLimitStore};

use crate::{RedisStore, script::Script};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(&[include_str!("scripts/rate_limit.lua")]));

impl RateLimitStore for RedisStore {
    async fn take(&self, key: &str, rate: Rate) -> Result<Admission, BoxError> {
        let interval_ms = rate.interval().as_secs_f64() * 1000.0;
        Ok(match self.run(&SCRIPT, "limit", key, (interval_ms, rate.burst().get())).await? {
            0 => Admission::Admitted,
            wait => Admission::Wait(Duration::from_millis(wait)),
        })
    }
}
