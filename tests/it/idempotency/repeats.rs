use futures_util::future::join_all;
use tokio::{
    join,
    time::{Instant, sleep, timeout},
};
use tower::ServiceBuilder;
use tower_toolcall::{
    Effect::*,
    Error,
    ErrorKind::*,
    Tools,
    layer::{DeadlineLayer, FallbackLayer, IdempotencyLayer, RetryLayer, TimeoutLayer},
};

use super::fixture::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_write_that_commits_and_then_fails_is_not_retried_replaced_or_repeated() {
    for ending in [Act::Hang, Act::Panic, fail(NetworkError)] {
        let (upstream, backup) = (Upstream::new([ending, Act::Answer]), Upstream::new([Act::Answer]));
        let stack = ServiceBuilder::new()
            .layer(FallbackLayer::service(backup.tool(Writes)).when(|_| true))
            .retry(RetryAnything(2))
            .layer(IdempotencyLayer::new())
            .layer(RetryLayer::new());
        let tool = upstream.tool(Writes).layer(stack);
        assert_eq!([again(&tool).await, again(&tool).await], ["OUTCOME_UNKNOWN"; 2]);
        assert_eq!((upstream.runs(), backup.runs()), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_safe_to_retry_is_retried_on_either_side_of_the_layer() {
    for (effect, first) in [(Writes, unwritten(NetworkError)), (Idempotent, Act::Hang)] {
        for is_inside in [true, false] {
            let upstream = Upstream::new([first.clone(), Act::Answer]);
            let tool = match upstream.tool(effect) {
                tool if is_inside => tool.layer(RetryLayer::new()).layer(IdempotencyLayer::new()),
                tool => tool.layer(IdempotencyLayer::new()).layer(RetryLayer::new()),
            };
            assert_eq!([again(&tool).await, again(&tool).await], ["2"; 2]);
            assert_eq!(upstream.answers(), 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn calls_with_one_key_at_once_run_once() {
    let (upstream, tool) = guarded([after(secs(3), Act::Answer)], &IdempotencyLayer::new());
    assert_eq!(join_all((0..5).map(|_| again(&tool))).await, ["1"; 5]);
    assert_eq!(upstream.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_waits_for_a_bounded_time_and_the_lease_outlasts_any_write() {
    let layer = IdempotencyLayer::new().reconcile(|_| async { panic!("the first call is alive") });
    let attempts = Upstream::new([after(secs(25), unwritten(Transient)), after(secs(25), Act::Answer)]);
    let tool = attempts.tool(Writes).layer(RetryLayer::new()).layer(layer);
    let duplicate = async {
        sleep(secs(38)).await;
        let start = Instant::now();
        (send(&tool, keyed("k", 0)).await.unwrap_err(), start.elapsed())
    };
    let (first, (error, waited)) = join!(again(&tool), duplicate);
    assert_eq!((first.as_str(), error.kind(), waited), ("2", OutcomeUnknown, secs(10)));
    assert!(error.message().contains("no outcome yet"), "{error}");
    assert_eq!(again(&tool).await, "2");
}

#[tokio::test(start_paused = true)]
async fn a_waiting_duplicate_runs_if_the_first_wrote_nothing() {
    let (_, tool) = guarded([after(secs(1), unwritten(Transient)), Act::Answer], &IdempotencyLayer::new());
    assert_eq!(join_all([again(&tool), again(&tool)]).await, ["TRANSIENT", "2"]);
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_whose_wait_is_cut_short_is_not_told_to_retry() {
    let (_, tool) = guarded([after(secs(5), Act::Answer)], &IdempotencyLayer::new());
    let hasty = tool.clone().layer(TimeoutLayer::new(secs(1)));
    assert_eq!(join_all([again(&tool), again(&hasty)]).await, ["1", "OUTCOME_UNKNOWN"]);
}

#[tokio::test(start_paused = true)]
async fn a_result_is_stored_after_its_caller_has_left_and_shutdown_waits_for_that() {
    let store = Remote::to(&Default::default());
    store.set(Link::Slow(ms(300)));
    let (upstream, tool) = guarded([after(secs(5), Act::Answer)], &store.layer().wait(secs(0)));
    timeout(secs(1), again(&tool)).await.unwrap_err();
    Tools::new().tool(tool.clone()).writes_finished().await;
    store.set(Link::Up);
    assert_eq!((again(&tool).await.as_str(), upstream.runs()), ("1", 1));
}

#[tokio::test(start_paused = true)]
async fn a_result_is_stored_after_the_deadline() {
    for as_a_layer in [true, false] {
        let (_, tool) = guarded([after(secs(5), Act::Answer)], &IdempotencyLayer::new());
        let start = Instant::now();
        let late = match as_a_layer {
            true => again(&tool.clone().layer(DeadlineLayer::new(secs(1)))).await,
            false => shown(send(&tool, keyed("k", 0).with_deadline(start + secs(1))).await),
        };
        assert_eq!((late.as_str(), start.elapsed()), ("OUTCOME_UNKNOWN", secs(1)));
        assert_eq!(again(&tool).await, "1");
    }
}

#[tokio::test(start_paused = true)]
async fn leaving_before_anything_is_written_cancels_the_work_and_frees_the_key() {
    // The caller leaves during the claim, the attempt that writes nothing, and the backoff.
    for patience in [50, 150, 250] {
        let store = Remote::to(&Default::default());
        store.set(Link::Slow(ms(100)));
        let upstream = Upstream::new([after(ms(100), unwritten(Transient)), Act::Answer]);
        let tool = upstream.tool(Writes).layer(RetryLayer::new()).layer(store.layer());
        timeout(ms(patience), again(&tool)).await.unwrap_err();
        sleep(secs(1)).await;
        assert_eq!(upstream.runs(), usize::from(patience > 100));
        assert_eq!(shown(send(&tool, keyed("k", 9)).await), "2");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_frees_the_key_only_if_it_wrote_nothing() {
    let (_, tool) = guarded([Act::Fail(Error::rejected("No funds.")), Act::Answer], &IdempotencyLayer::new());
    assert_eq!([again(&tool).await, again(&tool).await], ["REJECTED", "2"]);

    let (upstream, tool) = guarded([Act::Fail(Error::not_found("No card.")), Act::Answer], &IdempotencyLayer::new());
    let first = envelope(send(&tool, keyed("k", 0)).await);
    assert_eq!(first["error"]["code"], "NOT_FOUND");
    assert_eq!((envelope(send(&tool, keyed("k", 0)).await), upstream.runs()), (first, 1));
}

#[tokio::test(start_paused = true)]
async fn only_a_fallback_inside_the_layer_takes_a_keyed_write() {
    let (primary, backup) = (Upstream::new([unwritten(Transient)]), Upstream::new([Act::Answer]));
    let fallback = FallbackLayer::service(backup.tool(Writes));
    let outside = primary.tool(Writes).layer(IdempotencyLayer::new()).layer(fallback.clone());
    assert_eq!((again(&outside).await.as_str(), backup.runs()), ("TRANSIENT", 0));

    let inside = primary.tool(Writes).layer(fallback).layer(IdempotencyLayer::new());
    for _ in 0..2 {
        assert_eq!(envelope(send(&inside, keyed("k", 0)).await)["source"], "fallback");
    }
    assert_eq!(backup.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_idempotent_write_that_may_have_happened_runs_again_but_nowhere_else() {
    let primary = Upstream::new([fail(Timeout), unwritten(Transient), Act::Answer]);
    let backup = Upstream::new([Act::Answer]);
    let tool = primary.tool(Idempotent).layer(FallbackLayer::service(backup.tool(Idempotent)));
    let tool = tool.layer(IdempotencyLayer::new());
    assert_eq!([again(&tool).await, again(&tool).await, again(&tool).await], ["TIMEOUT", "TRANSIENT", "3"]);
    assert_eq!(backup.runs(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_outcome_is_kept_for_a_day_and_an_unknown_one_for_thirty() {
    for (first, days, kept) in [(Act::Answer, 1, "1"), (fail(Timeout), 30, "OUTCOME_UNKNOWN")] {
        let (_, tool) = guarded([first, Act::Answer], &IdempotencyLayer::new());
        again(&tool).await;
        sleep(secs(days * DAY - 1)).await;
        assert_eq!(again(&tool).await, kept);
        sleep(secs(2)).await;
        assert_eq!(again(&tool).await, "2");
    }
}

#[tokio::test(start_paused = true)]
async fn endless_settings_do_not_overflow() {
    let ever = std::time::Duration::MAX;
    let layer = IdempotencyLayer::new().keep(ever).keep_unknown(ever).wait(ever).lease(ever).store_timeout(ever);
    let tool = guarded([after(secs(1), Act::Answer)], &layer).1.timeout(ever);
    assert_eq!(join_all([again(&tool), again(&tool)]).await, ["1"; 2]);
}
