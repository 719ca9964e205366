use tokio::time::Instant;
use tower::ServiceBuilder;
use tower_toolcall::{Effect::ReadOnly, Error, ErrorKind::*, layer::RetryLayer};

use crate::support::*;

fn asks_to_wait(seconds: u64) -> Act {
    Act::Fail(Error::from(RateLimited).with_retry_after(secs(seconds)))
}

#[tokio::test(start_paused = true)]
async fn three_attempts_are_made_with_a_doubling_jittered_wait() {
    let mut first_waits = Vec::new();
    for _ in 0..20 {
        let upstream = Upstream::new([fail(Transient)]);
        assert_eq!(code(&upstream.tool(ReadOnly).layer(RetryLayer::new())).await, "TRANSIENT");
        let [first, second] = upstream.gaps()[..] else { panic!("not 3 attempts") };
        assert!((ms(250)..=ms(501)).contains(&first) && (ms(500)..=ms(1001)).contains(&second));
        first_waits.push(first);
    }
    assert!(first_waits.iter().any(|wait| *wait != first_waits[0]));
}

#[tokio::test(start_paused = true)]
async fn only_faults_that_may_pass_are_retried() {
    let retried = [RateLimited, Transient, NetworkError, Timeout];
    let others = [InvalidArguments, NotRun, NotFound, Rejected, Denied, UpstreamError, QuotaExhausted, Misconfigured];
    for kind in retried.into_iter().chain(others).chain([CircuitOpen, Overloaded, Internal, OutcomeUnknown]) {
        let upstream = Upstream::new([fail(kind)]);
        assert_eq!(code(&upstream.tool(ReadOnly).layer(RetryLayer::new())).await, kind.code());
        assert_eq!(upstream.runs(), if retried.contains(&kind) { 3 } else { 1 }, "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_predicate_replaces_the_choice_of_errors() {
    let upstream = Upstream::new([fail(NotFound), fail(Transient), Act::Answer]);
    let tool = upstream.tool(ReadOnly).layer(RetryLayer::new().when(|error| error.kind() == NotFound));
    assert_eq!((code(&tool).await, upstream.runs()), ("TRANSIENT", 2));
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_a_floor_up_to_a_minute() {
    for seconds in [7, 60] {
        let upstream = Upstream::new([asks_to_wait(seconds), Act::Answer]);
        assert_eq!(code(&upstream.tool(ReadOnly).layer(RetryLayer::new().backoff(ms(100), secs(5)))).await, "OK");
        assert_eq!(upstream.gaps(), [secs(seconds)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_past_a_minute_or_the_deadline_is_passed_on_at_once() {
    for (seconds, deadline) in [(61, 1000), (7, 5)] {
        let (upstream, start) = (Upstream::new([asks_to_wait(seconds)]), Instant::now());
        let tool = upstream.tool(ReadOnly).layer(RetryLayer::new());
        let result = send(&tool, call(0).with_deadline(start + secs(deadline))).await;
        assert_eq!(envelope(result)["error"]["retryAfterSeconds"], seconds);
        assert_eq!((upstream.runs(), start.elapsed()), (1, ms(0)));
    }
}

#[tokio::test(start_paused = true)]
async fn retries_spend_a_budget_that_successes_earn_back() {
    let upstream = Upstream::new([fail(Transient)]);
    let tool = upstream.tool(ReadOnly).layer(RetryLayer::new().budget(3));
    for runs in [3, 5, 6] {
        code(&tool).await;
        assert_eq!(upstream.runs(), runs);
    }
    upstream.then([Act::Answer, fail(Transient)]);
    assert_eq!((code(&tool).await, code(&tool).await, upstream.runs()), ("OK", "TRANSIENT", 9));
}

#[tokio::test(start_paused = true)]
async fn successes_do_not_raise_the_budget_above_its_size() {
    let upstream = Upstream::new([Act::Answer, Act::Answer, fail(Transient)]);
    let tool = upstream.tool(ReadOnly).layer(RetryLayer::new().budget(1));
    assert_eq!([code(&tool).await, code(&tool).await, code(&tool).await], ["OK", "OK", "TRANSIENT"]);
    assert_eq!(upstream.runs(), 4);
}

#[tokio::test(start_paused = true)]
async fn nested_retries_do_not_multiply() {
    let upstream = Upstream::new([fail(Transient)]);
    let stack = ServiceBuilder::new().layer(RetryLayer::new()).timeout(secs(99)).layer(RetryLayer::new());
    assert_eq!((code(&upstream.tool(ReadOnly).layer(stack)).await, upstream.runs()), ("TRANSIENT", 3));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_shed_holds_no_permit_while_it_backs_off() {
    let upstream = Upstream::new([after(secs(15), Act::Answer), Act::Answer]);
    let retry = RetryLayer::new().backoff(secs(14), secs(60)).when(|error| error.kind() == Overloaded);
    let limited = ServiceBuilder::new().load_shed().concurrency_limit(1).service(upstream.tool(ReadOnly));
    let retried = ServiceBuilder::new().layer(retry).service(limited.clone());
    // The second call is shed at once and again within 14 s, and then waits until after 21 s.
    let third = async {
        tokio::time::sleep(secs(16)).await;
        code(&limited).await
    };
    assert_eq!(tokio::join!(code(&limited), code(&retried), third), ("OK", "OK", "OK"));
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_ends_on_the_deadline_leaves_no_time_to_try() {
    let (upstream, start) = (Upstream::new([asks_to_wait(5), Act::Answer]), Instant::now());
    let tool = upstream.tool(ReadOnly).layer(RetryLayer::new());
    let error = send(&tool, call(0).with_deadline(start + secs(5))).await.unwrap_err();
    assert_eq!((error.kind(), start.elapsed()), (RateLimited, ms(0)));

    upstream.then([asks_to_wait(5), Act::Answer]);
    assert!(send(&tool, call(0).with_deadline(start + ms(5001))).await.is_ok());
}
