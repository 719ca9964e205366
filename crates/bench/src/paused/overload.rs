//! An adaptive limit, in front of an upstream that queues and is offered more than it can serve.

use std::{
    iter,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};
use tower::{Layer, ServiceBuilder, service_fn};
use tower_resilience::adaptive::{AdaptiveLimiterLayer, Aimd, ConcurrencyAlgorithm, Vegas};
use tower_toolcall::{Call, Error, Reply, layer::AdaptiveLimitLayer};

use super::{LATENCY, Side, about, offer};
use crate::work::paused_runtime;

/// The length of a run, in unloaded latencies.
const LENGTH: u32 = 1200;
const SEEDS: u64 = 3;

/// An upstream and its load.
#[derive(Clone, Copy, Debug)]
pub struct Scene {
    /// How many requests it serves at once, in the first half of the run and in the second.
    pub workers: [u32; 2],
    /// How long a worker takes on average.
    pub latency: Duration,
    /// The share of that by which a request may differ.
    pub spread: f64,
    /// The calls that arrive, at random, over those that it can serve in the first half.
    pub load: f64,
}

/// The work of the printed row.
pub const USUAL: Scene = Scene { workers: [20, 10], latency: LATENCY, spread: 0.2, load: 3.0 };

/// The answers within three times the unloaded latency, over the requests that the upstream could have served.
///
/// Every limit has its defaults. The peer has two algorithms, and the better one counts.
pub fn goodput(scene: Scene, side: Side) -> f64 {
    let mean = |limiter| (0..SEEDS).map(|seed| run(scene, limiter, seed)).sum::<f64>() / SEEDS as f64;
    match side {
        Side::Ours => mean(Limiter::Ours),
        Side::Peer => mean(Limiter::Aimd).max(mean(Limiter::Vegas)),
    }
}

#[derive(Clone, Copy)]
enum Limiter {
    Ours,
    Aimd,
    Vegas,
}

fn run(Scene { workers: [before, after], latency, spread, load }: Scene, limiter: Limiter, seed: u64) -> f64 {
    fastrand::seed(seed);
    let (workers, last_latency) = (Arc::new(Semaphore::new(before as usize)), Arc::new(Mutex::new(Duration::ZERO)));
    let shared = (workers.clone(), last_latency.clone());
    let upstream = service_fn(move |_: Call<u32>| {
        let ((workers, last_latency), start) = (shared.clone(), Instant::now());
        async move {
            let _worker = workers.acquire().await;
            // A timer fires on a whole millisecond, and rounding up would cost the upstream some of its capacity.
            sleep(Duration::from_millis((about(latency, spread).as_secs_f64() * 1000.0).round() as u64)).await;
            *last_latency.lock().unwrap() = start.elapsed();
            Ok::<_, Error>(Reply::new(()))
        }
    });
    let (mean_gap, mut left) = (latency.div_f64(load * f64::from(before)), latency * LENGTH);
    let gaps = iter::from_fn(move || {
        let gap = mean_gap.mul_f64(-(1.0 - fastrand::f64()).ln());
        left = left.checked_sub(gap)?;
        Some(gap)
    });
    let answers = paused_runtime().block_on(async {
        tokio::spawn(async move {
            sleep(latency * LENGTH / 2).await;
            workers.add_permits(after.saturating_sub(before) as usize);
            workers.acquire_many(before.saturating_sub(after)).await.unwrap().forget();
        });
        // The peer's limit queues its excess, so tower's `load_shed` sheds that for it.
        macro_rules! peer {
            ($algorithm:ty) => {{
                let algorithm = OnPausedClock(<$algorithm>::builder().build().unwrap(), last_latency);
                offer(
                    ServiceBuilder::new().load_shed().layer(AdaptiveLimiterLayer::new(algorithm)).service(upstream),
                    gaps,
                )
                .await
            }};
        }
        match limiter {
            Limiter::Ours => offer(AdaptiveLimitLayer::new().layer(upstream), gaps).await,
            Limiter::Aimd => peer!(Aimd),
            Limiter::Vegas => peer!(Vegas),
        }
    });
    let in_time = answers.iter().filter(|took| **took <= 3 * latency).count();
    in_time as f64 / f64::from((before + after) * LENGTH / 2)
}

/// The peer times requests by the system's clock, and would see no latency. This tells it that of the request just ended.
struct OnPausedClock<A>(A, Arc<Mutex<Duration>>);

impl<A: ConcurrencyAlgorithm> ConcurrencyAlgorithm for OnPausedClock<A> {
    fn record_success(&self, _: Duration) {
        self.0.record_success(*self.1.lock().unwrap());
    }

    fn record_failure(&self) {
        self.0.record_failure();
    }

    fn record_dropped(&self) {
        self.0.record_dropped();
    }

    fn limit(&self) -> usize {
        self.0.limit()
    }

    fn min_limit(&self) -> usize {
        self.0.min_limit()
    }

    fn max_limit(&self) -> usize {
        self.0.max_limit()
    }
}
