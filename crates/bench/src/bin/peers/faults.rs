//! The default retry and breaker in front of an upstream that fails at random, on a paused clock.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use bench::work::paused_runtime;
use tokio::{task::JoinSet, time};
use tower::{Service, ServiceBuilder};
use tower_toolcall::{
    Arguments, Call, Error, ErrorKind, State,
    layer::{CircuitBreakerLayer, RetryLayer},
    tool,
};

const CALLS: u32 = 10_000;
const BETWEEN_CALLS: Duration = Duration::from_millis(10);
const LATENCY: Duration = Duration::from_millis(50);
const SEEDS: u64 = 10;

/// Both are shares of the calls, over all seeds.
pub struct Outcome {
    pub answered: f64,
    pub load: f64,
}

struct Upstream {
    failure_rate: f64,
    requests: AtomicU32,
}

/// Asks the upstream.
#[tool(read_only)]
async fn ask(State(upstream): State<Arc<Upstream>>) -> Result<(), Error> {
    upstream.requests.fetch_add(1, Relaxed);
    time::sleep(LATENCY).await;
    if fastrand::f64() < upstream.failure_rate { Err(ErrorKind::Transient.into()) } else { Ok(()) }
}

pub fn run(failure_rate: f64) -> Outcome {
    let upstream = Arc::new(Upstream { failure_rate, requests: AtomicU32::new(0) });
    let answered: usize = (0..SEEDS).map(|seed| paused_runtime().block_on(count_answers(upstream.clone(), seed))).sum();
    let calls = f64::from(CALLS) * SEEDS as f64;
    Outcome { answered: answered as f64 / calls, load: f64::from(upstream.requests.load(Relaxed)) / calls }
}

/// There is no fallback, so every answer is a live one.
async fn count_answers(upstream: Arc<Upstream>, seed: u64) -> usize {
    fastrand::seed(seed);
    let mut tool = ask::with_state(upstream)
        .layer(ServiceBuilder::new().layer(RetryLayer::new()).layer(CircuitBreakerLayer::new()));
    let (mut calls, mut pace) = (JoinSet::new(), time::interval(BETWEEN_CALLS));
    for _ in 0..CALLS {
        pace.tick().await;
        calls.spawn(tool.call(Call::new(Arguments::from_text("{}"))));
    }
    calls.join_all().await.iter().filter(|result| result.is_ok()).count()
}
