//! Each rule of `check_layer` is broken by some layer here, and the suite names it.

use std::{
    future::ready,
    panic::AssertUnwindSafe,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::Either};
use serde_json::json;
use tokio::time::timeout;
use tower::{BoxError, Layer, Service, ServiceExt, layer::layer_fn, service_fn, util::BoxCloneSyncService};
use tower_toolcall::{
    Call, Effect, Error, ErrorKind, Reply,
    layer::{TimeoutLayer, from_fn},
};
use tower_toolcall_test::check_layer;

use crate::support::{secs, send};

type Inner = BoxCloneSyncService<Call, Reply, BoxError>;

async fn assert_breaks<S>(rule: &str, wrap: impl Fn(Inner) -> S)
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
{
    let panic = AssertUnwindSafe(check_layer(|| layer_fn(&wrap))).catch_unwind().await.expect_err("the layer passed");
    let message = panic.downcast::<String>().unwrap();
    assert!(message.contains(&format!("rule: {rule}")), "{message}");
}

/// Keeps every rule, so that a layer built on it breaks only what it means to.
fn sound(inner: Inner) -> Inner {
    Inner::new(from_fn(|call, next| next.run(call)).layer(inner).map_err(Into::into))
}

/// A layer that is always ready, and has `inner` made sound.
fn around<F, Fut>(f: F) -> impl Fn(Inner) -> Inner
where
    F: Fn(Call, Inner) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<Reply, Error>> + Send + 'static,
{
    move |inner| {
        let (f, inner) = (f.clone(), sound(inner));
        Inner::new(service_fn(move |call| f(call, inner.clone())).map_err(Into::into))
    }
}

#[tokio::test(start_paused = true)]
async fn the_base_of_the_broken_layers_passes() {
    check_layer(|| layer_fn(around(|call, inner| async move { send(&inner, call).await }))).await;
}

#[tokio::test]
#[should_panic = "needs a paused clock"]
async fn a_clock_that_runs_is_refused() {
    check_layer(|| TimeoutLayer::new(secs(60))).await;
}

#[tokio::test(start_paused = true)]
async fn calling_a_clone_that_was_not_readied() {
    assert_breaks("Every attempt calls the instance", |inner| service_fn(move |call| inner.clone().call(call))).await;
}

#[tokio::test(start_paused = true)]
async fn holding_one_permit_while_waiting_for_another() {
    let greedy = |inner: Inner| {
        service_fn(move |call| {
            let inner = inner.clone();
            async move {
                let _spare = inner.clone().ready_oneshot().await?;
                inner.oneshot(call).await
            }
        })
    };
    assert_breaks("The layer works over a concurrency limit", greedy).await;
}

#[tokio::test(start_paused = true)]
async fn waiting_for_readiness_for_ever() {
    let patient = |inner: Inner| service_fn(move |call| inner.clone().oneshot(call));
    assert_breaks("A service that never becomes ready", patient).await;
}

#[tokio::test(start_paused = true)]
async fn swallowing_a_readiness_error() {
    let deaf = |inner: Inner| {
        service_fn(move |call| {
            let ready = inner.clone().ready_oneshot();
            async { ready.await.map_err(|_| Error::from(ErrorKind::Overloaded))?.call(call).await }
        })
    };
    assert_breaks("An error from `poll_ready`", deaf).await;
}

#[tokio::test(start_paused = true)]
async fn spawning_a_read() {
    let detached = around(|call, inner| tokio::spawn(async move { send(&inner, call).await }).map(Result::unwrap));
    assert_breaks("Dropping a read", detached).await;
}

#[tokio::test(start_paused = true)]
async fn staying_busy_after_a_panic() {
    let one_at_a_time = |inner: Inner| {
        let is_busy = Arc::new(AtomicBool::new(false));
        service_fn(move |call| {
            let (inner, is_busy) = (inner.clone(), is_busy.clone());
            async move {
                if is_busy.swap(true, SeqCst) {
                    return Err(Error::from(ErrorKind::Overloaded));
                }
                send(&inner, call).inspect(|_| is_busy.store(false, SeqCst)).await
            }
        })
    };
    assert_breaks("A panic in the inner service", one_at_a_time).await;
}

#[tokio::test(start_paused = true)]
async fn counting_in_each_clone() {
    #[derive(Clone)]
    struct Quota(Inner, usize);

    impl Service<Call> for Quota {
        type Response = Reply;
        type Error = BoxError;
        type Future = <Inner as Service<Call>>::Future;

        fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
            self.0.poll_ready(cx)
        }

        fn call(&mut self, call: Call) -> Self::Future {
            self.1 += 1;
            if self.1 > 5 { Box::pin(ready(Err(Error::denied("No more.").into()))) } else { self.0.call(call) }
        }
    }
    assert_breaks("Clones share", |inner| Quota(sound(inner), 0)).await;
}

#[tokio::test(start_paused = true)]
async fn passing_on_or_quoting_a_foreign_error() {
    assert_breaks("A boxed error", |inner| inner).await;
    let quote = |error: BoxError| {
        let text = error.to_string();
        Error::from(error).with_message(text)
    };
    assert_breaks("A boxed error", |inner| inner.map_err(quote)).await;
}

#[tokio::test(start_paused = true)]
async fn retrying_as_a_new_call() {
    let retry = around(|call: Call, inner| async move {
        let again = Call::new(call.input().clone());
        match send(&inner, call).await {
            Err(_) => send(&inner, again).await,
            answer => answer,
        }
    });
    assert_breaks("A write that may have happened is not repeated", retry).await;
}

#[tokio::test(start_paused = true)]
async fn passing_on_a_child_in_place_of_the_call() {
    let child = around(|call: Call, inner| async move { send(&inner, call.child(call.input().clone())).await });
    assert_breaks("A write that may have happened is not repeated", child).await;
}

#[tokio::test(start_paused = true)]
async fn answering_any_failure_with_a_default() {
    let default = around(|call, inner| async move { send(&inner, call).await.or(Ok(Reply::new(json!("none")))) });
    assert_breaks("A write that may have happened is not answered", default).await;
}

#[tokio::test(start_paused = true)]
async fn answering_any_failure_with_the_last_result() {
    let cache = |inner| {
        let last = Arc::new(Mutex::new(None));
        sound(inner).map_result(move |result: Result<Reply, BoxError>| match result {
            Ok(reply) => Ok(last.lock().unwrap().insert(reply).clone()),
            Err(error) => last.lock().unwrap().clone().ok_or(error),
        })
    };
    assert_breaks("A write that may have happened is not answered", cache).await;
}

#[tokio::test(start_paused = true)]
async fn reporting_the_cause_of_an_unknown_outcome() {
    let cause = |inner| sound(inner).map_err(|error| Error::from(Error::from(error).cause_kind()));
    assert_breaks("A write that may have happened fails as", cause).await;
}

#[tokio::test(start_paused = true)]
async fn timing_a_write_out() {
    let impatient = around(|call, inner| async move {
        timeout(secs(60), send(&inner, call)).await.unwrap_or(Err(ErrorKind::Timeout.into()))
    });
    assert_breaks("A write that may have happened fails as", impatient).await;
}

#[tokio::test(start_paused = true)]
async fn refusing_a_later_attempt_as_if_it_were_the_first() {
    let limit = |inner| {
        let (inner, calls) = (sound(inner), Arc::new(AtomicUsize::new(0)));
        service_fn(move |call| match calls.fetch_add(1, SeqCst) {
            ..8 => Either::Left(inner.clone().oneshot(call)),
            _ => Either::Right(ready(Err(Error::from(ErrorKind::RateLimited).into()))),
        })
    };
    assert_breaks("Refusing a later attempt", limit).await;
}

#[tokio::test(start_paused = true)]
async fn calling_every_failed_write_unknown() {
    let wary = around(|call: Call, inner| async move {
        let result = send(&inner, call.clone()).await;
        result.map_err(
            |error| if call.effect() == Some(Effect::Writes) { ErrorKind::OutcomeUnknown.into() } else { error },
        )
    });
    assert_breaks("A write that did not happen", wary).await;
}
