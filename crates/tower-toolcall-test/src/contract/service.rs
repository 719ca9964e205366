//! The checks of tower's contract.

use std::{
    future::poll_fn,
    io,
    panic::{AssertUnwindSafe, resume_unwind},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::Poll,
    time::Duration,
};

use futures_util::{FutureExt, future::join_all};
use tokio::{
    runtime::Handle,
    sync::Semaphore,
    time::{sleep, timeout},
};
use tower::{
    BoxError, Layer, Service, ServiceBuilder, ServiceExt, layer::layer_fn, limit::GlobalConcurrencyLimitLayer,
    service_fn,
};
use tower_toolcall::{Call, Effect, Envelope, Error, ErrorKind::*, Reply, Source};

use super::{
    Boxed, HOUR, Verdict, Wrap, boxed, code, ensure, send,
    strict::{strict, with_readiness},
    upstream::{Upstream, answer, call, fail},
};

/// Enough for a few backoffs, and less than any wait for readiness.
const PROMPTLY: Duration = Duration::from_secs(20);
const SECRET: &str = "db.internal";

fn fails_twice() -> Upstream {
    Upstream::new([fail(Transient), fail(Transient), answer()])
}

fn read(n: usize) -> Call {
    call(n).with_effect(Effect::ReadOnly)
}

fn both_failures_were_met(upstream: &Upstream) -> Verdict {
    let runs = upstream.runs();
    ensure(runs - upstream.answers() == 2, format!("of three calls, {runs} reached the inner service"))
}

async fn recovers(service: &Boxed, upstream: &Upstream) -> Verdict {
    upstream.then([answer()]);
    sleep(HOUR).await;
    let result = timeout(PROMPTLY, send(service, read(0))).await.map_err(|_| "a healthy call hung an hour later")?;
    let reply = result.map_err(|error| format!("a healthy call failed an hour later, as {}", error.kind()))?;
    ensure(reply.source() == Source::Live, "a healthy call got degraded data an hour later")
}

pub(super) async fn readies_what_it_calls(wrap: Wrap<'_>) -> Verdict {
    let upstream = fails_twice();
    let mut service = wrap(strict(upstream.service()));
    for n in 0..3 {
        let _ = (&mut service).oneshot(read(n)).await;
    }
    both_failures_were_met(&upstream)?;
    recovers(&service, &upstream).await
}

pub(super) async fn works_over_a_limit_and_a_buffer(wrap: Wrap<'_>) -> Verdict {
    let limit: Wrap<'_> = &|inner| boxed(ServiceBuilder::new().concurrency_limit(1).service(inner));
    let buffer: Wrap<'_> = &|inner| boxed(ServiceBuilder::new().buffer(1).service(inner));
    for narrow in [limit, buffer] {
        let upstream = fails_twice();
        let service = wrap(narrow(strict(upstream.service())));
        let calls = join_all((0..3).map(|n| send(&service, read(n))));
        timeout(PROMPTLY, calls).await.map_err(|_| "three calls at once hung")?;
        both_failures_were_met(&upstream)?;
        recovers(&service, &upstream).await?;
    }
    Ok(())
}

pub(super) async fn bounds_the_wait_for_readiness(wrap: Wrap<'_>) -> Verdict {
    let upstream = Upstream::new([answer()]);
    let service = wrap(with_readiness(upstream.service(), || Poll::Pending));
    let tool = upstream.tool(Effect::Idempotent).ready_timeout(PROMPTLY).layer(layer_fn(|_| service.clone()));
    let result = timeout(PROMPTLY + Duration::from_secs(1), tool.oneshot(call(0))).await;
    let code = code(&result.map_err(|_| "the call outlasted the tool's `ready_timeout`")?);
    ensure((code, upstream.runs()) == ("OVERLOADED", 0), format!("{code}, after {} runs", upstream.runs()))
}

pub(super) async fn passes_on_a_readiness_error(wrap: Wrap<'_>) -> Verdict {
    let upstream = Upstream::new([answer()]);
    let inner = with_readiness(upstream.service(), || Poll::Ready(Err(Error::denied("No.").into())));
    let code = code(&send(&wrap(inner), call(0)).await);
    ensure((code, upstream.runs()) == ("DENIED", 0), format!("DENIED became {code}, after {} runs", upstream.runs()))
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

pub(super) async fn can_be_dropped_at_any_await(wrap: Wrap<'_>) -> Verdict {
    // Earlier failures put a layer in its other states, such as a circuit that is about to probe.
    for failures in [0, 4] {
        for awaits in 0.. {
            let dropped = drop_a_read(wrap, failures, awaits).await;
            if dropped.map_err(|seen| format!("after {failures} failures and a drop at await {awaits}, {seen}"))? {
                ensure(awaits >= 2, "the call ended without waiting for the inner service")?;
                break;
            }
        }
    }
    Ok(())
}

/// Says whether the read ended before it could be dropped.
async fn drop_a_read(wrap: Wrap<'_>, earlier_failures: usize, awaits: usize) -> Result<bool, String> {
    let (upstream, permits) = (Upstream::new([fail(Transient)]), Arc::new(Semaphore::new(1)));
    let limited = GlobalConcurrencyLimitLayer::with_semaphore(permits.clone()).layer(upstream.service());
    let service = wrap(strict(boxed(limited)));
    for _ in 0..earlier_failures {
        let _ = send(&service, read(0)).await;
    }
    sleep(HOUR).await;
    upstream.then([fail(Transient), answer()]);

    let tasks = || Handle::current().metrics().num_alive_tasks();
    let tasks_before = tasks();
    let ended = drop_after(awaits, send(&service, read(0))).await;
    let work = (upstream.runs(), upstream.answers());
    ensure(permits.available_permits() == 1, "a permit of the inner service was still held")?;
    sleep(HOUR).await;
    ensure((upstream.runs(), upstream.answers()) == work, "the read went on")?;
    ensure(tasks() <= tasks_before, "a task was left running")?;
    recovers(&service, &upstream).await.map(|()| ended)
}

pub(super) async fn survives_a_panic(wrap: Wrap<'_>) -> Verdict {
    for place in ["`poll_ready`", "`call`", "the future"] {
        panic_in(wrap, place).await.map_err(|seen| format!("with a panic in {place}, {seen}"))?;
    }
    Ok(())
}

async fn panic_in(wrap: Wrap<'_>, place: &'static str) -> Verdict {
    let (upstream, armed) = (Upstream::new([fail(Transient)]), Arc::new(AtomicBool::new(false)));
    let trap = |here: &'static str| {
        let armed = armed.clone();
        move || {
            if here == place && armed.swap(false, SeqCst) {
                // Unlike `panic!`, this prints nothing.
                resume_unwind(Box::new(SECRET));
            }
        }
    };
    let (in_ready, in_call, in_future) = (trap("`poll_ready`"), trap("`call`"), trap("the future"));
    let inner = upstream.service().map_request(move |call| (in_call(), call).1);
    let inner = inner.map_result(move |result: Result<Reply, BoxError>| (in_future(), result).1);
    let service = wrap(with_readiness(boxed(inner), move || (in_ready(), Poll::Ready(Ok(()))).1));
    for _ in 0..4 {
        let _ = send(&service, call(0)).await;
    }
    sleep(HOUR).await;

    // A layer may let the panic unwind into its own caller, as tower's do.
    armed.store(true, SeqCst);
    if let Ok(result) = AssertUnwindSafe(send(&service, call(0))).catch_unwind().await {
        ensure(code(&result) == "INTERNAL", format!("the call gave {}", code(&result)))?;
    }
    ensure(!armed.load(SeqCst), "the call did not get that far")?;
    recovers(&service, &upstream).await
}

pub(super) async fn clones_share_state(wrap: Wrap<'_>) -> Verdict {
    let (mut histories, seed) = (Vec::new(), fastrand::get_seed());
    for use_clones in [false, true] {
        // Jitter must be the same both times.
        fastrand::seed(seed);
        let upstream = Upstream::new([answer(), fail(Transient)]);
        let mut service = wrap(upstream.service());
        let mut history = Vec::new();
        for _ in 0..10 {
            let mut clone = service.clone();
            let instance = if use_clones { &mut clone } else { &mut service };
            let result = async { instance.ready().await?.call(read(0)).await }.await.map_err(Error::from);
            history.push((code(&result), result.map(Reply::into_data).ok(), upstream.runs()));
        }
        histories.push(history);
    }
    histories[0].iter().zip(&histories[1]).zip(1..).try_for_each(|((alone, cloned), number)| {
        let seen = format!("call {number} gave (code, data, runs) {alone:?} on one instance, and {cloned:?} on clones");
        ensure(alone == cloned, seen)
    })
}

pub(super) async fn recognises_a_boxed_error(wrap: Wrap<'_>) -> Verdict {
    let errors: [(fn() -> BoxError, _); 5] = [
        (|| Error::not_found("No such city.").into(), NotFound),
        (|| tower::timeout::error::Elapsed::new().into(), Timeout),
        (|| tower::load_shed::error::Overloaded::new().into(), Overloaded),
        (|| io::Error::new(io::ErrorKind::ConnectionReset, SECRET).into(), NetworkError),
        (|| SECRET.into(), Internal),
    ];
    for (make, kind) in errors {
        let service = wrap(boxed(service_fn(move |_| async move { Err::<Reply, _>(make()) })));
        let error = service.oneshot(call(0)).await.err().ok_or(format!("`{}` became a success", make()))?;
        let error = error.downcast::<Error>().map_err(|error| format!("`{error}` was passed on as it came"))?;
        ensure(error.kind() == kind, format!("`{}` became {}, and not {kind}", make(), error.kind()))?;
        let envelope = Envelope::from(Err(*error)).to_string();
        ensure(!envelope.contains(SECRET), format!("the model would read {envelope}"))?;
    }
    Ok(())
}
