use tokio::time::Instant;
use tower::ServiceBuilder;
use tower_toolcall::{
    Effect::*,
    ErrorKind::*,
    Tool,
    layer::{DeadlineLayer, RetryLayer, TimeoutLayer},
};

use crate::support::*;

async fn timed(tool: &Tool) -> (&'static str, std::time::Duration) {
    let start = Instant::now();
    (code(tool).await, start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn every_function_has_a_timeout_beneath_its_layers() {
    let hangs = || Upstream::new([Act::Hang]).tool(ReadOnly);
    assert_eq!(timed(&hangs()).await, ("TIMEOUT", secs(30)));
    let retried = RetryLayer::new().backoff(ms(0), ms(0));
    assert_eq!(timed(&hangs().timeout(secs(2)).layer(&retried)).await, ("TIMEOUT", secs(6)));
    assert_eq!(timed(&hangs().layer(&retried).timeout(secs(2))).await, ("TIMEOUT", secs(6)));
    assert_eq!(timed(&hangs().layer(TimeoutLayer::new(secs(1)))).await, ("TIMEOUT", secs(1)));
}

#[tokio::test(start_paused = true)]
async fn a_deadline_covers_all_attempts() {
    let upstream = Upstream::new([Act::Hang]);
    let stack = ServiceBuilder::new().layer(DeadlineLayer::new(secs(5))).layer(RetryLayer::new());
    assert_eq!(timed(&upstream.tool(ReadOnly).timeout(secs(3)).layer(stack)).await, ("TIMEOUT", secs(5)));
    assert_eq!(upstream.runs(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_child_inherits_the_deadline() {
    let child = Upstream::new([Act::Hang]).tool(ReadOnly);
    let start = Instant::now();
    let parent = call(0).with_deadline(start + secs(4)).with_deadline(start + secs(9));
    assert_eq!(send(&child, parent.child(parent.input().clone())).await.unwrap_err().kind(), Timeout);
    assert_eq!(start.elapsed(), secs(4));
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_readiness_is_bounded() {
    let upstream = Upstream::new([Act::Hang]);
    let tool = upstream.tool(Writes).timeout(secs(999)).layer(ServiceBuilder::new().concurrency_limit(1));
    let first = tool.clone();
    tokio::spawn(async move { code(&first).await });
    tokio::task::yield_now().await;
    assert_eq!(timed(&tool).await, ("OVERLOADED", secs(30)));
    assert_eq!(timed(&tool.clone().ready_timeout(secs(50))).await, ("OVERLOADED", secs(50)));
    assert_eq!(timed(&tool.layer(DeadlineLayer::new(secs(2)))).await, ("TIMEOUT", secs(2)));
    assert_eq!(upstream.runs(), 1);
}
