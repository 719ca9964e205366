use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use futures_util::FutureExt;
use http_body_util::BodyExt;
use tokio::{sync::Semaphore, task::yield_now, time::sleep};
use tower::ServiceExt;
use tower_toolcall::{
    Call, Catalogue, DefinitionError, Error, ErrorKind, Invocation, Reply,
    layer::{CircuitBreakerLayer, IdempotencyLayer},
    plan::{Dispatcher, Rules, ToolCall},
};

use super::*;
use crate::support::{Act, Upstream, after, fail, secs};

fn asking(name: &str) -> Call<Invocation> {
    Call::new(Invocation::new(name, json!({})))
}

async fn call(catalogue: &Catalogue, name: &str) -> Result<Reply, Error> {
    catalogue.clone().oneshot(asking(name)).await
}

async fn post(catalogue: &Catalogue, name: &str) -> u16 {
    let request = http::Request::post(format!("/{name}")).header("content-type", "application/json");
    catalogue.clone().into_http().oneshot(request.body("{}".to_owned()).unwrap()).await.unwrap().status().as_u16()
}

fn playing(name: &str, effect: Effect, upstream: &Upstream) -> Tool {
    let upstream = upstream.clone();
    Tool::from_fn(Definition::new(name, "", json!({})).with_effect(effect), move |_, _| upstream.clone().play())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_hundred_replacements_under_load_fail_no_call_and_lose_no_circuit_or_write() {
    let down = Upstream::new([fail(ErrorKind::Transient)]);
    let (started, may_end) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let gates = (started.clone(), may_end.clone());
    let slow = Tool::from_fn(Definition::new("slow", "", json!({})), move |_, _| {
        let (started, may_end) = gates.clone();
        async move {
            started.add_permits(1);
            Ok(may_end.acquire().await.is_ok())
        }
    });
    let kept = reads(["steady"]).tool(playing("down", Effect::ReadOnly, &down));
    let source = Catalogue::new(kept.clone().merge(reads(["rebuilt"])).tool(slow));
    let breaker = CircuitBreakerLayer::new().consecutive(1).open_for(secs(3600), secs(3600));
    let catalogue = Catalogue::default().nest("s", source.clone()).layer(breaker);
    assert_eq!(call(&catalogue, "s-down").await.unwrap_err().kind(), ErrorKind::Transient);
    let writer = tokio::spawn(catalogue.clone().oneshot(asking("s-slow")));
    started.acquire().await.unwrap().forget();
    writer.abort();

    let (rounds, is_over) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let dispatcher = Dispatcher::from(catalogue.clone()).rules(Rules::new().max_steps(2));
    let load = |_| {
        let (catalogue, dispatcher) = (catalogue.clone(), dispatcher.clone());
        let (rounds, is_over) = (rounds.clone(), is_over.clone());
        tokio::spawn(async move {
            while !is_over.load(SeqCst) {
                call(&catalogue, "s-rebuilt").await.unwrap();
                assert_eq!(post(&catalogue, "s-rebuilt").await, 200);
                let turn = ["s-steady", "s-rebuilt"].map(|name| ToolCall::new(name, name, "{}"));
                assert!(dispatcher.dispatch(Call::new(turn.into())).await.iter().all(|it| it.envelope.is_success()));
                assert_eq!(call(&catalogue, "s-down").await.unwrap_err().kind(), ErrorKind::CircuitOpen);
                rounds.fetch_add(1, SeqCst);
                yield_now().await;
            }
        })
    };
    let callers: Vec<_> = (0..8).map(load).collect();
    for round in 0..100 {
        let so_far = rounds.load(SeqCst);
        source.replace(kept.clone().merge(reads(["rebuilt", &format!("extra_{round}")])));
        while rounds.load(SeqCst) < so_far + 4 && !callers.iter().any(|caller| caller.is_finished()) {
            yield_now().await;
        }
    }
    is_over.store(true, SeqCst);
    for caller in callers {
        caller.await.unwrap();
    }

    assert_eq!(names(&catalogue.snapshot().manifest()), ["s-down", "s-extra_99", "s-rebuilt", "s-steady"]);
    assert_eq!(down.runs(), 1);
    assert!(
        catalogue.writes_finished().now_or_never().is_none() && dispatcher.writes_finished().now_or_never().is_none()
    );
    may_end.add_permits(1);
    catalogue.writes_finished().await;
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_a_write_that_began_after_its_function_was_removed() {
    let upstream = Upstream::new([after(secs(5), Act::Answer)]);
    let catalogue = Catalogue::new(Tools::new().tool(playing("pay", Effect::Writes, &upstream)));
    let earlier = catalogue.snapshot();
    catalogue.replace(reads(["a"]));
    catalogue.replace(reads(["b"]));
    tokio::spawn(earlier.oneshot(asking("pay")));
    sleep(secs(1)).await;
    catalogue.writes_finished().await;
    assert_eq!(upstream.answers(), 1);
}

#[tokio::test]
async fn a_keyed_write_is_not_repeated_when_its_function_is_read_again_or_rebuilt() {
    let upstream = Upstream::new([Act::Answer]);
    let listed = || Tools::new().tool(playing("pay", Effect::Writes, &upstream));
    let catalogue = Catalogue::new(listed()).layer(IdempotencyLayer::new());
    for change in [Catalogue::refresh, Catalogue::replace, Catalogue::refresh] {
        catalogue.clone().oneshot(asking("pay").with_caller("ada").with_idempotency_key("k")).await.unwrap();
        change(&catalogue, listed());
    }
    assert_eq!(upstream.runs(), 1);
}

#[tokio::test]
async fn a_replacement_brings_its_own_policy_and_a_refresh_keeps_the_old() {
    let catalogue = Catalogue::new(reads(["a"]));
    let mut changes = catalogue.changes();
    catalogue.refresh(reads(["a"]));
    catalogue.replace(catalogue.snapshot().filter(|_| true));
    assert!(changes.next().now_or_never().is_none());

    catalogue.replace(catalogue.snapshot().map(Tool::needs_approval));
    assert_eq!(changes.next().await.unwrap().len(), 1);
    assert_eq!(call(&catalogue, "a").await.unwrap_err().kind(), ErrorKind::ApprovalRequired);

    let weak = catalogue.downgrade();
    drop(catalogue);
    assert!(changes.next().await.is_none() && weak.upgrade().is_none());
}

#[tokio::test]
async fn a_refresh_does_not_drop_a_new_restriction_or_need_for_approval() {
    let catalogue = Catalogue::new(reads(["a", "b"]));
    catalogue.refresh(reads(["a"]).map(Tool::needs_approval).merge(reads(["b"]).restrict(|_, _| false)));
    assert_eq!(call(&catalogue, "a").await.unwrap_err().kind(), ErrorKind::ApprovalRequired);
    assert_eq!(call(&catalogue, "b").await.unwrap_err().kind(), ErrorKind::UnknownFunction);
}

#[tokio::test]
async fn a_function_that_comes_later_is_under_every_policy() {
    let source = Catalogue::default();
    let catalogue = Catalogue::default()
        .nest("s", source.clone())
        .writes_need_approval()
        .restrict(|_, function| function.name() != "s-secret");
    let rules = Rules::new().deny(["s-denied"]).expecting("s-denied");
    let service = Dispatcher::from(catalogue.clone()).rules(rules).into_http();
    source.replace(reads(["secret", "denied", "open"]).tool(function("pay", "", Effect::Writes)));

    for (name, status) in [("s-open", 200), ("s-pay", 403), ("s-secret", 404), ("s-denied", 422)] {
        let request = http::Request::post(format!("/{name}")).header("content-type", "application/json");
        assert_eq!(service.clone().oneshot(request.body("{}".to_owned()).unwrap()).await.unwrap().status(), status);
    }
    let list = service.oneshot(http::Request::new(String::new())).await.unwrap().into_body().collect().await.unwrap();
    let list: Value = serde_json::from_slice(&list.to_bytes()).unwrap();
    let list: Vec<Definition> = serde_json::from_value(list["data"].clone()).unwrap();
    assert_eq!(names(&list), ["s-denied", "s-open", "s-pay"]);
}

#[tokio::test]
async fn a_name_that_is_taken_or_too_long_leaves_out_only_its_function() {
    let source = Catalogue::default();
    let catalogue = Catalogue::new(reads(["s-a"])).nest("s", source.clone());
    source.replace(reads(["a", "b", &"c".repeat(64)]));
    assert_eq!(call(&catalogue, "s-a").await.unwrap().data(), "s-a");
    assert_eq!(call(&catalogue, "s-b").await.unwrap().data(), "b");
    assert!(matches!(catalogue.skipped()[..], [DefinitionError::IllegalName(_), DefinitionError::DuplicateName(_)]));

    catalogue.replace(Tools::new());
    assert_eq!(call(&catalogue, "s-a").await.unwrap().data(), "a");
}

#[tokio::test]
async fn a_read_that_becomes_a_write_is_neither_offered_as_a_read_nor_asked_by_a_rule() {
    let upstream = Upstream::new([Act::Answer]);
    let catalogue = Catalogue::new(reads(["a", "budget"]));
    let only_reads = Dispatcher::from(catalogue.clone()).filter(|function| function.effect() == Effect::ReadOnly);
    let asks = Dispatcher::from(catalogue.clone()).rules(Rules::new().ask("budget", |_| Ok(json!({}))));
    catalogue.replace(reads(["a"]).tool(playing("budget", Effect::Writes, &upstream)));

    assert_eq!(names(&only_reads.tools().manifest()), ["a"]);
    asks.oneshot(asking("a")).await.unwrap_err();
    assert_eq!(upstream.runs(), 0);
}
