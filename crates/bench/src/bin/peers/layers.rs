//! Layers around a plain service. Our side makes its `Call` inside the timed part; the peers need none.

use std::{sync::Barrier, thread};

use bench::work::{self, add_one, call_ours, call_plain};
use failsafe::futures::CircuitBreaker as _;
use tower::Layer;
use tower_toolcall::layer::CircuitBreakerLayer;

use crate::timing::{Row, batch, per_call};

pub fn stack(yields: bool) -> Row {
    let (mut ours, mut theirs) = (work::our_stack(yields), work::resilience_stack(yields));
    let times =
        per_call([&mut batch(async || call_ours(&mut ours).await), &mut batch(async || call_plain(&mut theirs).await)]);
    Row::new("stack_vs_tower_resilience", yields, times)
}

pub fn contended_breaker(yields: bool) -> Row {
    let ours = CircuitBreakerLayer::new().layer(work::our_service(yields));
    let theirs = failsafe::Config::new().build();
    let times = per_call([&mut || on_two_threads(&ours, call_ours), &mut || {
        on_two_threads(&theirs, async |breaker| {
            assert_eq!(breaker.call(async { Ok::<_, ()>(add_one(1, yields).await) }).await.unwrap(), 2);
        })
    }]);
    Row::new("breaker_contended_vs_failsafe", yields, times.map(|time| time / ROUNDS as f64))
}

/// Enough batches that the threads overlap, and that starting one costs little beside them.
const ROUNDS: usize = 8;

fn on_two_threads<B: Clone + Sync>(breaker: &B, call: impl AsyncFn(&mut B) + Sync) {
    let start = Barrier::new(2);
    let run = || {
        let mut breaker = breaker.clone();
        let mut batch = batch(async || call(&mut breaker).await);
        start.wait();
        (0..ROUNDS).for_each(|_| batch());
    };
    thread::scope(|scope| {
        scope.spawn(run);
        run();
    });
}
