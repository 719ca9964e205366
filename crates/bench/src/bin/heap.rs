//! The rows that count the heap. They have a process of their own, so that no timed row pays for the counting.

use std::{
    alloc::System,
    future::pending,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use bench::work::{self, ARGUMENTS, Forecast, Unit, call_ours, call_plain};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower::{Service, ServiceBuilder};
use tower_toolcall::{
    Arguments, Call,
    layer::{CircuitBreakerLayer, DeadlineLayer, FallbackLayer, RetryLayer, StaleLayer},
    tool,
};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const CALLS: usize = 100_000;

static STARTED: AtomicUsize = AtomicUsize::new(0);

/// A forecast that never comes.
#[tool(read_only)]
async fn hang(city: String, days: u32, unit: Unit) -> Forecast {
    STARTED.fetch_add(1, Relaxed);
    pending::<()>().await;
    work::forecast(city, days, unit, false).await
}

fn allocations<S>(mut service: S, call: impl AsyncFn(&mut S)) -> f64 {
    work::runtime().block_on(async {
        call(&mut service).await;
        let region = Region::new(ALLOCATOR);
        for _ in 0..CALLS {
            call(&mut service).await;
        }
        let change = region.change();
        (change.allocations + change.reallocations) as f64 / CALLS as f64
    })
}

/// The heap that a waiting call holds, with its task, when `limit` of them may be inside the function.
fn waiting_bytes(limit: usize) -> usize {
    let mut tool = hang::tool().layer(
        ServiceBuilder::new()
            .layer(FallbackLayer::json("No forecast is available."))
            .layer(StaleLayer::across_callers(Duration::from_secs(600)))
            .layer(DeadlineLayer::new(Duration::from_secs(60)))
            .layer(RetryLayer::new())
            .layer(CircuitBreakerLayer::new())
            .concurrency_limit(limit),
    );
    let runtime = work::paused_runtime();
    runtime.block_on(async {
        let region = Region::new(ALLOCATOR);
        for _ in 0..CALLS {
            tokio::spawn(tool.call(Call::new(Arguments::from_text(ARGUMENTS))));
        }
        // A paused clock moves only when every task is waiting.
        tokio::time::sleep(Duration::from_millis(1)).await;
        assert_eq!((STARTED.swap(0, Relaxed), runtime.metrics().num_alive_tasks()), (limit, CALLS));
        let change = region.change();
        (change.bytes_allocated - change.bytes_deallocated) / CALLS
    })
}

fn main() {
    for (yields, suffix) in [(false, ""), (true, "_yielding")] {
        let ours = allocations(work::our_stack(yields), call_ours) - allocations(work::our_service(yields), call_ours);
        let theirs = allocations(work::resilience_stack(yields), call_plain)
            - allocations(work::plain_service(yields), call_plain);
        println!("stack_allocations{suffix} {ours:.1}");
        println!("tower_resilience_allocations{suffix} {theirs:.1}");
    }
    let (queued, running) = (waiting_bytes(8), waiting_bytes(CALLS));
    println!("waiting_call_bytes {}", queued.max(running));
    println!("waiting_call_bytes_at_limit {queued}");
    println!("waiting_call_bytes_in_function {running}");
}
