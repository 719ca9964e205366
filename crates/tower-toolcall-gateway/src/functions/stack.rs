//! The layers of one function.

use std::{borrow::Cow, sync::Arc};

use tokio::time::Instant;
use tower::{
    limit::GlobalConcurrencyLimitLayer,
    util::{MapRequestLayer, MapResultLayer},
};
use tower_toolcall::{
    Call, Caller, Effect, Error, Reply, Tool,
    background::Jobs,
    layer::{
        AdaptiveLimitSettings, CircuitBreaker, CircuitBreakerSettings, GateLayer, KeyedBreakerSettings, Next,
        RateLimitSettings, RetrySettings, SettingsError, adaptive_limit::AdaptiveLimiter, breaker::KeyedCircuitBreaker,
        from_fn, idempotency::KeySource, rate_limit::RateLimiter,
    },
};
use tower_toolcall_openapi::__private::Secrets;
use tower_toolcall_redis::RedisStore;
use uuid::Uuid;

use super::memo::Memo;
use crate::{
    config::{Policy, on},
    console::{Latest, Underway},
    secrets,
    sources::why,
};

/// What all functions have in common.
pub struct Shared {
    pub gate: GateLayer,
    pub redis: Option<RedisStore>,
    pub jobs: Jobs,
    pub latest: Latest,
}

impl Shared {
    /// A circuit that replicas share, if there is a Redis.
    pub fn circuit(&self, name: &str, settings: &CircuitBreakerSettings) -> Result<CircuitBreaker, SettingsError> {
        let (layer, name) = (settings.build()?, settings.name.as_deref().unwrap_or(name));
        Ok(match &self.redis {
            Some(redis) => layer.store(redis.clone(), name),
            None => layer.named(name).shared(),
        })
    }

    fn limiter(&self, name: &str, settings: &RateLimitSettings) -> Result<RateLimiter, SettingsError> {
        Ok(self.redis.iter().fold(settings.build()?, |layer, redis| layer.store(redis.clone(), name)).shared())
    }
}

/// A function's circuits and limits. Each outlasts any change but one to its own settings.
#[derive(Default)]
pub struct Stack {
    circuit: Memo<CircuitBreakerSettings, CircuitBreaker>,
    keyed_circuits: Memo<KeyedBreakerSettings, KeyedCircuitBreaker<Option<String>>>,
    limiter: Memo<RateLimitSettings, RateLimiter>,
    adaptive_limit: Memo<AdaptiveLimitSettings, AdaptiveLimiter>,
    permits: Memo<u32, GlobalConcurrencyLimitLayer>,
}

/// Applies each layer that is there. The first is the innermost.
macro_rules! stacked {
    ($tool:expr, $($layer:expr),* $(,)?) => {{
        let tool = $tool;
        $(let tool = $layer.into_iter().fold(tool, Tool::layer);)*
        tool
    }};
}

impl Stack {
    pub fn around(
        &mut self,
        tool: Tool,
        masked: Option<Arc<Secrets>>,
        policy: &Policy,
        of_source: Option<CircuitBreaker>,
        shared: &Shared,
    ) -> Result<Tool, SettingsError> {
        let name = tool.definition().name().to_owned();
        let tool = policy.effect.into_iter().fold(tool, Tool::with_effect);
        let tool = policy.timeout.map(|timeout| timeout.duration()).transpose()?.into_iter().fold(tool, Tool::timeout);
        let tool = if policy.strict == Some(true) { tool.strict() } else { tool };

        let own_circuit = self.circuit.get(on(&policy.breaker), |settings| shared.circuit(&name, settings))?;
        let has_its_own = policy.breaker.is_some() || on(&policy.keyed_breaker).is_some();
        let retry = policy.retry.as_ref().map_or_else(|| Some(RetrySettings::default()), |retry| retry.0.clone());
        let permits = |calls: &u32| Ok::<_, SettingsError>(GlobalConcurrencyLimitLayer::new(*calls as usize));
        let gate = gate(&tool, policy, shared)?;
        let has_keys_from_arguments = policy.idempotency.as_ref().is_some_and(|keys| keys.key != KeySource::Call);
        let (of_refused, of_the_rest) = (shared.latest.clone(), shared.latest.clone());
        let tool = tool.on_invalid_arguments(move |call, error| of_refused.begin(call, &[]).end(Err(error)));
        Ok(stacked!(
            // Beneath the gate, so that no secret is stored either.
            tool.layer(MapResultLayer::new(move |outcome| redacted(outcome, masked.as_deref()))),
            self.permits.get(on(&policy.concurrency), permits)?,
            self.adaptive_limit
                .get(on(&policy.adaptive_limit), |settings| settings.build().map(|limit| limit.shared()))?,
            self.keyed_circuits.get(on(&policy.keyed_breaker), KeyedBreakerSettings::build)?,
            if has_its_own { own_circuit } else { of_source },
            on(&policy.hedge).map(|hedge| hedge.build()).transpose()?,
            retry.map(|retry| retry.build()).transpose()?,
            // Outside retry, so that it counts calls, and a caller who is over it is told so at once.
            self.limiter.get(on(&policy.rate_limit), |settings| shared.limiter(&name, settings))?,
            on(&policy.coalesce).map(|coalesce| coalesce.build()).transpose()?,
            has_keys_from_arguments.then(|| MapRequestLayer::new(with_a_random_key)),
            gate,
            on(&policy.deadline).map(|deadline| deadline.build()).transpose()?,
            on(&policy.stale).map(|stale| stale.build()).transpose()?,
            on(&policy.fallback).map(|fallback| fallback.build()).transpose()?,
            Some(from_fn(move |call: Call, next| logged(of_the_rest.begin(&call, call.input().repairs()), call, next))),
            on(&policy.background).map(|background| background.build(&shared.jobs)),
        ))
    }
}

/// A read that needs no approval has nothing to record.
fn gate(tool: &Tool, policy: &Policy, shared: &Shared) -> Result<Option<GateLayer>, SettingsError> {
    let gate = policy.idempotency.iter().try_fold(shared.gate.clone(), |gate, settings| gate.keys(settings))?;
    Ok(match on(&policy.approval).cloned() {
        Some(approval) => Some(gate.approval_when(move |arguments, _| approval.is_needed_for(arguments))),
        None => (tool.definition().effect() != Effect::ReadOnly).then_some(gate),
    })
}

/// An upstream may quote the request, or its own settings.
fn redacted(outcome: Result<Reply, Error>, masked: Option<&Secrets>) -> Result<Reply, Error> {
    let mask = |mut data| {
        masked.inspect(|masked| masked.redact_data(&mut data));
        data
    };
    outcome.map(|reply| reply.map(mask)).map_err(|error| match secrets::redact(error.message()) {
        Cow::Owned(message) => error.with_message(message),
        Cow::Borrowed(_) => error,
    })
}

/// An upstream that was sent a digest of the arguments would swallow a second write which the gate has let through.
fn with_a_random_key(call: Call) -> Call {
    if call.idempotency_key().is_some() { call.with_idempotency_key(Uuid::new_v4().to_string()) } else { call }
}

/// One line for each write and each failure. Arguments and results are left out, as they may be personal.
async fn logged(for_console: Underway, call: Call, next: Next) -> Result<Reply, Error> {
    let (context, start) = (call.context().clone(), Instant::now());
    let outcome = next.run(call).await;
    for_console.end(outcome.as_ref());
    let (function, caller) = (context.function().map(|function| function.name()), context.caller().map(Caller::as_str));
    let ms = start.elapsed().as_millis() as u64;
    match &outcome {
        Ok(_) if context.effect() == Some(Effect::ReadOnly) => tracing::debug!(function, caller, ms, "call succeeded"),
        Ok(_) => tracing::info!(function, caller, ms, "call succeeded"),
        Err(error) => {
            // The messages of other kinds may quote an argument.
            let cause = error.cause_kind().is_unavailable().then(|| why(error));
            tracing::info!(function, caller, ms, code = error.kind().code(), cause, "call failed");
        }
    }
    outcome
}
