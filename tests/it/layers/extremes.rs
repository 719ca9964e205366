//! Settings at the ends of their ranges neither overflow nor panic.

use std::time::Duration;

use tokio::time::{advance, timeout};
use tower::ServiceBuilder;
use tower_toolcall::{
    Classify,
    Effect::*,
    ErrorKind::*,
    layer::{CircuitBreakerLayer, DeadlineLayer, RetryLayer, StaleLayer, TimeoutLayer},
};

use crate::support::*;

const MAX: Duration = Duration::MAX;
const ZERO: Duration = Duration::ZERO;
const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

fn told_to_wait(header: &str) -> Act {
    let response = http::Response::builder().status(429).header("retry-after", header).body(()).unwrap();
    Act::Fail(response.classify().unwrap_err())
}

#[tokio::test(start_paused = true)]
async fn the_longest_limits_let_a_slow_call_finish() {
    for effect in [ReadOnly, Idempotent, Writes] {
        let stack = ServiceBuilder::new().layer(DeadlineLayer::new(MAX)).layer(TimeoutLayer::new(MAX));
        let tool = Upstream::new([after(YEAR, Act::Answer)]).tool(effect).timeout(MAX).ready_timeout(MAX);
        let tool = tool.layer(stack.concurrency_limit(1));
        assert_eq!(tokio::join!(code(&tool), code(&tool)), ("OK", "OK"));
    }
}

#[tokio::test(start_paused = true)]
async fn limits_of_zero_end_a_call_that_waits() {
    let slow = |effect| Upstream::new([after(ms(5), Act::Answer)]).tool(effect);
    assert_eq!(code(&slow(ReadOnly).timeout(ZERO)).await, "TIMEOUT");
    assert_eq!(code(&slow(Writes).timeout(ZERO)).await, "OUTCOME_UNKNOWN");
    assert_eq!(code(&slow(ReadOnly).layer(TimeoutLayer::new(ZERO))).await, "TIMEOUT");
    assert_eq!(code(&slow(Writes).layer(DeadlineLayer::new(ZERO))).await, "TIMEOUT");
    let full = slow(Writes).ready_timeout(ZERO).layer(ServiceBuilder::new().concurrency_limit(0));
    assert_eq!(code(&full).await, "OVERLOADED");
}

#[tokio::test(start_paused = true)]
async fn a_thousand_waits_neither_pass_the_cap_nor_collapse() {
    for (base, least) in [(ms(100), ms(50)), (MAX, ms(2500))] {
        let upstream = Upstream::new([fail(Transient)]);
        let retry = RetryLayer::new().attempts(1026).budget(u32::MAX).backoff(base, secs(5));
        assert_eq!((code(&upstream.tool(ReadOnly).layer(retry)).await, upstream.runs()), ("TRANSIENT", 1026));
        let gaps = upstream.gaps();
        assert!(gaps.iter().all(|gap| (least..=secs(5)).contains(gap)));
        assert!(gaps[6..].iter().all(|gap| *gap >= ms(2500)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_attempt_is_always_made_and_the_budget_bounds_the_rest() {
    let retry = || RetryLayer::new().backoff(ZERO, ZERO);
    for (retry, runs) in [(retry().attempts(0), 1), (retry().budget(0), 1), (retry().attempts(u32::MAX), 101)] {
        let upstream = Upstream::new([fail(Transient)]);
        assert_eq!((code(&upstream.tool(ReadOnly).layer(retry)).await, upstream.runs()), ("TRANSIENT", runs));
    }
}

#[tokio::test(start_paused = true)]
async fn an_endless_wait_is_passed_on_or_if_allowed_waited_for() {
    let endless = || told_to_wait("1000000000000000000");
    let own = Act::Fail(tower_toolcall::Error::from(RateLimited).with_retry_after(MAX));
    // A header's wait is capped when it is read.
    for (act, seconds) in [(endless(), u64::from(u32::MAX)), (own, u64::MAX)] {
        let result = send(&Upstream::new([act]).tool(ReadOnly).layer(RetryLayer::new()), call(0)).await;
        assert_eq!(envelope(result)["error"]["retryAfterSeconds"], seconds);
    }

    for (act, retry) in
        [(endless(), RetryLayer::new().max_retry_after(MAX)), (fail(Transient), RetryLayer::new().backoff(MAX, MAX))]
    {
        let upstream = Upstream::new([act]);
        timeout(YEAR, code(&upstream.tool(ReadOnly).layer(retry))).await.unwrap_err();
        assert_eq!(upstream.runs(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_header_sets_the_wait_unless_it_cannot_be_read() {
    let dated = http::Response::builder()
        .status(503)
        .header("date", "Sun, 06 Nov 1994 08:49:30 GMT")
        .header("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT");
    let dated = Act::Fail(dated.body(()).unwrap().classify().unwrap_err());
    for (act, wait) in
        [(told_to_wait("7"), secs(7)..=secs(7)), (dated, secs(7)..=secs(7)), (told_to_wait("soon"), ms(50)..=ms(100))]
    {
        let upstream = Upstream::new([act, Act::Answer]);
        assert_eq!(code(&upstream.tool(ReadOnly).layer(RetryLayer::new().backoff(ms(100), secs(5)))).await, "OK");
        assert!(wait.contains(&upstream.gaps()[0]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_breaker_takes_any_threshold_pause_and_window() {
    let new = CircuitBreakerLayer::new;
    for (breaker, runs) in [
        (new().consecutive(0).open_for(MAX, MAX), 1),
        (new().consecutive(1).open_for(MAX, ZERO), 50),
        (new().consecutive(1).open_for(ZERO, MAX), 50),
        (new().consecutive(u32::MAX), 50),
        (new().failure_rate(1.0, 3, MAX).open_for(MAX, MAX), 3),
        (new().failure_rate(1.0, 3, ZERO).open_for(MAX, MAX), 50),
        (new().failure_rate(f64::MIN_POSITIVE, 0, ZERO).open_for(MAX, MAX), 1),
    ] {
        let upstream = Upstream::new([fail(Transient)]);
        let tool = upstream.tool(ReadOnly).layer(&breaker);
        for _ in 0..50 {
            code(&tool).await;
            advance(secs(3600)).await;
        }
        assert_eq!(upstream.runs(), runs, "{breaker:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stale_store_takes_any_age_and_capacity() {
    for (age, capacity, expected) in [
        (MAX, usize::MAX, "OK"),
        (MAX, 1, "OK"),
        (MAX, 4, "OK"),
        (MAX, 8, "OK"),
        (MAX, 0, "TRANSIENT"),
        (ZERO, 9, "TRANSIENT"),
    ] {
        let upstream = Upstream::new([Act::Answer, fail(Transient)]);
        let tool = upstream.tool(ReadOnly).layer(StaleLayer::across_callers(age).capacity(capacity));
        code(&tool).await;
        advance(YEAR).await;
        assert_eq!(code(&tool).await, expected, "{capacity}");
    }
}
