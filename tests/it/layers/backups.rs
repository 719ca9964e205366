//! A backup that never started leaves no doubt, and one that may have does.

use tokio::{join, time::sleep};
use tower::{BoxError, Service, ServiceBuilder, limit::ConcurrencyLimitLayer};
use tower_toolcall::{
    Call,
    Effect::*,
    Error,
    ErrorKind::*,
    Reply, Tool,
    layer::{CircuitBreakerLayer, FallbackLayer},
};

use crate::support::*;

/// A write with a timeout of 5 s that always fails having written nothing, and falls back to `backup`.
fn falling_back_to<S>(backup: S) -> Tool
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
{
    let down = Upstream::new([Act::Fail(Error::from(NetworkError).nothing_written())]);
    down.tool(Writes).timeout(secs(5)).layer(FallbackLayer::service(backup))
}

fn buffered(tool: Tool) -> Tool {
    falling_back_to(ServiceBuilder::new().buffer(4).service(tool))
}

#[tokio::test(start_paused = true)]
async fn a_tool_behind_a_buffer_is_believed_when_it_wrote_nothing() {
    let (backup, breaker) = (Upstream::new([Act::Answer]), CircuitBreakerLayer::new().shared());
    let tool = buffered(backup.tool(Writes).layer(breaker.clone()));
    breaker.force_open();
    assert_eq!((code(&tool).await, backup.runs()), ("NETWORK_ERROR", 0));
    breaker.reset();
    backup.then([Act::Fail(Error::from(Transient).nothing_written()), fail(Transient)]);
    assert_eq!([code(&tool).await, code(&tool).await], ["NETWORK_ERROR", "OUTCOME_UNKNOWN"]);
}

#[tokio::test(start_paused = true)]
async fn a_backup_that_never_becomes_ready_has_not_started() {
    let backup = Upstream::new([after(secs(60), Act::Answer)]);
    let plain = ServiceBuilder::new().concurrency_limit(1).service(backup.service());
    let tool = backup.tool(Writes).timeout(secs(90));
    let limited = ServiceBuilder::new().concurrency_limit(1).service(tool.clone());
    let within = tool.layer(ConcurrencyLimitLayer::new(1));
    let later = async |tool: Tool| {
        sleep(secs(1)).await;
        code(&tool).await
    };
    let (.., of_plain, of_limited, of_buffered) = join!(
        code(&plain),
        code(&limited),
        code(&within),
        later(falling_back_to(plain.clone())),
        later(falling_back_to(limited.clone())),
        later(buffered(within.clone())),
    );
    assert_eq!(([of_plain, of_limited, of_buffered], backup.runs()), (["NETWORK_ERROR"; 3], 3));
}

#[tokio::test(start_paused = true)]
async fn a_backup_that_hangs_or_panics_may_have_written() {
    for act in [Act::Hang, Act::Panic] {
        let backup = Upstream::new([act]);
        for tool in [falling_back_to(backup.service()), buffered(backup.tool(Writes))] {
            assert_eq!(code(&tool).await, "OUTCOME_UNKNOWN");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_backup_that_is_shed_has_not_started_unless_it_was_running_already() {
    let backup = Upstream::new([Act::Answer]);
    let shedding = ServiceBuilder::new().load_shed().concurrency_limit(0).service(backup.service());
    assert_eq!((code(&falling_back_to(shedding.clone())).await, backup.runs()), ("NETWORK_ERROR", 0));

    let shed_midway = tower::service_fn(move |call| {
        let client = shedding.clone();
        async move {
            sleep(secs(1)).await;
            tower::ServiceExt::oneshot(client, call).await
        }
    });
    assert_eq!(code(&falling_back_to(shed_midway)).await, "OUTCOME_UNKNOWN");
}
