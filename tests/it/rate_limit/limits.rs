use std::{collections::HashMap, time::Duration};

use tokio::time::{Instant, sleep};
use tower::ServiceBuilder;
use tower_toolcall::{
    Call,
    Effect::*,
    ErrorKind, Tool, Tools,
    layer::{RateLimitLayer, RetryLayer},
};

use crate::support::*;

fn limited(layer: RateLimitLayer) -> Tool {
    Upstream::new([Act::Answer]).tool(ReadOnly).layer(layer)
}

/// How many of `count` such calls are admitted.
pub async fn admitted(tool: &Tool, count: usize, call: impl Fn() -> Call) -> usize {
    let mut admitted = 0;
    for _ in 0..count {
        match send(tool, call()).await {
            Ok(_) => admitted += 1,
            Err(error) => assert_eq!(error.kind(), ErrorKind::RateLimited),
        }
    }
    admitted
}

#[tokio::test(start_paused = true)]
async fn a_call_over_the_limit_is_told_a_wait_that_is_just_enough() {
    let tool = limited(RateLimitLayer::new(3, secs(60)));
    assert_eq!(admitted(&tool, 10, || call(0)).await, 3);
    sleep(secs(5)).await;
    let error = &envelope(send(&tool, call(0)).await)["error"];
    assert_eq!((&error["code"], &error["retryAfterSeconds"]), (&"RATE_LIMITED".into(), &15.into()));

    sleep(secs(15) - ms(1)).await;
    assert_eq!(code(&tool).await, "RATE_LIMITED");
    sleep(ms(1)).await;
    assert_eq!(admitted(&tool, 10, || call(0)).await, 1);
    sleep(secs(3600)).await;
    assert_eq!(admitted(&tool, 10, || call(0)).await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_burst_leaves_the_rate_as_it_is() {
    let tool = limited(RateLimitLayer::new(60, secs(60)).burst(2));
    assert_eq!(admitted(&tool, 10, || call(0)).await, 2);
    assert_eq!(send(&tool, call(0)).await.unwrap_err().retry_after(), Some(secs(1)));
}

#[tokio::test(start_paused = true)]
async fn callers_count_apart_and_calls_with_no_caller_together() {
    let tool = limited(RateLimitLayer::per_caller(2, secs(60)));
    for caller in ["ada", "bob", ""] {
        assert_eq!(admitted(&tool, 5, || call(0).with_caller(caller)).await, 2);
    }
    assert_eq!(admitted(&tool, 5, || call(0)).await, 2);

    let tool = limited(RateLimitLayer::new(2, secs(60)));
    assert_eq!(admitted(&tool, 5, || call(0).with_caller("ada")).await, 2);
    assert_eq!(admitted(&tool, 5, || call(0).with_caller("bob")).await, 0);
}

#[tokio::test(start_paused = true)]
async fn each_function_has_its_own_limit_unless_one_is_shared() {
    let tool = Upstream::new([Act::Answer]).tool(ReadOnly);
    let tools = Tools::new().tool(tool.clone().named("a")).tool(tool.named("b"));
    let layer = RateLimitLayer::new(2, secs(60));
    for (tools, expected) in [(tools.clone().layer(layer.clone()), [2, 2]), (tools.layer(layer.shared()), [2, 0])] {
        for (name, expected) in ["a", "b"].into_iter().zip(expected) {
            assert_eq!(admitted(tools.get(name).unwrap(), 5, || call(0)).await, expected);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_turned_away_is_retried_after_the_wait() {
    let upstream = Upstream::new([Act::Answer]);
    let layers = ServiceBuilder::new().layer(RetryLayer::new()).layer(RateLimitLayer::new(1, secs(10)));
    let tool = upstream.tool(Writes).layer(layers);
    assert_eq!([code(&tool).await, code(&tool).await], ["OK", "OK"]);
    assert_eq!(upstream.gaps(), [secs(10)]);
}

#[tokio::test(start_paused = true)]
async fn turning_away_the_repeat_of_a_write_does_not_hide_the_first_attempt() {
    let upstream = Upstream::new([fail(ErrorKind::Transient)]);
    let tool = upstream
        .tool(Writes)
        .layer(ServiceBuilder::new().retry(RetryAnything(1)).layer(RateLimitLayer::new(1, secs(10))));
    assert_eq!((code(&tool).await, upstream.runs()), ("OUTCOME_UNKNOWN", 1));
}

#[tokio::test(start_paused = true)]
async fn callers_who_have_earned_their_calls_back_take_no_room() {
    let tool = limited(RateLimitLayer::per_caller(2, secs(1)).capacity(16));
    for round in 0..20 {
        for caller in 0..16 {
            assert_eq!(admitted(&tool, 3, || call(0).with_caller(format!("{round}/{caller}"))).await, 2);
        }
        sleep(secs(1)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_crowd_lets_a_caller_escape_its_limit() {
    let (interval, burst) = (secs(1), 3);
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let tool = limited(RateLimitLayer::per_caller(burst, interval * burst).capacity(random.usize(0..12)));
        let mut times: HashMap<u32, Vec<Instant>> = HashMap::new();
        for _ in 0..1000 {
            let caller = if random.bool() { random.u32(0..3) } else { random.u32(3..60) };
            if send(&tool, call(0).with_caller(caller.to_string())).await.is_ok() {
                times.entry(caller).or_default().push(Instant::now());
            }
            sleep(ms(random.u64(0..30))).await;
        }
        assert!(times.len() > 3, "seed {seed}");
        for times in times.values() {
            for (first, start) in times.iter().enumerate() {
                for (count, end) in (1_u32..).zip(&times[first..]) {
                    assert!(*end - *start >= interval * count.saturating_sub(burst), "seed {seed}");
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn extreme_settings_do_not_overflow() {
    assert_eq!(admitted(&limited(RateLimitLayer::new(1, Duration::MAX)), 3, || call(0)).await, 1);
    assert_eq!(admitted(&limited(RateLimitLayer::new(2, Duration::MAX)), 3, || call(0)).await, 2);
    assert_eq!(admitted(&limited(RateLimitLayer::new(u32::MAX, Duration::MAX)), 3, || call(0)).await, 3);
    assert_eq!(admitted(&limited(RateLimitLayer::new(u32::MAX, Duration::from_nanos(1))), 3, || call(0)).await, 3);
    let layer = RateLimitLayer::per_caller(1, secs(3600)).burst(u32::MAX).capacity(usize::MAX);
    assert_eq!(admitted(&limited(layer), 3, || call(0)).await, 3);
}

#[test]
#[should_panic = "at least one call"]
fn a_limit_of_nothing_is_a_mistake() {
    let _ = RateLimitLayer::new(0, secs(1));
}
