use std::{
    future::poll_fn,
    io,
    panic::AssertUnwindSafe,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::Poll,
};

use futures_util::{FutureExt, future::join_all};
use tokio::{
    runtime::Handle,
    sync::Semaphore,
    time::{sleep, timeout},
};
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt, limit::GlobalConcurrencyLimitLayer, service_fn};
use tower_toolcall::{Call, Effect::*, Error, ErrorKind::*, Reply, Source};

use super::strict::{Boxed, boxed, strict, with_readiness};
use crate::support::*;

/// Applies a new instance of the layer under test.
type Wrap<'a> = &'a dyn Fn(Boxed) -> Boxed;

fn fails_twice() -> Upstream {
    Upstream::new([fail(Transient), fail(Transient), Act::Answer].map(|act| after(ms(10), act)))
}

fn read() -> Call {
    call(0).with_effect(ReadOnly)
}

async fn assert_recovers(service: &Boxed, upstream: &Upstream) {
    upstream.then([Act::Answer]);
    sleep(secs(3600)).await;
    let reply = timeout(secs(1), send(service, read())).await.expect("a later call hangs");
    assert_eq!(reply.expect("a later call fails").source(), Source::Live);
}

pub async fn every_attempt_calls_the_instance_that_it_readied(wrap: Wrap<'_>) {
    let upstream = fails_twice();
    let mut service = wrap(strict(boxed(upstream.service())));
    for _ in 0..3 {
        let _ = service.ready().await.unwrap().call(read()).await;
    }
    assert_eq!(upstream.runs() - upstream.answers(), 2);
    assert_recovers(&service, &upstream).await;
}

pub async fn it_works_over_a_limit_and_a_buffer(wrap: Wrap<'_>) {
    let limit: Wrap<'_> = &|inner| boxed(ServiceBuilder::new().concurrency_limit(1).service(inner));
    let buffer: Wrap<'_> = &|inner| boxed(ServiceBuilder::new().buffer(1).service(inner));
    for narrow in [limit, buffer] {
        let upstream = fails_twice();
        let service = wrap(narrow(strict(boxed(upstream.service()))));
        timeout(secs(10), join_all((0..3).map(|_| send(&service, read())))).await.expect("the calls hang");
        assert_eq!(upstream.runs() - upstream.answers(), 2);
        assert_recovers(&service, &upstream).await;
    }
}

pub async fn a_service_that_is_not_ready_is_not_called(wrap: Wrap<'_>) {
    let upstream = Upstream::new([Act::Answer]);
    let inner = with_readiness(boxed(upstream.service()), || Poll::Pending);
    let service = wrap(inner);
    let tool = upstream.tool(Idempotent).layer(tower::layer::layer_fn(|_| service.clone()));
    assert_eq!((timeout(secs(31), code(&tool)).await, upstream.runs()), (Ok("OVERLOADED"), 0));
}

pub async fn a_readiness_error_is_passed_on(wrap: Wrap<'_>) {
    let upstream = Upstream::new([Act::Answer]);
    let inner = with_readiness(boxed(upstream.service()), || Poll::Ready(Err(Error::denied("No.").into())));
    assert_eq!((code(&wrap(inner)).await, upstream.runs()), ("DENIED", 0));
}

/// Drops `future` when it has been pending `awaits` times. Says whether it ended before that.
async fn drop_after(awaits: usize, future: impl Future) -> bool {
    let (mut future, mut seen) = (pin!(future), 0);
    poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Ready(_) => Poll::Ready(true),
        Poll::Pending if seen == awaits => Poll::Ready(false),
        Poll::Pending => {
            seen += 1;
            Poll::Pending
        }
    })
    .await
}

pub async fn dropping_at_any_await_leaves_nothing_behind(wrap: Wrap<'_>) {
    // Earlier failures put a layer in its other states, such as a circuit that is about to probe.
    for earlier_failures in [0, 4] {
        for awaits in 0.. {
            let (upstream, permits) = (Upstream::new([fail(Transient)]), Arc::new(Semaphore::new(1)));
            let limited = GlobalConcurrencyLimitLayer::with_semaphore(permits.clone()).layer(upstream.service());
            let service = wrap(strict(boxed(limited)));
            for _ in 0..earlier_failures {
                let _ = send(&service, read()).await;
            }
            sleep(secs(3600)).await;
            upstream.then([fail(Transient), Act::Answer].map(|act| after(ms(10), act)));

            let tasks = Handle::current().metrics().num_alive_tasks();
            let ended = drop_after(awaits, send(&service, read())).await;
            let before = (upstream.runs(), upstream.answers());
            assert_eq!(permits.available_permits(), 1, "dropped at await {awaits}");
            sleep(secs(3600)).await;
            assert_eq!((upstream.runs(), upstream.answers()), before, "dropped at await {awaits}");
            assert_eq!(Handle::current().metrics().num_alive_tasks(), tasks);
            assert_recovers(&service, &upstream).await;
            if ended {
                assert!(awaits >= 2, "the wait for readiness and the call are two awaits");
                break;
            }
        }
    }
}

pub async fn a_panic_inside_stays_in_its_call(wrap: Wrap<'_>) {
    for place in ["poll_ready", "call", "future"] {
        let (upstream, armed) = (Upstream::new([fail(Transient)]), Arc::new(AtomicBool::new(false)));
        let trap = |here: &'static str| {
            let armed = armed.clone();
            move || assert!(here != place || !armed.swap(false, SeqCst), "lost db.internal:5432")
        };
        let (in_ready, in_call, in_future) = (trap("poll_ready"), trap("call"), trap("future"));
        let inner = upstream.service().map_request(move |call| (in_call(), call).1);
        let inner = inner.map_result(move |result: Result<Reply, Error>| (in_future(), result).1);
        let service = wrap(with_readiness(boxed(inner), move || (in_ready(), Poll::Ready(Ok(()))).1));
        for _ in 0..4 {
            code(&service).await;
        }
        sleep(secs(3600)).await;

        // A layer may let the panic unwind into its own caller, as tower's do.
        armed.store(true, SeqCst);
        if let Ok(code) = AssertUnwindSafe(code(&service)).catch_unwind().await {
            assert_eq!(code, "INTERNAL", "{place}");
        }
        assert!(!armed.load(SeqCst), "{place} was not reached");
        assert_recovers(&service, &upstream).await;
    }
}

pub async fn clones_share_state(wrap: Wrap<'_>) {
    let mut histories = Vec::new();
    for use_clones in [false, true] {
        fastrand::seed(0);
        let upstream = Upstream::new([Act::Answer, fail(Transient)]);
        let mut service = wrap(boxed(upstream.service()));
        let mut history = Vec::new();
        for _ in 0..10 {
            let mut clone = service.clone();
            let instance = if use_clones { &mut clone } else { &mut service };
            let result = instance.ready().await.unwrap().call(read()).await;
            history.push((result.map(Reply::into_data).map_err(|error| Error::from(error).kind()), upstream.runs()));
        }
        histories.push(history);
    }
    assert_eq!(histories[0], histories[1]);
}

pub async fn a_boxed_error_is_recognised(wrap: Wrap<'_>) {
    let errors: [(fn() -> BoxError, _); 5] = [
        (|| Error::not_found("No such city.").into(), NotFound),
        (|| tower::timeout::error::Elapsed::new().into(), Timeout),
        (|| tower::load_shed::error::Overloaded::new().into(), Overloaded),
        (|| io::Error::new(io::ErrorKind::ConnectionReset, "db.internal").into(), NetworkError),
        (|| "db.internal".into(), Internal),
    ];
    for (make, kind) in errors {
        let service = wrap(boxed(service_fn(move |_| async move { Err::<Reply, _>(make()) })));
        let error = service.oneshot(call(0)).await.unwrap_err().downcast::<Error>().expect("the layer's error is ours");
        assert_eq!(error.kind(), kind);
        assert!(!envelope(Err(*error)).to_string().contains("db.internal"));
    }
}

pub async fn a_write_that_was_cut_short_is_neither_repeated_nor_retryable(wrap: Wrap<'_>) {
    let upstream = Upstream::new([after(secs(5), Act::Answer)]);
    let service = wrap(boxed(ServiceBuilder::new().timeout(secs(1)).service(upstream.tool(Writes))));
    assert_eq!((code(&service).await, upstream.runs()), ("OUTCOME_UNKNOWN", 1));
}
