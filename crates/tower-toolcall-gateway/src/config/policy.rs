//! `[[policy]]`: the settings of the functions that a pattern picks.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use tower_toolcall::{
    Arguments, Effect,
    background::BackgroundSettings,
    layer::{
        AdaptiveLimitSettings, CircuitBreakerSettings, CoalesceSettings, DeadlineSettings, FallbackSettings,
        HedgeSettings, IdempotencySettings, KeyedBreakerSettings, RateLimitSettings, RetrySettings, SettingsError,
        StaleSettings, TimeoutSettings,
    },
};
use tower_toolcall_openapi::__private::may_set;

use super::{Patterns, Switch};

macro_rules! policy {
    ($($(#[$doc:meta])* $key:ident: $settings:ty,)*) => {
        /// One entry of the file, or all that apply to a function. A key that is left out is `None`.
        #[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields, expecting = "a table, written under [[policy]]")]
        pub struct Policy {
            #[serde(rename = "match", skip_serializing)]
            pub patterns: Patterns,
            $($(#[$doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $key: Option<$settings>,)*
        }

        impl Policy {
            /// These settings, with each that `later` has in its place.
            fn then(self, later: &Self) -> Self {
                Self { patterns: self.patterns, $($key: later.$key.clone().or(self.$key),)* }
            }
        }
    };
}

policy! {
    /// `false` leaves the function out.
    enabled: bool,
    effect: Effect,
    approval: Switch<Approval>,
    timeout: TimeoutSettings,
    deadline: Switch<DeadlineSettings>,
    retry: Switch<RetrySettings>,
    /// A circuit of the function's own, in place of its source's.
    breaker: Switch<CircuitBreakerSettings>,
    keyed_breaker: Switch<KeyedBreakerSettings>,
    rate_limit: Switch<RateLimitSettings>,
    concurrency: Switch<u32>,
    adaptive_limit: Switch<AdaptiveLimitSettings>,
    hedge: Switch<HedgeSettings>,
    coalesce: Switch<CoalesceSettings>,
    stale: Switch<StaleSettings>,
    fallback: Switch<FallbackSettings>,
    idempotency: IdempotencySettings,
    background: Switch<BackgroundSettings>,
    strict: bool,
    /// The path parameters of an OpenAPI operation that may hold a `/`.
    allow_slash: Vec<String>,
}

/// The settings of a layer that is neither left out nor turned off.
pub fn on<T>(switch: &Option<Switch<T>>) -> Option<&T> {
    switch.as_ref()?.0.as_ref()
}

impl Policy {
    /// All the `policies` that pick a function by one of its names, in order, as one.
    pub fn of(names: &[&str], policies: &[Self]) -> Self {
        policies.iter().filter(|policy| policy.patterns.pick_any(names)).fold(Self::default(), Self::then)
    }

    /// Finds a bad value now, and not when a function that it applies to appears.
    pub(super) fn check(&self) -> Result<(), SettingsError> {
        fn each<T, L>(
            key: &str,
            settings: Option<&T>,
            build: impl Fn(&T) -> Result<L, SettingsError>,
        ) -> Result<(), SettingsError> {
            settings.map(build).transpose().map(drop).map_err(|error| error.under(key))
        }
        if self.patterns.is_empty() {
            return Err(SettingsError::new("match", "must have a pattern"));
        }
        if on(&self.concurrency) == Some(&0) {
            return Err(SettingsError::new("concurrency", "must be at least 1"));
        }
        each("approval", on(&self.approval), Approval::check)?;
        each("timeout", self.timeout.as_ref(), TimeoutSettings::duration)?;
        each("deadline", on(&self.deadline), DeadlineSettings::build)?;
        each("retry", on(&self.retry), RetrySettings::build)?;
        each("breaker", on(&self.breaker), CircuitBreakerSettings::build)?;
        each("keyed_breaker", on(&self.keyed_breaker), KeyedBreakerSettings::build)?;
        each("rate_limit", on(&self.rate_limit), RateLimitSettings::build)?;
        each("adaptive_limit", on(&self.adaptive_limit), AdaptiveLimitSettings::build)?;
        each("hedge", on(&self.hedge), HedgeSettings::build)?;
        each("coalesce", on(&self.coalesce), CoalesceSettings::build::<Value>)?;
        each("stale", on(&self.stale), StaleSettings::build::<Arguments, Value>)?;
        each("fallback", on(&self.fallback), FallbackSettings::build::<Arguments>)?;
        each("idempotency", self.idempotency.as_ref(), IdempotencySettings::build)
    }
}

/// Which calls wait for a person. With neither key, all do.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "true, or a table with `path` and `above`")]
pub struct Approval {
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    above: Option<Number>,
}

impl Approval {
    /// Only a number from zero up to the limit goes through: to some APIs, a negative refund is a charge.
    pub fn is_needed_for(&self, arguments: &Arguments) -> bool {
        let (Some(path), Some(limit)) = (&self.path, &self.above) else { return true };
        let Some(Value::Number(value)) = arguments.as_value().and_then(|all| only_value(all, path)) else {
            return true;
        };
        let is_within = match (value.as_i128(), limit.as_i128()) {
            (Some(value), Some(limit)) => (0..=limit).contains(&value),
            _ => value.as_f64().zip(limit.as_f64()).is_some_and(|(value, limit)| (0.0..=limit).contains(&value)),
        };
        !is_within
    }

    fn check(&self) -> Result<(), SettingsError> {
        match (&self.path, &self.above) {
            (Some(path), _) if !path.starts_with('/') => {
                Err(SettingsError::new("path", r#"must be a JSON Pointer, such as "/body/cents""#))
            }
            (Some(_), None) => Err(SettingsError::new("path", "needs `above` beside it")),
            (None, Some(_)) => Err(SettingsError::new("above", "needs `path` beside it")),
            _ => Ok(()),
        }
    }
}

/// The value at a JSON Pointer, unless a server may take another key for one that is on the way to it.
fn only_value<'a>(arguments: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('/').skip(1).try_fold(arguments, |parent, step| {
        let name = step.replace("~1", "/").replace("~0", "~");
        let has_rival = parent.as_object().is_some_and(|all| all.keys().any(|key| *key != name && may_set(key, &name)));
        parent.pointer(&format!("/{step}")).filter(|_| !has_rival)
    })
}
