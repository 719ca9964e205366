//! The rows that run on a paused clock. They count requests and simulated time, so any build gives the same figures.

pub mod coalescing;
pub mod faults;
pub mod overload;
pub mod tail;

use std::time::Duration;

use tokio::{task::JoinSet, time};
use tower::{Service, ServiceExt};
use tower_toolcall::{Call, Effect, Reply};

/// How long an upstream usually takes.
pub const LATENCY: Duration = Duration::from_millis(50);

/// Prints each row as its name and its value. A peer's row has the name of ours and then its own.
pub fn print_rows() {
    let row = |name: &str, value: f64| println!("{name} {value:.4}");
    row("answered_at_30", faults::run(0.3, faults::BUSY, Side::Ours).answered);
    row("answered_at_50", faults::run(0.5, faults::BUSY, Side::Ours).answered);
    row("outage_load", faults::run(1.0, faults::BUSY, Side::Ours).load);
    for (side, suffix) in [(Side::Ours, ""), (Side::Peer, "_tower_resilience")] {
        let hedged = tail::run(tail::USUAL, side);
        row(&format!("hedged_p99{suffix}"), hedged.p99);
        row(&format!("hedged_load{suffix}"), hedged.load);
        row(&format!("coalesced_requests{suffix}"), coalescing::requests(1000, side).into());
        row(&format!("adaptive_goodput{suffix}"), overload::goodput(overload::USUAL, side));
        row(&format!("answered_at_50_quiet{suffix}"), faults::run(0.5, faults::QUIET, side).answered);
    }
}

/// Whose layer is measured.
#[derive(Clone, Copy, Debug)]
pub enum Side {
    /// This library's.
    Ours,
    /// tower-resilience's.
    Peer,
}

/// Every side is sent this call, and calls the same upstream with it.
fn read() -> Call<u32> {
    Call::new(0).with_caller("ada").with_effect(Effect::ReadOnly)
}

/// Sends a read after each gap, whether or not the earlier ones have ended. Gives the latency of each that is answered.
async fn offer<S>(service: S, gaps: impl IntoIterator<Item = Duration>) -> Vec<Duration>
where
    S: Service<Call<u32>, Response = Reply<()>, Error: Send, Future: Send> + Clone + Send + 'static,
{
    let (mut calls, mut due) = (JoinSet::new(), time::Instant::now());
    for gap in gaps {
        due += gap;
        time::sleep_until(due).await;
        let (reply, start) = (service.clone().oneshot(read()), time::Instant::now());
        calls.spawn(async move { reply.await.is_ok().then(|| start.elapsed()) });
    }
    calls.join_all().await.into_iter().flatten().collect()
}

/// `usual`, give or take a share of it.
fn about(usual: Duration, spread: f64) -> Duration {
    usual.mul_f64(1.0 + spread * (2.0 * fastrand::f64() - 1.0))
}
