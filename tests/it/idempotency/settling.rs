use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use futures_util::future::join_all;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tower_toolcall::{
    Effect::*,
    ErrorKind::*,
    layer::{
        IdempotencyLayer, TimeoutLayer,
        idempotency::{MemoryStore, Settlement},
    },
};

use super::fixture::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_process_that_dies_mid_write_leaves_the_outcome_unknown_until_it_is_settled() {
    let store = MemoryStore::new();
    let (dying, layer) = (Remote::to(&store), Remote::to(&store).layer());
    let (upstream, first) = guarded([Act::Hang, Act::Answer], &dying.layer());
    timeout(secs(1), again(&first)).await.unwrap_err();
    dying.set(Link::Down);

    let second = upstream.tool(Writes).layer(layer.clone());
    let key = layer.key_of("probe", &keyed("k", 0)).unwrap();
    assert_eq!(again(&second).await, "OUTCOME_UNKNOWN");
    sleep(secs(30)).await;
    assert!(!layer.settle(&key, Settlement::DidNotHappen).await.unwrap(), "it may still be running");
    sleep(secs(29 * DAY)).await;
    assert_eq!((again(&second).await.as_str(), upstream.runs()), ("OUTCOME_UNKNOWN", 1));

    assert!(layer.settle(&key, Settlement::Happened(json!(77))).await.unwrap());
    assert!(!layer.settle(&key, Settlement::DidNotHappen).await.unwrap(), "it has an outcome");
    assert_eq!((again(&second).await.as_str(), upstream.runs()), ("77", 1));
}

#[tokio::test(start_paused = true)]
async fn an_operator_can_let_a_write_run_again() {
    let layer = IdempotencyLayer::new();
    let (_, tool) = guarded([fail(Timeout), Act::Answer], &layer);
    let key = layer.key_of("probe", &keyed("k", 0)).unwrap();
    again(&tool).await;
    for (settlement, expected) in [(Settlement::Unknown, "OUTCOME_UNKNOWN"), (Settlement::DidNotHappen, "2")] {
        assert!(layer.settle(&key, settlement).await.unwrap());
        assert_eq!(again(&tool).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_hook_decides_once_for_all_who_ask() {
    for (settlement, expected, runs) in [(Settlement::Happened(json!(77)), "77", 1), (Settlement::DidNotHappen, "2", 2)]
    {
        let (asked, key) = (Arc::new(AtomicUsize::new(0)), IdempotencyLayer::new().key_of("probe", &keyed("k", 0)));
        let count = asked.clone();
        let layer = IdempotencyLayer::new().reconcile(move |call| {
            count.fetch_add(1, SeqCst);
            assert_eq!((call.idempotency_key(), call.input().get("n")), (key.as_deref(), Some(&json!(0))));
            let settlement = settlement.clone();
            async {
                sleep(secs(1)).await;
                Ok(settlement)
            }
        });
        let (upstream, tool) = guarded([fail(Timeout), Act::Answer], &layer);
        assert_eq!(again(&tool).await, "OUTCOME_UNKNOWN");
        assert_eq!(shown(send(&tool, keyed("k", 9)).await), "KEY_CONFLICT");
        assert_eq!(join_all((0..5).map(|_| again(&tool))).await, [expected; 5]);
        assert_eq!((asked.load(SeqCst), upstream.runs()), (1, runs));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_does_not_decide_changes_nothing() {
    let hook = Upstream::new([Act::Hang, Act::Answer, fail(Transient), Act::Panic, Act::Hang]);
    let asked = hook.clone();
    let layer = IdempotencyLayer::new().reconcile(move |_| {
        let played = hook.clone().play();
        async { played.await.map(|_| Settlement::Unknown) }
    });
    let (upstream, tool) = guarded([fail(Timeout), Act::Answer], &layer);
    again(&tool).await;
    timeout(secs(1), again(&tool)).await.unwrap_err();
    for _ in 0..4 {
        assert_eq!(again(&tool).await, "OUTCOME_UNKNOWN");
    }
    assert_eq!((asked.runs(), upstream.runs()), (5, 1));
}

#[tokio::test(start_paused = true)]
async fn the_hook_is_not_asked_while_a_write_that_a_timeout_left_behind_is_running() {
    let upstream = Upstream::new([after(secs(25), Act::Answer)]);
    let record = upstream.clone();
    let layer = IdempotencyLayer::new().reconcile(move |_| {
        let happened = record.answers() > 0;
        async move { Ok(if happened { Settlement::Happened(json!(77)) } else { Settlement::DidNotHappen }) }
    });
    let tool = upstream.tool(Writes).layer(TimeoutLayer::new(secs(1))).layer(layer);
    assert_eq!([again(&tool).await, again(&tool).await], ["OUTCOME_UNKNOWN"; 2]);
    tool.writes_finished().await;
    assert_eq!((again(&tool).await.as_str(), upstream.runs()), ("77", 1));
}
