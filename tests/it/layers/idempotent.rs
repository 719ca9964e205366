//! An idempotent write that may have taken effect can be sent again, and is never said not to have run.

use tower::ServiceExt;
use tower_toolcall::{
    Effect::*,
    Error,
    ErrorKind::{self, *},
    Tool,
    layer::{CircuitBreakerLayer, RateLimitLayer, from_fn},
};

use crate::support::*;

fn tried_twice(tool: Tool) -> Tool {
    tool.layer(tower::retry::RetryLayer::new(RetryAnything(1)))
}

#[track_caller]
fn assert_may_have_run(error: &Error, kind: ErrorKind) {
    assert_eq!((error.kind(), error.is_retryable(), error.was_not_started()), (kind, true, false), "{error}");
    assert_eq!(error.message().matches("may have taken effect").count(), 1, "{error}");
    assert!(!error.message().contains("not run") && !error.message().contains("not called"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_is_turned_away_does_not_deny_the_first_attempt() {
    let hanging = || Upstream::new([Act::Hang]).tool(Idempotent);
    for (tool, kind) in [
        (hanging().layer(CircuitBreakerLayer::new().consecutive(1)), CircuitOpen),
        (hanging().layer(RateLimitLayer::new(1, secs(3600))), RateLimited),
    ] {
        let error = send(&tried_twice(tool.clone()), call(0)).await.unwrap_err();
        assert_may_have_run(&error, kind);
        assert!(error.retry_after().is_some());
        assert!(send(&tool, call(0)).await.unwrap_err().was_not_started());
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_wrote_nothing_keeps_its_words() {
    let second = Error::new(Transient, "The ledger is locked.").nothing_written();
    let tool = tried_twice(Upstream::new([Act::Hang, Act::Fail(second)]).tool(Idempotent));
    let error = send(&tool, call(0)).await.unwrap_err();
    assert_may_have_run(&error, Transient);
    assert!(error.message().contains("The ledger is locked."));
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_turned_away_does_not_deny_its_parent() {
    let breaker = CircuitBreakerLayer::new().shared();
    breaker.force_open();
    let child = Upstream::new([Act::Answer]).tool(ReadOnly).layer(breaker);
    let parent = Tool::from_fn(definition(Idempotent), move |arguments, context| {
        let reply = child.clone().oneshot(context.child(arguments.into()));
        async { Ok(reply.await?.into_data()) }
    });
    assert_may_have_run(&send(&parent, call(0)).await.unwrap_err(), CircuitOpen);
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_comes_after_its_deadline_is_not_held_against_the_upstream() {
    let upstream = Upstream::new([fail(Transient), Act::Answer]);
    let tool = upstream.tool(Idempotent).layer(CircuitBreakerLayer::new().consecutive(2));
    let tool = tool.layer(from_fn(|call, next| async move {
        match next.run(call.clone()).await {
            Err(_) => next.run(call.with_deadline(tokio::time::Instant::now())).await,
            reply => reply,
        }
    }));
    assert_may_have_run(&send(&tool, call(0)).await.unwrap_err(), Timeout);
    assert_eq!(code(&tool).await, "OK");
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_refused_does_not_hide_its_parents_write() {
    let child = Upstream::new([fail(NotFound)]).tool(Writes);
    let parent = Tool::from_fn(definition(Idempotent), move |arguments, context| {
        let reply = child.clone().oneshot(context.child(arguments.into()));
        async { reply.await.map(drop).map_err(|_| Error::from(CircuitOpen)) }
    });
    assert_may_have_run(&send(&parent, call(0)).await.unwrap_err(), CircuitOpen);
}
