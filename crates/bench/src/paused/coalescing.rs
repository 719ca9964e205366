//! Coalescing, under equal reads that arrive together.

use std::{
    iter,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::{advance, sleep};
use tower::{Layer, service_fn};
use tower_resilience::coalesce;
use tower_toolcall::{Call, Error, Reply, layer::CoalesceLayer};

use super::{LATENCY, Side, offer};
use crate::work::paused_runtime;

/// How many requests reach the upstream. Each read is a task of its own, and must be answered.
pub fn requests(reads: usize, side: Side) -> u32 {
    let requests = Arc::new(AtomicU32::new(0));
    let counter = requests.clone();
    let upstream = service_fn(move |_: Call<u32>| {
        counter.fetch_add(1, Relaxed);
        async {
            sleep(LATENCY).await;
            Ok::<_, Error>(Reply::new(()))
        }
    });
    let gaps = iter::repeat_n(Duration::ZERO, reads);
    let answers = paused_runtime().block_on(async {
        // The peer's followers poll without rest, so the runtime is never idle, and would never move the clock.
        tokio::spawn(async {
            loop {
                advance(Duration::from_millis(1)).await;
            }
        });
        match side {
            Side::Ours => offer(CoalesceLayer::per_caller().layer(upstream), gaps).await,
            Side::Peer => {
                let key = |call: &Call<u32>| (call.caller().cloned(), *call.input());
                offer(coalesce::CoalesceLayer::new(key).layer(upstream), gaps).await
            }
        }
    });
    assert_eq!(answers.len(), reads, "every read is answered");
    requests.load(Relaxed)
}
