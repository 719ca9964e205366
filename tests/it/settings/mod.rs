//! Layers that are built from settings in a file.

mod arbitrary;
mod durations;
mod effects;
mod mistakes;

use std::fmt::Debug;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tower_toolcall::{
    Tool,
    background::{BackgroundSettings, Jobs, JobsSettings},
    layer::*,
};

/// Every layer's settings, as a program's file might hold them.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Policy {
    timeout: Option<TimeoutSettings>,
    adaptive_limit: Option<AdaptiveLimitSettings>,
    rate_limit: Option<RateLimitSettings>,
    breaker: Option<CircuitBreakerSettings>,
    keyed_breaker: Option<KeyedBreakerSettings>,
    hedge: Option<HedgeSettings>,
    retry: Option<RetrySettings>,
    idempotency: Option<IdempotencySettings>,
    coalesce: Option<CoalesceSettings>,
    deadline: Option<DeadlineSettings>,
    stale: Option<StaleSettings>,
    fallback: Option<FallbackSettings>,
    background: Option<BackgroundSettings>,
    jobs: Option<JobsSettings>,
}

impl Policy {
    fn apply(&self, mut tool: Tool) -> Result<Tool, SettingsError> {
        if let Some(timeout) = self.timeout {
            tool = tool.timeout(timeout.duration().map_err(|error| error.under("timeout"))?);
        }
        macro_rules! layers {
            ($($name:ident),*) => {$(
                if let Some(settings) = &self.$name {
                    tool = tool.layer(settings.build().map_err(|error| error.under(stringify!($name)))?);
                }
            )*};
        }
        layers!(
            adaptive_limit,
            rate_limit,
            breaker,
            keyed_breaker,
            hedge,
            retry,
            idempotency,
            coalesce,
            deadline,
            stale,
            fallback
        );
        let jobs = self.jobs.as_ref().map_or_else(|| Ok(Jobs::new()), JobsSettings::build);
        let jobs = jobs.map_err(|error| error.under("jobs"))?;
        Ok(self.background.iter().fold(tool, |tool, background| tool.layer(background.build(&jobs))))
    }
}

/// Reads TOML. The same data as JSON must give the same settings, and so must what they write in either form.
#[track_caller]
fn read<T: DeserializeOwned + Serialize + PartialEq + Debug>(text: &str) -> T {
    let settings: T = toml::from_str(text).unwrap();
    let json = serde_json::to_string(&toml::from_str::<toml::Table>(text).unwrap()).unwrap();
    assert_eq!(serde_json::from_str::<T>(&json).unwrap(), settings);
    assert_eq!(serde_json::from_str::<T>(&serde_json::to_string(&settings).unwrap()).unwrap(), settings);
    assert_eq!(toml::from_str::<T>(&toml::to_string(&settings).unwrap()).unwrap(), settings);
    settings
}

#[track_caller]
fn under(policy: &str, tool: Tool) -> Tool {
    read::<Policy>(policy).apply(tool).unwrap()
}
