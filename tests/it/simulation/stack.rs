//! The layers that a stack is drawn from.

use std::{error::Error as _, sync::Arc, time::Duration};

use serde_json::json;
use tokio::sync::Semaphore;
use tower::{
    BoxError, Layer, Service, ServiceBuilder, ServiceExt, limit::GlobalConcurrencyLimitLayer, util::BoxCloneSyncService,
};
use tower_toolcall::{
    Call, Effect, Reply, Source,
    layer::{
        CircuitBreakerLayer, DeadlineLayer, FallbackLayer, IdempotencyLayer, RetryLayer, StaleLayer, TimeoutLayer,
        from_fn,
    },
};

use super::function::{RequestNumber, Site, World};
use crate::support::{RetryAnything, ms};

pub const MAX_AGE: Duration = Duration::from_secs(10);
pub const PERMITS: usize = 2;

pub type Boxed = BoxCloneSyncService<Call, Reply, BoxError>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Retry {
        eager: bool,
    },
    Breaker(u32),
    KeyedBreaker,
    Fixed {
        eager: bool,
    },
    Backup {
        eager: bool,
        retried: bool,
    },
    Stale {
        eager: bool,
    },
    Deadline(Duration),
    Timeout(Duration),
    /// Keys each call by its request, where it is beneath a tool.
    Idempotency,
    /// Swaps some calls' arguments for ones that fail the schema.
    Garble,

    TowerRetry,
    TowerTimeout(Duration),
    Limit,
    Buffer,
    LoadShed,

    // Broken on purpose, and never drawn.
    RetriesAsANewCall,
    CallsEverythingLive,
    ShowsTheSource,
    Detaches,
}

impl Part {
    /// An `eager` layer has a predicate that takes every error.
    pub fn random() -> Self {
        let (eager, wait) = (fastrand::u8(..3) == 0, ms(fastrand::u64(1..6000)));
        match fastrand::u8(..18) {
            0..=2 => Self::Retry { eager },
            3 => Self::Breaker(fastrand::u32(1..4)),
            4 => Self::KeyedBreaker,
            5 => Self::Fixed { eager },
            6 => Self::Backup { eager, retried: fastrand::bool() },
            7 => Self::Stale { eager },
            8 => Self::Deadline(wait),
            9 => Self::Timeout(wait),
            10 => Self::Garble,
            11 => Self::TowerRetry,
            12 => Self::TowerTimeout(wait),
            13 => Self::Limit,
            14 => Self::Buffer,
            15 | 16 => Self::Idempotency,
            _ => Self::LoadShed,
        }
    }

    pub fn is_towers(self) -> bool {
        matches!(self, Self::TowerRetry | Self::TowerTimeout(_) | Self::Limit | Self::Buffer | Self::LoadShed)
    }
}

pub struct Builder {
    pub world: World,
    pub limits: Vec<Arc<Semaphore>>,
}

impl Builder {
    /// Wraps `inner`, a function of this `effect`, in `parts`, outermost first.
    pub fn stack(&mut self, parts: &[Part], effect: Effect, inner: Boxed) -> Boxed {
        parts.iter().rev().fold(inner, |inner, part| self.wrap(*part, effect, inner))
    }

    fn wrap(&mut self, part: Part, effect: Effect, inner: Boxed) -> Boxed {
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
            Part::Fixed { eager } => predicated!(FallbackLayer::json("fixed"), eager),
            Part::Backup { eager, retried } => {
                let backup = self.world.tool(Site::Backup, effect, None);
                let backup = if retried { backup.layer(RetryLayer::new()) } else { backup };
                predicated!(FallbackLayer::service(backup), eager)
            }
            Part::Stale { eager } => predicated!(StaleLayer::per_caller(MAX_AGE), eager),
            Part::Deadline(wait) => boxed(DeadlineLayer::new(wait).layer(inner)),
            Part::Timeout(wait) => boxed(TimeoutLayer::new(wait).layer(inner)),
            Part::Idempotency => {
                let keyed = |call: Call| {
                    let request = call.extension::<RequestNumber>().unwrap().0;
                    if call.function().is_some() { call.with_idempotency_key(request.to_string()) } else { call }
                };
                boxed(tower.map_request(keyed).layer(IdempotencyLayer::new().allow_anonymous()).service(inner))
            }
            Part::Garble => boxed(
                from_fn(|call, next| {
                    let garbles = call.extension::<RequestNumber>().unwrap().0 % 5 == 4;
                    next.run(if garbles { call.map(|_| json!({"n": "x"}).into()) } else { call })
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

            Part::RetriesAsANewCall => {
                let anew = |call: Call| {
                    Call::new(call.input().clone()).with_extension(*call.extension::<RequestNumber>().unwrap())
                };
                boxed(tower.retry(RetryAnything(1)).map_request(anew).service(inner))
            }
            Part::CallsEverythingLive => boxed(inner.map_response(|reply: Reply| reply.with_source(Source::Live))),
            Part::ShowsTheSource => boxed(inner.map_err(|error| {
                let error = tower_toolcall::Error::from(error);
                let message = format!("{:?}", error.source());
                error.with_message(message)
            })),
            Part::Detaches => boxed(inner.map_future(|future| async { tokio::spawn(future).await.unwrap() })),
        }
    }
}

pub fn boxed<S>(service: S) -> Boxed
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
{
    Boxed::new(service.map_err(Into::into))
}
