//! Builds a stack from its parts.

use std::{error::Error as _, sync::Arc, time::Duration};

use serde_json::json;
use tokio::{sync::Semaphore, time::sleep};
use tower::{Layer, ServiceBuilder, ServiceExt, limit::GlobalConcurrencyLimitLayer};
use tower_toolcall::{
    Call, Effect, Error, ErrorKind, Reply, Source,
    background::Jobs,
    layer::{
        AdaptiveLimitLayer, CircuitBreakerLayer, CoalesceLayer, DeadlineLayer, FallbackLayer, HedgeLayer,
        IdempotencyLayer, RetryLayer, StaleLayer, TimeoutLayer, from_fn,
    },
};

use super::{
    caller::GarbleTo,
    function::Function,
    keys::Keying,
    part::{Backup, Flaw, Part},
    world::{Site, Ticket, World},
};
use crate::support::{Boxed, RetryAnything, boxed};

pub const MAX_AGE: Duration = Duration::from_secs(10);
pub const PERMITS: usize = 2;

pub struct Builder {
    pub world: World,
    pub keying: Keying,
    pub jobs: Jobs,
    pub limits: Vec<Arc<Semaphore>>,
}

/// The function that a part stands above.
#[derive(Clone, Copy)]
pub struct Above {
    pub site: Site,
    pub effect: Effect,
}

impl Builder {
    /// Wraps `inner` in `parts`, outermost first.
    pub fn stack(&mut self, parts: &[Part], above: Above, inner: Boxed) -> Boxed {
        parts.iter().enumerate().rev().fold(inner, |inner, (place, part)| {
            self.wrap(*part, above, parts[..place].contains(&Part::Idempotency), inner)
        })
    }

    fn wrap(&mut self, part: Part, above: Above, recorded: bool, inner: Boxed) -> Boxed {
        macro_rules! predicated {
            ($layer:expr, $eager:expr) => {
                boxed(if $eager { $layer.when(|_| true) } else { $layer }.layer(inner))
            };
        }
        let tower = ServiceBuilder::new();
        match part {
            Part::Retry { eager } => predicated!(RetryLayer::new(), eager),
            Part::Breaker(failures) => boxed(CircuitBreakerLayer::new().consecutive(failures).layer(inner)),
            Part::KeyedBreaker => {
                let settings = CircuitBreakerLayer::new().consecutive(1);
                boxed(settings.keyed(4, |call: &Call| call.caller().cloned()).layer(inner))
            }
            Part::OpenBreaker(wait) => {
                let breaker = CircuitBreakerLayer::new().shared();
                breaker.force_open();
                let service = boxed(breaker.layer(inner));
                tokio::spawn(async move {
                    sleep(wait).await;
                    breaker.reset();
                });
                service
            }
            Part::Fixed { eager } => predicated!(FallbackLayer::json("fixed"), eager),
            Part::Backup { eager, kind } => {
                let backup = self.backup(kind, above.effect, recorded);
                predicated!(FallbackLayer::service(backup), eager)
            }
            Part::Stale { eager } => predicated!(StaleLayer::per_caller(MAX_AGE), eager),
            Part::Deadline(wait) => boxed(DeadlineLayer::new(wait).layer(inner)),
            Part::Timeout(wait) => boxed(TimeoutLayer::new(wait).layer(inner)),
            Part::Hedge(wait) => boxed(HedgeLayer::after(wait).layer(inner)),
            Part::Coalesce => boxed(CoalesceLayer::per_caller().layer(inner)),
            Part::AdaptiveLimit => boxed(AdaptiveLimitLayer::new().initial(PERMITS).layer(inner)),
            Part::Idempotency if above.site == Site::Child => boxed(
                tower.map_request(keyed_by_request).layer(IdempotencyLayer::new().allow_anonymous()).service(inner),
            ),
            Part::Idempotency => boxed(self.keying.layer(&self.world).layer(inner)),
            Part::Jobs(wait) => boxed(self.jobs.layer(wait).layer(inner)),
            Part::Garble => boxed(
                from_fn(|call, next| match call.extension().copied() {
                    Some(GarbleTo(order)) => next.run(call.map(|_| json!({"order": order}).into())),
                    None => next.run(call),
                })
                .layer(inner),
            ),

            Part::TowerRetry => boxed(tower.retry(RetryAnything(2)).service(inner)),
            Part::TowerTimeout(wait) => boxed(tower.timeout(wait).service(inner)),
            Part::Limit => {
                let permits = Arc::new(Semaphore::new(PERMITS));
                self.limits.push(permits.clone());
                boxed(GlobalConcurrencyLimitLayer::with_semaphore(permits).layer(inner))
            }
            Part::Buffer => boxed(tower.buffer(2).service(inner)),
            Part::LoadShed => boxed(tower.load_shed().service(inner)),

            Part::Broken(flaw) => broken(flaw, inner),
        }
    }

    fn backup(&self, kind: Backup, effect: Effect, recorded: bool) -> Boxed {
        let site = Site::Backup { plain: kind == Backup::PlainService, recorded };
        let function = Function { world: self.world.clone(), site, effect, child: None, threads: None };
        match kind {
            Backup::Tool => boxed(function.tool()),
            Backup::RetriedTool => boxed(function.tool().layer(RetryLayer::new())),
            Backup::PlainService => function.plain_service(),
        }
    }
}

fn keyed_by_request(call: Call) -> Call {
    let number = Ticket::of(&call).number;
    call.with_idempotency_key(number.to_string())
}

fn broken(flaw: Flaw, inner: Boxed) -> Boxed {
    match flaw {
        Flaw::RetriesAsANewCall => {
            let anew = |call: Call| Call::new(call.input().clone()).with_extension(Ticket::of(&call));
            boxed(ServiceBuilder::new().retry(RetryAnything(1)).map_request(anew).service(inner))
        }
        Flaw::ReplacesTheKey => boxed(inner.map_request(keyed_by_request)),
        Flaw::CallsEverythingLive => boxed(inner.map_response(|reply: Reply| reply.served_from(Source::Live))),
        Flaw::CallsEveryErrorUnknown => boxed(inner.map_err(|_| Error::from(ErrorKind::OutcomeUnknown))),
        Flaw::CallsEveryErrorNotRun => boxed(inner.map_err(|_| Error::from(ErrorKind::NotRun))),
        Flaw::ShowsTheSource => boxed(inner.map_err(|error| {
            let error = Error::from(error);
            let message = format!("{:?}", error.source());
            error.with_message(message)
        })),
        Flaw::Detaches => boxed(inner.map_future(|future| async { tokio::spawn(future).await.unwrap() })),
    }
}
