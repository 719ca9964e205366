//! The default retry and breaker in front of an upstream that fails at random.

use std::{
    iter,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::{Instant, sleep};
use tower::{BoxError, Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_resilience::{circuitbreaker, retry};
use tower_toolcall::{
    Arguments, Call, Error, ErrorKind, Reply, State, Tool,
    layer::{CircuitBreakerLayer, RetryLayer},
    tool,
};

use super::{LATENCY, Side, offer};
use crate::work::paused_runtime;

const CALLS: usize = 10_000;
const SEEDS: u64 = 10;

/// The time between the calls of a busy service.
pub const BUSY: Duration = Duration::from_millis(10);
/// That of a quiet one.
pub const QUIET: Duration = Duration::from_secs(10);

/// Both are over all seeds.
#[derive(Debug)]
pub struct Outcome {
    /// The share of calls that are answered. There is no fallback, so every answer is a live one.
    pub answered: f64,
    /// Requests for each call.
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
    sleep(LATENCY).await;
    if fastrand::f64() < upstream.failure_rate { Err(ErrorKind::Transient.into()) } else { Ok(()) }
}

/// Ours have their defaults, and the peer's its `exponential_backoff` and `standard` presets.
pub fn run(failure_rate: f64, between_calls: Duration, side: Side) -> Outcome {
    let upstream = Arc::new(Upstream { failure_rate, requests: AtomicU32::new(0) });
    let count_answers = |seed| {
        fastrand::seed(seed);
        let (tool, gaps) = (ask::with_state(upstream.clone()), iter::repeat_n(between_calls, CALLS));
        let answers = paused_runtime().block_on(async {
            match side {
                Side::Ours => {
                    let tool = tool.layer(CircuitBreakerLayer::new()).layer(RetryLayer::new());
                    offer(service_fn(move |_| send(tool.clone())), gaps).await
                }
                Side::Peer => offer_to_peer(tool, gaps).await,
            }
        });
        answers.len()
    };
    let (answered, calls) = ((0..SEEDS).map(count_answers).sum::<usize>(), CALLS as f64 * SEEDS as f64);
    Outcome { answered: answered as f64 / calls, load: f64::from(upstream.requests.load(Relaxed)) / calls }
}

async fn send(tool: Tool) -> Result<Reply<()>, Error> {
    Ok(tool.oneshot(Call::new(Arguments::from_text("{}"))).await?.map(drop))
}

/// The peer times its pause by the system's clock, and would never close. So its preset's pause is kept here.
async fn offer_to_peer(tool: Tool, gaps: impl Iterator<Item = Duration>) -> Vec<Duration> {
    const PAUSE: Duration = Duration::from_secs(30);
    let open_until = Arc::new(Mutex::new(Instant::now()));
    let pause = open_until.clone();
    let breaker = circuitbreaker::CircuitBreakerLayer::standard().wait_duration_in_open(Duration::from_nanos(1));
    let breaker = breaker.on_state_transition(move |_, state| {
        if state == circuitbreaker::CircuitState::Open {
            *pause.lock().unwrap() = Instant::now() + PAUSE;
        }
    });
    let guarded = breaker.build().unwrap().layer(service_fn(move |_: Call<u32>| send(tool.clone())));
    let stack = ServiceBuilder::new().layer(retry::RetryLayer::exponential_backoff().build()).service_fn(move |call| {
        let (guarded, is_open) = (guarded.clone(), Instant::now() < *open_until.lock().unwrap());
        async move {
            if is_open { Err(BoxError::from("open")) } else { guarded.oneshot(call).await.map_err(|_| "failed".into()) }
        }
    });
    offer(stack, gaps).await
}
