//! Hedging, in front of an upstream of which a few requests are slow.

use std::{
    iter,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::sleep;
use tower::{Layer, service_fn};
use tower_resilience::hedge;
use tower_toolcall::{Call, Error, Reply, layer::HedgeLayer};

use super::{LATENCY, Side, about, offer};
use crate::work::paused_runtime;

const CALLS: usize = 10_000;
const SEEDS: u64 = 5;

/// How long requests take.
#[derive(Clone, Copy, Debug)]
pub struct Latencies {
    /// That of most requests, give or take a fifth.
    pub usual: Duration,
    /// That of the others.
    pub slow: Duration,
    /// The share of the others.
    pub slow_share: f64,
}

/// The work of the printed rows.
pub const USUAL: Latencies = Latencies { usual: LATENCY, slow: Duration::from_secs(1), slow_share: 0.03 };

/// Both are over all seeds.
#[derive(Debug)]
pub struct Outcome {
    /// The 99th percentile of a call's latency, over that without the layer.
    pub p99: f64,
    /// Requests for each call.
    pub load: f64,
}

/// Ours has its defaults, and the peer its `standard` preset.
pub fn run(latencies: Latencies, side: Side) -> Outcome {
    let ((hedged, load), (plain, _)) = (measure(latencies, Some(side)), measure(latencies, None));
    Outcome { p99: hedged.div_duration_f64(plain), load }
}

fn measure(Latencies { usual, slow, slow_share }: Latencies, side: Option<Side>) -> (Duration, f64) {
    let (requests, mut times) = (Arc::new(AtomicU32::new(0)), Vec::new());
    for seed in 0..SEEDS {
        fastrand::seed(seed);
        let requests = requests.clone();
        let upstream = service_fn(move |_: Call<u32>| {
            requests.fetch_add(1, Relaxed);
            let latency = if fastrand::f64() < slow_share { slow } else { about(usual, 0.2) };
            async move {
                sleep(latency).await;
                Ok::<_, Error>(Reply::new(()))
            }
        });
        let gaps = iter::repeat_n(Duration::from_millis(10), CALLS);
        times.extend(paused_runtime().block_on(async {
            match side {
                None => offer(upstream, gaps).await,
                Some(Side::Ours) => offer(HedgeLayer::new().layer(upstream), gaps).await,
                Some(Side::Peer) => offer(hedge::HedgeLayer::standard().layer(upstream), gaps).await,
            }
        }));
    }
    let calls = CALLS * SEEDS as usize;
    assert_eq!(times.len(), calls, "every call is answered");
    (*times.select_nth_unstable(calls * 99 / 100).1, f64::from(requests.load(Relaxed)) / calls as f64)
}
