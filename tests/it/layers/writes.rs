use serde_json::json;
use tokio::{
    join,
    time::{Instant, timeout},
};
use tower::{ServiceBuilder, ServiceExt};
use tower_toolcall::{
    Call,
    Effect::{self, *},
    Error,
    ErrorKind::*,
    Tool, Tools,
    background::Jobs,
    layer::{CircuitBreakerLayer, DeadlineLayer, FallbackLayer, RetryLayer, TimeoutLayer, from_fn},
};

use crate::support::*;

fn unwritten() -> Act {
    Act::Fail(Error::from(NetworkError).nothing_written())
}

fn eager_retry() -> RetryLayer {
    RetryLayer::new().when(|_| true)
}

/// A function that runs `own`, then calls `child`, then runs `last`.
fn parent(effect: Effect, own: &Upstream, child: Tool, last: Act) -> Tool {
    let (own, last) = (own.clone(), Upstream::new([last]));
    Tool::from_fn(definition(effect), move |_, context| {
        let (own, child, last) = (own.clone(), child.clone(), last.clone());
        async move {
            own.play().await?;
            child.oneshot(context.child(json!({}).into())).await?;
            last.play().await
        }
    })
}

#[tokio::test(start_paused = true)]
async fn a_started_write_that_fails_runs_once_and_its_outcome_is_unknown() {
    for act in [Act::Hang, Act::Panic, fail(NetworkError), fail(RateLimited), fail(Internal), fail(UpstreamError)] {
        let (upstream, backup) = (Upstream::new([act]), Upstream::new([Act::Answer]));
        let tool = upstream.tool(Writes).layer(
            ServiceBuilder::new()
                .layer(FallbackLayer::json(0).when(|_| true))
                .layer(FallbackLayer::service(backup.tool(Writes)).when(|_| true))
                .layer(eager_retry()),
        );
        let error = &envelope(send(&tool, call(0)).await)["error"];
        assert_eq!((&error["code"], &error["retryable"]), (&json!("OUTCOME_UNKNOWN"), &json!(false)));
        assert_eq!((upstream.runs(), backup.runs()), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn towers_own_retry_and_timeout_do_not_repeat_a_write() {
    let upstream = Upstream::new([after(secs(5), Act::Answer)]);
    let stack = ServiceBuilder::new().retry(RetryAnything(3)).timeout(secs(1));
    assert_eq!(code(&upstream.tool(Writes).layer(&stack)).await, "OUTCOME_UNKNOWN");
    assert_eq!(code(&stack.service(upstream.tool(Writes))).await, "OUTCOME_UNKNOWN");
    assert_eq!(upstream.runs(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_does_not_hide_that_an_earlier_attempt_wrote() {
    let stack = ServiceBuilder::new().retry(RetryAnything(1)).layer(CircuitBreakerLayer::new().consecutive(1));
    assert_eq!(code(&stack.service(Upstream::new([Act::Hang]).tool(Writes))).await, "OUTCOME_UNKNOWN");
}

#[tokio::test(start_paused = true)]
async fn a_definite_refusal_keeps_its_code_and_is_not_repeated() {
    for kind in [NotFound, Denied, InvalidArguments] {
        let upstream = Upstream::new([fail(kind)]);
        assert_eq!((code(&upstream.tool(Writes).layer(eager_retry())).await, upstream.runs()), (kind.code(), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_wrote_nothing_and_an_idempotent_one_are_retried() {
    for (effect, first) in [(Writes, unwritten()), (Idempotent, Act::Hang)] {
        let upstream = Upstream::new([first, Act::Answer]);
        assert_eq!(code(&upstream.tool(effect).layer(RetryLayer::new())).await, "OK");
        assert_eq!((upstream.runs(), upstream.answers()), (2, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn another_service_takes_a_write_only_if_no_attempt_wrote() {
    for (effect, first, backup_runs) in
        [(Writes, unwritten(), 1), (Idempotent, unwritten(), 1), (Idempotent, fail(Transient), 0)]
    {
        let backup = Upstream::new([Act::Answer]);
        let stack = ServiceBuilder::new().layer(FallbackLayer::service(backup.tool(effect))).layer(RetryLayer::new());
        code(&Upstream::new([first, unwritten()]).tool(effect).layer(stack)).await;
        assert_eq!(backup.runs(), backup_runs);
    }
}

#[tokio::test(start_paused = true)]
async fn a_backups_write_is_counted_whether_or_not_it_is_a_tool() {
    for (act, expected) in [(fail(Transient), ("OUTCOME_UNKNOWN", 2)), (unwritten(), ("NETWORK_ERROR", 6))] {
        let backup = Upstream::new([act]);
        for fallback in [FallbackLayer::service(backup.service()), FallbackLayer::service(backup.tool(Writes))] {
            let stack = ServiceBuilder::new().layer(RetryLayer::new()).layer(fallback);
            assert_eq!(code(&Upstream::new([unwritten()]).tool(Writes).layer(stack)).await, expected.0);
        }
        assert_eq!(backup.runs(), expected.1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_inside_a_service_that_is_made_a_tool_does_not_repeat_it() {
    let upstream = Upstream::new([unwritten(), fail(Transient)]);
    let tool =
        Tool::new(definition(Writes), ServiceBuilder::new().layer(RetryLayer::new()).service(upstream.service()));
    assert_eq!((code(&tool).await, upstream.runs()), ("OUTCOME_UNKNOWN", 2));
}

#[tokio::test(start_paused = true)]
async fn a_childs_write_stops_its_parent_from_being_repeated() {
    for (parent_effect, child_effect) in [(ReadOnly, Writes), (Idempotent, Idempotent), (Writes, Idempotent)] {
        let child = Upstream::new([Act::Answer]);
        let tool = parent(parent_effect, &Upstream::new([Act::Answer]), child.tool(child_effect), unwritten());
        let tool = tool.layer(ServiceBuilder::new().retry(RetryAnything(2)).layer(eager_retry()));
        assert_eq!((code(&tool).await, child.runs()), ("OUTCOME_UNKNOWN", 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_childs_claim_that_nothing_was_written_is_not_its_parents() {
    for effect in [ReadOnly, Writes] {
        let own = Upstream::new([Act::Answer]);
        let tool =
            parent(Writes, &own, Upstream::new([unwritten()]).tool(effect), Act::Answer).layer(RetryLayer::new());
        assert_eq!((code(&tool).await, own.runs()), ("OUTCOME_UNKNOWN", 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_does_not_stop_its_siblings() {
    let (upstream, run) = (Upstream::new([Act::Answer, unwritten(), Act::Answer]), call(0));
    let tool = upstream.tool(Writes).layer(RetryLayer::new());
    for _ in 0..2 {
        send(&tool, run.child(run.input().clone())).await.unwrap();
    }
    assert_eq!(upstream.answers(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_started_write_outlives_its_caller_and_shutdown_waits_for_it() {
    for (effect, answers, waited) in [(Writes, 1, 5), (Idempotent, 1, 5), (ReadOnly, 0, 1)] {
        let (upstream, start) = (Upstream::new([after(secs(5), Act::Answer)]), Instant::now());
        let backup = FallbackLayer::service(upstream.tool(effect));
        let tool = Upstream::new([unwritten()]).tool(effect).layer(backup);
        timeout(secs(1), code(&tool)).await.unwrap_err();
        Tools::new().nest("shop", Tools::new().tool(tool)).writes_finished().await;
        assert_eq!(start.elapsed(), secs(waited));
        tokio::time::sleep(secs(60)).await;
        assert_eq!(upstream.answers(), answers);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_ends_the_wait_for_a_write_and_not_the_write() {
    let upstream = Upstream::new([after(secs(5), Act::Answer)]);
    let tool = upstream.tool(Writes).layer(DeadlineLayer::new(secs(1)));
    assert_eq!(code(&tool).await, "OUTCOME_UNKNOWN");
    tool.writes_finished().await;
    assert_eq!(upstream.answers(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_childs_refusal_does_not_hide_that_its_parent_wrote() {
    for kind in [NotFound, Rejected, InvalidArguments] {
        let tool =
            parent(Writes, &Upstream::new([Act::Answer]), Upstream::new([fail(kind)]).tool(ReadOnly), Act::Answer);
        assert_eq!(code(&tool).await, "OUTCOME_UNKNOWN");
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_agents_claim_that_nothing_was_written_is_not_its_parents() {
    let own = Upstream::new([Act::Answer]);
    let model = tower::service_fn(|_| async { Err::<_, Error>(Error::from(RateLimited).nothing_written()) });
    let (agent, writes) = (tower_toolcall::Agent::new(model, Tools::new()), own.clone());
    let tool = Tool::from_fn(definition(Writes), move |_, context| {
        let (write, run) = (writes.clone().play(), agent.run("Word the receipt.").child_of(&context));
        async move { write.await.and(Ok(run.await?.to_string())) }
    });
    assert_eq!((code(&tool.layer(RetryLayer::new())).await, own.runs()), ("OUTCOME_UNKNOWN", 1));
}

#[tokio::test(start_paused = true)]
async fn of_attempts_that_overlap_only_one_may_write_through_a_child() {
    let (slow, child) = (Upstream::new([after(secs(9), Act::Answer)]), Upstream::new([Act::Answer]));
    let stack = ServiceBuilder::new().layer(RetryLayer::new()).layer(TimeoutLayer::new(secs(1)));
    let tool = parent(Idempotent, &slow, child.tool(Writes), Act::Answer).layer(stack);
    code(&tool).await;
    tool.writes_finished().await;
    assert_eq!((slow.runs(), child.runs()), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn a_layer_that_makes_up_a_call_does_not_escape_the_count() {
    let outer = ServiceBuilder::new().retry(RetryAnything(2)).timeout(secs(1));
    let upstream = Upstream::new([after(secs(9), Act::Answer)]);
    let anew = from_fn(|_, next| next.run(call(1)));
    let as_child = ServiceBuilder::new().map_request(|given: Call| given.child(given.input().clone()));
    assert_eq!(code(&upstream.tool(Writes).layer(anew).layer(&outer)).await, "OUTCOME_UNKNOWN");
    assert_eq!(code(&upstream.tool(Writes).layer(as_child).layer(&outer)).await, "OUTCOME_UNKNOWN");
    let untraceable = ServiceBuilder::new().map_request(|_: Call| call(1));
    assert_eq!(code(&upstream.tool(Writes).layer(untraceable).layer(&outer)).await, "INTERNAL");
    assert_eq!(upstream.runs(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_plain_backup_is_not_repeated_when_an_open_circuit_hides_the_effect() {
    for is_first_call in [true, false] {
        let (backup, breaker) = (Upstream::new([fail(Timeout)]), CircuitBreakerLayer::new().shared());
        let stack = ServiceBuilder::new()
            .layer(eager_retry())
            .layer(FallbackLayer::service(backup.service()))
            .layer(breaker.clone())
            .service(Upstream::new([Act::Answer]).tool(Writes));
        if !is_first_call {
            code(&stack).await;
        }
        breaker.force_open();
        assert_eq!(code(&stack).await, "OUTCOME_UNKNOWN");
        assert_eq!(backup.runs(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_plain_backup_has_the_tools_timeout_and_its_write_outlives_the_caller() {
    let backup = Upstream::new([after(secs(5), Act::Answer), Act::Hang]);
    let tool = |effect| Upstream::new([unwritten()]).tool(effect).layer(FallbackLayer::service(backup.service()));
    let writes = tool(Writes);
    timeout(secs(1), code(&writes)).await.unwrap_err();
    writes.writes_finished().await;
    assert_eq!(backup.answers(), 1);
    assert_eq!([code(&writes).await, code(&tool(ReadOnly)).await], ["OUTCOME_UNKNOWN", "NETWORK_ERROR"]);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_does_not_stop_the_children_of_a_started_write() {
    let (own, child) = (Upstream::new([after(secs(5), Act::Answer)]), Upstream::new([Act::Answer]));
    let tool = parent(Writes, &own, child.tool(Writes), Act::Answer).layer(DeadlineLayer::new(secs(1)));
    assert_eq!(code(&tool).await, "OUTCOME_UNKNOWN");
    tool.writes_finished().await;
    assert_eq!(child.answers(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_does_not_return_to_the_first_service_once_an_idempotent_backup_may_have_written() {
    for is_tool in [true, false] {
        let (first, backup) = (Upstream::new([unwritten(), Act::Answer]), Upstream::new([fail(Transient)]));
        let fallback = match is_tool {
            true => FallbackLayer::service(backup.tool(Idempotent).layer(RetryLayer::new())),
            false => FallbackLayer::service(ServiceBuilder::new().layer(RetryLayer::new()).service(backup.service())),
        };
        let stack = ServiceBuilder::new().retry(RetryAnything(1)).layer(RetryLayer::new()).layer(fallback);
        assert_eq!(code(&first.tool(Idempotent).layer(stack)).await, "OUTCOME_UNKNOWN");
        assert_eq!((first.runs(), backup.runs()), (1, 3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_keyed_write_that_is_turned_away_before_its_record_does_not_fall_back() {
    let (backup, breaker) = (Upstream::new([Act::Answer]), CircuitBreakerLayer::new().shared());
    breaker.force_open();
    let stack = ServiceBuilder::new().layer(FallbackLayer::service(backup.tool(Writes))).layer(breaker);
    let tool = Upstream::new([Act::Answer]).tool(Writes).layer(stack);
    assert_eq!(send(&tool, call(0).with_idempotency_key("k")).await.unwrap_err().kind(), CircuitOpen);
    assert_eq!((code(&tool).await, backup.runs()), ("OK", 1));
}

#[tokio::test(start_paused = true)]
async fn towers_retry_around_a_fallback_and_an_open_circuit_does_not_repeat_a_plain_backup() {
    for effect in [Writes, Idempotent] {
        for act in [Act::Hang, after(secs(9), Act::Answer), fail(NetworkError), Act::Panic] {
            for is_first_call in [true, false] {
                let (backup, breaker) = (Upstream::new([act.clone()]), CircuitBreakerLayer::new().shared());
                let stack = ServiceBuilder::new()
                    .retry(RetryAnything(3))
                    .layer(FallbackLayer::service(ServiceBuilder::new().timeout(secs(1)).service(backup.service())))
                    .layer(breaker.clone())
                    .service(Upstream::new([Act::Answer]).tool(effect));
                if !is_first_call {
                    assert_eq!(code(&stack).await, "OK");
                }
                breaker.force_open();
                assert_eq!((code(&stack).await, backup.runs()), ("OUTCOME_UNKNOWN", 1));
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn of_runs_of_a_read_that_overlap_only_one_may_write_through_a_child() {
    let hedge = || from_fn(|call, next| async move { join!(next.clone().run(call.clone()), next.run(call)).0 });
    let retried_jobs = || ServiceBuilder::new().retry(RetryAnything(1)).layer(Jobs::new().layer(secs(1)));
    for is_hedged in [true, false] {
        let (slow, child) = (Upstream::new([after(secs(9), Act::Answer)]), Upstream::new([Act::Answer]));
        let tool = parent(ReadOnly, &slow, child.tool(Writes), Act::Answer);
        code(&if is_hedged { tool.layer(hedge()) } else { tool.layer(retried_jobs()) }).await;
        tokio::time::sleep(secs(60)).await;
        assert_eq!((slow.runs(), child.runs()), (2, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_backup_that_waits_to_retry_does_not_write_after_an_idempotent_rival() {
    for is_an_attempt in [false, true] {
        let first = Upstream::new([unwritten(), Act::Answer]);
        let busy = Error::from(RateLimited).with_retry_after(secs(9)).nothing_written();
        let backup = Upstream::new([Act::Fail(busy), Act::Answer]);
        let fallback = FallbackLayer::service(backup.tool(Idempotent).layer(RetryLayer::new()));
        let attempt = from_fn(move |call: Call, next| {
            let (arguments, context) = call.into_parts();
            let context = if is_an_attempt { context.begin_attempt().unwrap() } else { context };
            next.run(Call::from_parts(arguments, context))
        });
        let stack = ServiceBuilder::new().retry(RetryAnything(1)).layer(Jobs::new().layer(secs(1))).layer(attempt);
        assert_eq!(code(&first.tool(Idempotent).layer(fallback).layer(stack)).await, "OK");
        tokio::time::sleep(secs(60)).await;
        assert_eq!((first.answers(), backup.answers()), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_idempotent_function_may_have_a_backup_inside_it() {
    let backup = Upstream::new([Act::Answer]);
    let body = ServiceBuilder::new().layer(FallbackLayer::service(backup.service()));
    let tool = Tool::new(definition(Idempotent), body.service(Upstream::new([unwritten()]).service()));
    assert_eq!((code(&tool).await, backup.runs()), ("OK", 1));
}
