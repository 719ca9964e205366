//! A breaker's handle, and limits that others trip.

use std::task::Poll;

use tokio::time::{Instant, advance, sleep};
use tower::ServiceBuilder;
use tower_toolcall::{
    Call,
    Effect::ReadOnly,
    Error,
    ErrorKind::*,
    Reply, ResponseFuture,
    layer::{CircuitBreaker, CircuitBreakerLayer, CircuitState::*, RetryLayer},
};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_watcher_is_told_of_each_change_and_of_nothing_else() {
    let breaker = CircuitBreakerLayer::new().consecutive(2).shared();
    let upstream = Upstream::new([Act::Answer, fail(Transient), fail(Transient), after(secs(1), Act::Answer)]);
    let tool = upstream.tool(ReadOnly).layer(breaker.clone());
    let mut changes = breaker.watch();
    let watcher = tokio::spawn(async move {
        let mut seen = Vec::new();
        while changes.changed().await.is_ok() {
            seen.push(*changes.borrow_and_update());
        }
        seen
    });
    for state_after_the_pause in [Closed, Closed, HalfOpen, Closed] {
        code(&tool).await;
        sleep(secs(5)).await;
        assert_eq!(breaker.state(), state_after_the_pause);
    }
    breaker.force_open();
    drop((tool, breaker));
    assert_eq!(watcher.await.unwrap(), [Open, HalfOpen, Closed, ForcedOpen]);
}

#[tokio::test(start_paused = true)]
async fn a_circuit_that_is_forced_open_stays_so_until_it_is_reset() {
    let (upstream, breaker) = (Upstream::new([after(secs(2), Act::Answer)]), CircuitBreaker::new());
    let tool = upstream.tool(ReadOnly).layer(breaker.clone());
    let operator = async {
        sleep(secs(1)).await;
        breaker.force_open();
    };
    assert_eq!(tokio::join!(code(&tool), operator).0, "OK");
    advance(secs(1_000_000)).await;
    let error = send(&tool, call(0)).await.unwrap_err();
    assert_eq!((error.kind(), error.retry_after(), breaker.state()), (CircuitOpen, None, ForcedOpen));
    breaker.reset();
    assert_eq!((code(&tool).await, upstream.runs()), ("OK", 2));
}

#[tokio::test(start_paused = true)]
async fn a_reset_forgets_the_failures_and_the_pause() {
    let breaker = CircuitBreakerLayer::new().consecutive(2).shared();
    let tool = Upstream::new([fail(Transient)]).tool(ReadOnly).layer(breaker.clone());
    code(&tool).await;
    for _ in 0..2 {
        breaker.reset();
        assert_eq!([code(&tool).await, code(&tool).await], ["TRANSIENT"; 2]);
        assert_eq!(send(&tool, call(0)).await.unwrap_err().retry_after(), Some(secs(5)));
        advance(secs(5)).await;
        code(&tool).await;
    }
}

#[derive(Clone)]
struct Untouchable;

impl tower::Service<Call> for Untouchable {
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> Poll<Result<(), Error>> {
        panic!("polled for readiness")
    }

    fn call(&mut self, _: Call) -> ResponseFuture {
        panic!("called")
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_refuses_at_once_without_polling_the_inner_service() {
    let (breaker, start) = (CircuitBreakerLayer::new().consecutive(1).shared(), Instant::now());
    code(&Upstream::new([fail(Transient)]).tool(ReadOnly).layer(&breaker)).await;
    let stack = ServiceBuilder::new().layer(breaker).service(Untouchable);
    assert_eq!((code(&stack).await, start.elapsed()), ("CIRCUIT_OPEN", ms(0)));
}

#[tokio::test(start_paused = true)]
async fn a_call_in_flight_gets_its_result_when_others_trip_the_circuit_and_spend_the_budget() {
    let upstream = Upstream::new([after(secs(3), Act::Answer), fail(Transient)]);
    let stack =
        ServiceBuilder::new().layer(RetryLayer::new().budget(1)).layer(CircuitBreakerLayer::new().consecutive(3));
    let tool = upstream.tool(ReadOnly).layer(stack);
    let others = async {
        sleep(secs(1)).await;
        [code(&tool).await, code(&tool).await, code(&tool).await]
    };
    assert_eq!(tokio::join!(code(&tool), others), ("OK", ["TRANSIENT", "TRANSIENT", "CIRCUIT_OPEN"]));
    assert_eq!(upstream.runs(), 4);
}
