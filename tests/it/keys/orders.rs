//! A keyed write is made once, on whichever side of its key our other layers stand.

use tokio::time::sleep;
use tower::ServiceBuilder;
use tower_toolcall::{
    Effect, Tool,
    background::Jobs,
    layer::{
        CircuitBreakerLayer, DeadlineLayer, FallbackLayer, IdempotencyLayer, RateLimitLayer, RetryLayer, StaleLayer,
        TimeoutLayer, from_fn, idempotency::Settlement,
    },
};

use crate::support::{Act, Upstream, after, code, secs};

fn by_arguments() -> IdempotencyLayer {
    IdempotencyLayer::new().keyed_by_arguments().allow_anonymous()
}

#[tokio::test(start_paused = true)]
async fn a_fallback_knows_of_a_key_beneath_any_of_our_layers_before_a_call_has_reached_it() {
    let between: [fn(Tool) -> Tool; 10] = [
        |tool| tool,
        |tool| tool.layer(from_fn(|call, next| next.run(call))),
        |tool| tool.layer(Jobs::new().layer(secs(1))),
        |tool| tool.layer(RetryLayer::new()),
        |tool| tool.layer(StaleLayer::across_callers(secs(1))),
        |tool| tool.layer(DeadlineLayer::new(secs(1))),
        |tool| tool.layer(TimeoutLayer::new(secs(1))),
        |tool| tool.layer(RateLimitLayer::new(9, secs(1))),
        |tool| tool.layer(FallbackLayer::json("none")),
        |tool| tool.layer(ServiceBuilder::new().load_shed().concurrency_limit(1).timeout(secs(1))),
    ];
    for (at, wrap) in between.into_iter().enumerate() {
        for is_around_the_tool in [false, true] {
            let (upstream, backup) = (Upstream::new([Act::Answer]), Upstream::new([Act::Answer]));
            let breaker = CircuitBreakerLayer::new().shared();
            let outer = ServiceBuilder::new().layer(FallbackLayer::service(backup.service())).layer(breaker.clone());
            let tool = wrap(upstream.tool(Effect::Writes).layer(by_arguments()));
            let (inside, around) = (tool.clone().layer(outer.clone()), outer.service(tool));
            let mut codes = Vec::new();
            for is_open in [true, false, true] {
                if is_open {
                    breaker.force_open()
                } else {
                    breaker.reset()
                }
                codes.push(if is_around_the_tool { code(&around).await } else { code(&inside).await });
            }
            assert_eq!(codes, ["CIRCUIT_OPEN", "OK", "CIRCUIT_OPEN"], "{at}");
            assert_eq!((upstream.runs(), backup.runs()), (1, 0), "{at}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_outlasts_a_time_limit_on_either_side_of_its_key_is_not_repeated() {
    let limits: [fn(Tool) -> Tool; 3] = [
        |tool| tool.layer(DeadlineLayer::new(secs(1))),
        |tool| tool.layer(TimeoutLayer::new(secs(1))),
        |tool| tool.layer(ServiceBuilder::new().timeout(secs(1))),
    ];
    for limit in limits {
        for is_inside in [false, true] {
            let upstream = Upstream::new([after(secs(5), Act::Answer)]);
            let tool = upstream.tool(Effect::Writes);
            let tool = if is_inside { limit(tool).layer(by_arguments()) } else { limit(tool.layer(by_arguments())) };
            assert_eq!(code(&tool).await, "OUTCOME_UNKNOWN");
            sleep(secs(60)).await;
            let repeat = code(&tool).await;
            // A limit inside the layer keeps the late result from being recorded.
            assert!(repeat == "OK" || (is_inside && repeat == "OUTCOME_UNKNOWN"), "{repeat}");
            assert_eq!(upstream.runs(), 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_backup_that_is_slower_than_the_functions_timeout_keeps_the_key() {
    let backup = Upstream::new([after(secs(200), Act::Answer)]);
    let breaker = CircuitBreakerLayer::new().shared();
    breaker.force_open();
    let tool = Upstream::new([Act::Answer]).tool(Effect::Writes).timeout(secs(1)).layer(
        ServiceBuilder::new()
            .layer(by_arguments().reconcile(|_| async { Ok(Settlement::DidNotHappen) }))
            .layer(FallbackLayer::service(backup.tool(Effect::Writes).timeout(secs(300))))
            .layer(breaker),
    );
    let meanwhile = async {
        sleep(secs(100)).await;
        code(&tool).await
    };
    assert_eq!(tokio::join!(code(&tool), meanwhile), ("OK", "OUTCOME_UNKNOWN"));
    assert_eq!((code(&tool).await, backup.runs()), ("OK", 1));
}
