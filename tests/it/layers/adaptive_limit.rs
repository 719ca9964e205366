use std::{f64::consts::TAU, sync::Arc};

use futures_util::{FutureExt, future::join_all};
use serde_json::json;
use tokio::{
    sync::Semaphore,
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tower::{Layer, Service, ServiceBuilder, service_fn};
use tower_toolcall::{
    Call,
    Effect::{ReadOnly, Writes},
    Error,
    ErrorKind::*,
    Reply, Source, Tool,
    layer::{
        AdaptiveLimitLayer, CircuitBreakerLayer, CircuitState, FallbackLayer, HedgeLayer, IdempotencyLayer,
        RateLimitLayer, RetryLayer,
    },
};

use crate::support::*;

/// Sends `calls` together, and says how many were not shed.
async fn admitted(tool: &Tool, calls: usize) -> usize {
    join_all((0..calls).map(|_| code(tool))).await.iter().filter(|code| **code != "OVERLOADED").count()
}

#[tokio::test(start_paused = true)]
async fn the_excess_is_shed_at_once_and_a_call_that_leaves_frees_its_place() {
    let (upstream, limiter) = (Upstream::new([Act::Hang]), AdaptiveLimitLayer::new().initial(2).shared());
    let (one, another) = (upstream.tool(ReadOnly).layer(&limiter), upstream.tool(Writes).layer(&limiter));
    let third = async {
        let (start, error) = (Instant::now(), send(&another, call(0)).await.unwrap_err());
        assert_eq!((error.kind(), error.was_not_started(), start.elapsed()), (Overloaded, true, ms(0)));
        assert_eq!(limiter.in_flight(), 2);
    };
    let _ = tokio::join!(timeout(secs(1), admitted(&one, 2)), third);
    assert_eq!((upstream.runs(), limiter.in_flight()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn under_a_full_limit_a_call_lends_its_place_to_one_call_of_its_own_at_a_time() {
    let limiter = AdaptiveLimitLayer::new().range(2, 2).shared();
    let inner = Upstream::new([after(ms(10), Act::Answer)]).tool(ReadOnly).layer(&limiter);
    let outer = Tool::from_fn(definition(Writes), move |_, context| {
        let inner = inner.clone();
        async move {
            let is_answered = || send(&inner, context.child(json!({}).into())).map(|result| result.is_ok());
            Ok([join_all([is_answered(), is_answered()]).await, vec![is_answered().await]].concat())
        }
    });
    let outer = outer.layer(&limiter);
    let (first, second, third) = tokio::join!(send(&outer, call(0)), send(&outer, call(1)), code(&outer));
    assert_eq!([first, second].map(|reply| reply.unwrap().into_data()), [(); 2].map(|()| json!([true, false, true])));
    assert_eq!((third, limiter.in_flight()), ("OVERLOADED", 0));
}

#[tokio::test(start_paused = true)]
async fn the_limit_grows_to_what_a_healthy_upstream_is_asked_and_no_further_than_its_range() {
    for (layer, most) in [(AdaptiveLimitLayer::new(), 200), (AdaptiveLimitLayer::new().range(1, 50), 50)] {
        let tool = Upstream::new([after(ms(50), Act::Answer)]).tool(ReadOnly).layer(layer);
        assert_eq!(admitted(&tool, 200).await, 20);
        for _ in 0..6 {
            admitted(&tool, 200).await;
        }
        assert_eq!(admitted(&tool, 200).await, most);
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_falls_to_near_the_capacity_of_an_upstream_that_queues() {
    let (workers, limiter) = (Arc::new(Semaphore::new(4)), AdaptiveLimitLayer::new().shared());
    let tool = Tool::from_fn(definition(ReadOnly), move |_, _| {
        let workers = workers.clone();
        async move {
            let _worker = workers.acquire().await;
            sleep(ms(50)).await;
            Ok(())
        }
    });
    let tool = tool.layer(&limiter);
    for _ in 0..2000 {
        let tool = tool.clone();
        tokio::spawn(async move { code(&tool).await });
        sleep(ms(5)).await;
    }
    assert!((4..=8).contains(&limiter.limit()), "{limiter:?}");
}

#[tokio::test(start_paused = true)]
async fn rate_limits_and_timeouts_lower_the_limit_and_other_failures_do_not() {
    let cases = [(fail(RateLimited), true), (Act::Hang, true), (fail(Transient), false), (fail(NotFound), false)];
    for (act, lowers) in cases {
        for effect in [ReadOnly, Writes] {
            let limiter = AdaptiveLimitLayer::new().shared();
            admitted(&Upstream::new([after(ms(10), act.clone())]).tool(effect).layer(&limiter), 20).await;
            assert_eq!(limiter.limit() < 20, lowers);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_callers_own_rate_limit_or_haste_lowers_nobodys_limit() {
    let limiter = AdaptiveLimitLayer::new().shared();
    let tool = Upstream::new([after(ms(50), Act::Answer)]).tool(ReadOnly);
    let tool = tool.layer(RateLimitLayer::per_caller(100, secs(3600))).layer(&limiter);
    admitted(&tool, 20).await;
    let limit = limiter.limit();
    for _ in 0..50 {
        join_all((0..10).map(|_| send(&tool, call(0).with_caller("ada").with_deadline(Instant::now() + ms(5))))).await;
    }
    assert_eq!(limiter.limit(), limit);
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_cancelled_before_any_answer_lower_nobodys_limit() {
    let limiter = AdaptiveLimitLayer::new().shared();
    let tool = Upstream::new([after(ms(50), Act::Answer)]).tool(ReadOnly).layer(&limiter);
    for _ in 0..10 {
        assert!(timeout(ms(5), admitted(&tool, 8)).await.is_err());
    }
    assert_eq!(admitted(&tool, 20).await, 20);
}

#[tokio::test(start_paused = true)]
async fn the_attempts_that_a_hedge_cancels_do_not_lower_the_limit() {
    let (upstream, limiter) = (Upstream::new([after(ms(50), Act::Answer)]), AdaptiveLimitLayer::new().shared());
    let tool = upstream.tool(ReadOnly).layer(&limiter).layer(HedgeLayer::after(ms(100)));
    admitted(&tool, 20).await;
    let limit = limiter.limit();
    for _ in 0..10 {
        upstream.then([Act::Hang, after(ms(50), Act::Answer)]);
        assert_eq!(code(&tool).await, "OK");
    }
    assert_eq!((limiter.limit(), upstream.runs()), (limit, 40));
}

/// The benchmark's overload, with requests that take `spread()` times 50 ms: the answers within 150 ms, over the capacity.
async fn goodput(spread: fn() -> f64) -> f64 {
    let workers = Arc::new(Semaphore::new(20));
    let queue = workers.clone();
    let mut service = AdaptiveLimitLayer::new().layer(service_fn(move |_: Call<()>| {
        let queue = queue.clone();
        async move {
            let _worker = queue.acquire().await;
            sleep(ms((50.0 * spread()).round() as u64)).await;
            Ok::<_, Error>(Reply::new(()))
        }
    }));
    tokio::spawn(async move {
        sleep(secs(30)).await;
        workers.acquire_many(10).await.unwrap().forget();
    });
    let (mut calls, mut due, begin) = (JoinSet::new(), 0.0, Instant::now());
    while due < 60_000.0 {
        due += exponential() / 1.2;
        tokio::time::sleep_until(begin + ms(due as u64)).await;
        let start = Instant::now();
        calls.spawn(service.call(Call::new(())).map(move |reply| reply.is_ok() && start.elapsed() <= ms(150)));
    }
    calls.join_all().await.into_iter().filter(|is_in_time| *is_in_time).count() as f64 / 18_000.0
}

fn exponential() -> f64 {
    -(1.0 - fastrand::f64()).ln()
}

/// Its mean is 1, and so is the deviation of its logarithm.
fn log_normal() -> f64 {
    ((2.0 * exponential()).sqrt() * (TAU * fastrand::f64()).cos() - 0.5).exp()
}

#[tokio::test(start_paused = true)]
#[ignore = "simulates a million calls"]
async fn latencies_that_vary_much_are_not_taken_for_room_to_grow() {
    for (name, spread) in [("exponential", exponential as fn() -> f64), ("log-normal", log_normal)] {
        let mut mean = 0.0;
        for seed in 0..8 {
            fastrand::seed(seed);
            mean += goodput(spread).await / 8.0;
        }
        println!("{name} {mean:.3}");
        assert!(mean >= 0.82, "{name}: {mean}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_shed_call_opens_no_circuit_is_not_retried_and_may_fall_back_or_come_again() {
    let (upstream, breaker) =
        (Upstream::new([after(secs(1), Act::Answer)]), CircuitBreakerLayer::new().consecutive(1).shared());
    let stack =
        ServiceBuilder::new().layer(RetryLayer::new()).layer(&breaker).layer(AdaptiveLimitLayer::new().range(1, 1));
    let read = upstream.tool(ReadOnly).layer(&stack).layer(FallbackLayer::json("unknown"));
    let replies = join_all([0, 1].map(|n| send(&read, call(n)))).await;
    assert_eq!(
        Vec::from_iter(replies.into_iter().map(|reply| reply.unwrap().source())),
        [Source::Live, Source::Fallback]
    );

    let write = upstream.tool(Writes).layer(&stack).layer(IdempotencyLayer::new());
    let keyed = async |n: i64| {
        let result = send(&write, call(n).with_caller("ada").with_idempotency_key(n.to_string())).await;
        result.as_ref().err().map(Error::kind)
    };
    assert_eq!(join_all([0, 1].map(&keyed)).await, [None, Some(Overloaded)]);
    assert_eq!((keyed(0).await, keyed(1).await), (None, None));
    assert_eq!((upstream.runs(), breaker.state()), (3, CircuitState::Closed));
}
