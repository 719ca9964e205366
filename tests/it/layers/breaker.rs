use futures_util::future::join_all;
use tokio::time::{advance, sleep, timeout};
use tower_toolcall::{
    Effect::{ReadOnly, Writes},
    ErrorKind::*,
    Tool,
    layer::{CircuitBreaker, CircuitBreakerLayer, CircuitState, RetryLayer},
};

use crate::support::*;

async fn opened() -> (Upstream, CircuitBreaker, Tool) {
    let (upstream, breaker) = (Upstream::new([fail(Transient)]), CircuitBreakerLayer::new().consecutive(1).shared());
    let tool = upstream.tool(ReadOnly).layer(breaker.clone());
    code(&tool).await;
    assert_eq!(breaker.state(), CircuitState::Open);
    (upstream, breaker, tool)
}

async fn wait_asked(tool: &Tool) -> Option<std::time::Duration> {
    send(tool, call(0)).await.unwrap_err().retry_after()
}

#[tokio::test(start_paused = true)]
async fn opens_on_twenty_quick_failures_or_ten_that_span_ten_seconds() {
    for (gap, failures) in [(ms(1), 20), (ms(1112), 10), (ms(1100), 11), (secs(60), 10)] {
        let upstream = Upstream::new([after(gap, fail(Transient))]);
        let tool = upstream.tool(ReadOnly).timeout(secs(99)).layer(CircuitBreakerLayer::new());
        while code(&tool).await == "TRANSIENT" {}
        assert_eq!((code(&tool).await, upstream.runs()), ("CIRCUIT_OPEN", failures), "{gap:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn three_unlucky_calls_in_a_row_do_not_open_a_quiet_services_circuit() {
    let upstream = Upstream::new(vec![fail(Transient); 9].into_iter().chain([Act::Answer]));
    let tool = upstream.tool(ReadOnly).layer(CircuitBreakerLayer::new()).layer(RetryLayer::new());
    for expected in ["TRANSIENT", "TRANSIENT", "TRANSIENT", "OK"] {
        assert_eq!(code(&tool).await, expected);
        sleep(secs(10)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_healthy_answer_ends_a_streak_and_a_rate_limit_does_not() {
    for (between, opens) in [(Act::Answer, false), (fail(NotFound), false), (fail(RateLimited), true)] {
        let upstream = Upstream::new([fail(Transient), between, fail(Transient), Act::Answer]);
        let tool = upstream.tool(ReadOnly).layer(CircuitBreakerLayer::new().consecutive(2));
        for _ in 0..3 {
            code(&tool).await;
        }
        assert_eq!(code(&tool).await == "CIRCUIT_OPEN", opens);
    }
}

#[tokio::test(start_paused = true)]
async fn refusals_and_bad_calls_reach_the_model_and_open_nothing() {
    let tool = Upstream::new([fail(NotFound)]).tool(ReadOnly);
    let stack = tower::ServiceBuilder::new().layer(CircuitBreakerLayer::new().consecutive(3)).service(tool);
    for _ in 0..10 {
        let bad = call(0).map(|_| tower_toolcall::Arguments::from_text(r#"{"n": "x"}"#));
        assert_eq!(send(&stack, bad).await.unwrap_err().kind(), InvalidArguments);
        assert_eq!(code(&stack).await, "NOT_FOUND");
    }
}

#[tokio::test(start_paused = true)]
async fn the_pause_doubles_to_a_minute_and_starts_again_after_recovery() {
    let (upstream, _, tool) = opened().await;
    for pause in [5, 10, 20, 40, 60, 60] {
        assert_eq!(wait_asked(&tool).await, Some(secs(pause)));
        advance(secs(pause)).await;
        assert_eq!(code(&tool).await, "TRANSIENT");
    }
    advance(secs(60)).await;
    upstream.then([Act::Answer, fail(Transient)]);
    assert_eq!([code(&tool).await, code(&tool).await], ["OK", "TRANSIENT"]);
    assert_eq!(wait_asked(&tool).await, Some(secs(5)));
}

#[tokio::test(start_paused = true)]
async fn half_open_lets_one_of_twenty_through() {
    let (upstream, breaker, tool) = opened().await;
    upstream.then([after(secs(1), Act::Answer)]);
    advance(secs(5)).await;
    assert_eq!(breaker.state(), CircuitState::HalfOpen);
    let codes = join_all((0..20).map(|_| code(&tool))).await;
    assert_eq!(codes.iter().filter(|code| **code == "CIRCUIT_OPEN").count(), 19);
    assert_eq!((upstream.runs(), breaker.state()), (2, CircuitState::Closed));
}

#[tokio::test(start_paused = true)]
async fn no_end_of_a_probe_leaves_the_circuit_stuck() {
    let dropped = (Act::Hang, secs(1));
    let ended = [fail(NotFound), fail(RateLimited), Act::Hang, Act::Panic].map(|act| (act, secs(99)));
    for (probe, patience) in ended.into_iter().chain([dropped]) {
        let (upstream, _, tool) = opened().await;
        upstream.then([probe, Act::Answer]);
        advance(secs(5)).await;
        let _ = timeout(patience, code(&tool)).await;
        advance(secs(10)).await;
        assert_eq!((code(&tool).await, upstream.runs()), ("OK", 3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_from_before_a_change_of_state_is_ignored() {
    for late in [Act::Answer, fail(Transient)] {
        // It ends once while the circuit is open, and once while a probe is out.
        for (ends_at, state, wait) in [(2, CircuitState::Open, Some(secs(3))), (7, CircuitState::HalfOpen, None)] {
            let upstream = Upstream::new([after(secs(ends_at), late.clone()), fail(Transient), Act::Hang]);
            let breaker = CircuitBreakerLayer::new().consecutive(1).shared();
            let tool = upstream.tool(ReadOnly).layer(breaker.clone());
            let others = tool.clone();
            tokio::spawn(async move {
                code(&others).await;
                sleep(secs(6)).await;
                code(&others).await;
            });
            assert_ne!(code(&tool).await, "CIRCUIT_OPEN");
            assert_eq!((breaker.state(), wait_asked(&tool).await), (state, wait));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_rate_counts_only_the_window() {
    let upstream = Upstream::new([fail(Transient), fail(Transient), Act::Answer, Act::Answer, fail(Transient)]);
    let tool = upstream.tool(ReadOnly).layer(CircuitBreakerLayer::new().failure_rate(0.6, 3, secs(10)));
    code(&tool).await;
    code(&tool).await;
    advance(secs(10)).await;
    for expected in ["OK", "OK", "TRANSIENT", "TRANSIENT", "TRANSIENT", "CIRCUIT_OPEN"] {
        assert_eq!(code(&tool).await, expected);
        advance(secs(1)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn each_wrapped_service_has_its_own_circuit_unless_a_handle_is_shared() {
    let (down, up) = (Upstream::new([fail(Transient)]), Upstream::new([Act::Answer]));
    let layer = CircuitBreakerLayer::new().consecutive(1);
    code(&down.tool(ReadOnly).layer(&layer)).await;
    assert_eq!(code(&up.tool(ReadOnly).layer(&layer)).await, "OK");
    let shared = layer.shared();
    code(&down.tool(ReadOnly).layer(&shared)).await;
    assert_eq!(code(&up.tool(ReadOnly).layer(&shared)).await, "CIRCUIT_OPEN");
}

#[tokio::test(start_paused = true)]
async fn a_write_of_unknown_outcome_counts_as_its_cause() {
    let tool = Upstream::new([Act::Hang]).tool(Writes).layer(CircuitBreakerLayer::new().consecutive(1));
    assert_eq!([code(&tool).await, code(&tool).await], ["OUTCOME_UNKNOWN", "CIRCUIT_OPEN"]);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_had_already_passed_is_not_the_upstreams_failure() {
    let tool = Upstream::new([Act::Answer]).tool(ReadOnly).layer(CircuitBreakerLayer::new().consecutive(1));
    assert_eq!(send(&tool, call(0).with_deadline(tokio::time::Instant::now())).await.unwrap_err().kind(), Timeout);
    assert_eq!(code(&tool).await, "OK");
}

#[tokio::test(start_paused = true)]
async fn a_failure_rate_remembers_a_failure_for_the_length_of_the_window() {
    for (quiet, gap, opens) in
        [(0, 1, true), (0, 9, true), (0, 10, false), (0, 11, false), (37, 9, true), (37, 10, false)]
    {
        let breaker = CircuitBreakerLayer::new().failure_rate(0.5, 2, secs(10)).shared();
        let upstream = Upstream::new([fail(Transient)]);
        let tool = upstream.tool(ReadOnly).layer(&breaker);
        code(&tool).await;
        advance(secs(20 + quiet)).await;
        code(&tool).await;
        assert_eq!(breaker.state(), CircuitState::Closed);
        advance(secs(gap)).await;
        code(&tool).await;
        assert_eq!(breaker.state() == CircuitState::Open, opens, "{gap} s apart, after {quiet} s");
    }
}

#[tokio::test(start_paused = true)]
async fn successes_dilute_a_failure_rate_and_never_open_the_circuit() {
    for (calls, opens) in [("+++--", false), ("+++---", true), ("---+", false), ("---+-", true)] {
        let act = |sign| if sign == '+' { Act::Answer } else { fail(Transient) };
        let breaker = CircuitBreakerLayer::new().failure_rate(0.5, 4, secs(10)).shared();
        let tool = Upstream::new(calls.chars().map(act)).tool(ReadOnly).layer(&breaker);
        for _ in calls.chars() {
            assert_ne!(code(&tool).await, "CIRCUIT_OPEN", "{calls}");
        }
        assert_eq!(breaker.state() == CircuitState::Open, opens, "{calls}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_chosen_errors_count() {
    let layer = CircuitBreakerLayer::new().consecutive(1).when(|error| error.kind() == NotFound);
    let tool = Upstream::new([fail(Transient), fail(NotFound)]).tool(ReadOnly).layer(layer);
    assert_eq!([code(&tool).await, code(&tool).await, code(&tool).await], ["TRANSIENT", "NOT_FOUND", "CIRCUIT_OPEN"]);
}
