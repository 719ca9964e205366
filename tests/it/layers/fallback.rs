use serde_json::json;
use tokio::time::Instant;
use tower::ServiceBuilder;
use tower_toolcall::{
    Effect::*,
    Error,
    ErrorKind::*,
    Source,
    layer::{CircuitBreakerLayer, FallbackLayer, RetryLayer},
};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn it_answers_only_after_the_retries_and_at_once_when_the_circuit_is_open() {
    let (upstream, backup) =
        (Upstream::new([fail(Transient), fail(Transient), Act::Answer]), Upstream::new([Act::Answer]));
    let tool = upstream.tool(ReadOnly).layer(
        ServiceBuilder::new()
            .layer(FallbackLayer::service(backup.tool(ReadOnly)))
            .layer(RetryLayer::new())
            .layer(CircuitBreakerLayer::new().consecutive(3)),
    );
    assert_eq!(envelope(send(&tool, call(0)).await), json!({"success": true, "data": 3}));

    upstream.then([fail(Transient)]);
    assert_eq!(envelope(send(&tool, call(0)).await), json!({"success": true, "data": 1, "source": "fallback"}));
    assert_eq!((upstream.runs(), backup.runs()), (6, 1));

    let start = Instant::now();
    assert_eq!(send(&tool, call(0)).await.unwrap().source(), Source::Fallback);
    assert_eq!((upstream.runs(), backup.runs(), start.elapsed()), (6, 2, ms(0)));
}

#[tokio::test]
async fn a_refusal_is_an_answer_and_gets_no_fallback() {
    let unavailable = [
        RateLimited,
        QuotaExhausted,
        Misconfigured,
        Transient,
        NetworkError,
        Timeout,
        CircuitOpen,
        Overloaded,
        Internal,
    ];
    for kind in unavailable.into_iter().chain([
        InvalidArguments,
        NotRun,
        NotFound,
        Rejected,
        Denied,
        UpstreamError,
        OutcomeUnknown,
    ]) {
        let tool = Upstream::new([fail(kind)]).tool(ReadOnly).layer(FallbackLayer::json("none"));
        assert_eq!(code(&tool).await, if unavailable.contains(&kind) { "OK" } else { kind.code() });
    }
}

#[tokio::test]
async fn a_closure_sees_the_call_and_the_error() {
    let layer = FallbackLayer::json_with(|call, error| Ok(json!([call.input().get("n"), error.kind()])));
    let tool = Upstream::new([fail(NotFound)]).tool(ReadOnly).layer(layer.when(|error| error.kind() == NotFound));
    assert_eq!(send(&tool, call(7)).await.unwrap().data(), &json!([7, "NOT_FOUND"]));
}

#[tokio::test]
async fn a_chain_that_fails_throughout_reports_the_first_error_and_keeps_the_rest() {
    let tool = Upstream::new([fail(Transient)]).tool(ReadOnly).layer(
        ServiceBuilder::new()
            .layer(FallbackLayer::json_with(|_, _| Err::<(), _>(Error::not_found("no default"))))
            .layer(FallbackLayer::service(Upstream::new([fail(RateLimited)]).service())),
    );
    let error = send(&tool, call(0)).await.unwrap_err();
    let rest: Vec<_> = error.fallback_errors().iter().map(Error::kind).collect();
    assert_eq!((error.kind(), rest), (Transient, vec![RateLimited, NotFound]));
}

#[tokio::test]
async fn outside_a_tool_an_open_circuit_gets_a_fixed_answer_only_for_a_read() {
    for (effect, expected) in [(ReadOnly, "OK"), (Idempotent, "CIRCUIT_OPEN"), (Writes, "CIRCUIT_OPEN")] {
        let stack = ServiceBuilder::new()
            .layer(FallbackLayer::json("none"))
            .layer(CircuitBreakerLayer::new().consecutive(1))
            .service(Upstream::new([fail(Transient)]).tool(effect));
        code(&stack).await;
        assert_eq!(code(&stack).await, expected);
    }
}

#[tokio::test]
async fn a_plain_service_gets_a_fixed_answer_once_its_call_is_declared_a_read() {
    let stack = ServiceBuilder::new().layer(FallbackLayer::json(0)).service(Upstream::new([fail(Transient)]).service());
    assert_eq!(send(&stack, call(0).with_effect(ReadOnly)).await.unwrap().source(), Source::Fallback);
    assert_eq!(code(&stack).await, "TRANSIENT");
}
