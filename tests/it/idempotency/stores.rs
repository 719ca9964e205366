use std::{error::Error as _, sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::sleep;
use tower::BoxError;
use tower_toolcall::{
    Effect, Tool,
    layer::{
        IdempotencyLayer,
        idempotency::{Claim, IdempotencyStore, Lease, MemoryStore},
    },
};
use tower_toolcall_test::check_store;

use super::fixture::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_memory_store_passes_the_suite() {
    check_store(&Arc::new(MemoryStore::new())).await;
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "`release` succeeded")]
async fn the_suite_catches_a_store_that_ignores_owners() {
    struct Careless(MemoryStore);

    impl IdempotencyStore for Careless {
        async fn claim(&self, key: &str, fingerprint: &str, lease: Lease<'_>) -> Result<Claim, BoxError> {
            self.0.claim(key, fingerprint, lease).await
        }

        async fn take_over(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
            self.0.take_over(key, lease).await
        }

        async fn renew(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
            self.0.renew(key, lease).await
        }

        async fn finish(&self, key: &str, owner: &str, outcome: &str, keep: Duration) -> Result<bool, BoxError> {
            self.0.finish(key, owner, outcome, keep).await
        }

        async fn release(&self, key: &str, _: &str) -> Result<bool, BoxError> {
            self.0.release(key, "a").await
        }
    }
    check_store(&Careless(MemoryStore::new())).await;
}

#[tokio::test(start_paused = true)]
async fn a_full_store_refuses_new_keys_until_old_ones_expire() {
    for store in [MemoryStore::with_limits(1, usize::MAX), MemoryStore::with_limits(usize::MAX, 10)] {
        let (_, tool) = guarded([Act::Answer], &IdempotencyLayer::new().store(store));
        assert_eq!(again(&tool).await, "1");
        assert_eq!(shown(send(&tool, keyed("new", 0)).await), "OVERLOADED");
        assert_eq!(again(&tool).await, "1");
        sleep(secs(DAY)).await;
        assert_eq!(shown(send(&tool, keyed("new", 0)).await), "2");
    }
}

#[tokio::test(start_paused = true)]
async fn writes_that_run_at_once_do_not_pass_the_limit_on_bytes() {
    for (is_refused, short) in [(false, "RESULT_LOST"), (true, "NOT_FOUND")] {
        let tool = Tool::from_fn(definition(Effect::Writes), move |_, _| async move {
            sleep(secs(1)).await;
            let long = "x".repeat(10_000);
            if is_refused { Err(tower_toolcall::Error::not_found(long)) } else { Ok(long) }
        });
        let tool = tool.layer(IdempotencyLayer::new().store(MemoryStore::with_limits(100, 1000)));
        let all = || futures_util::future::join_all((0..20).map(|key| send(&tool, keyed(&key.to_string(), 0))));
        let is_whole = |result: &Result<tower_toolcall::Reply, tower_toolcall::Error>| match result {
            Ok(_) => true,
            Err(error) => error.message().starts_with("xxx"),
        };
        assert!(all().await.iter().all(is_whole));

        let start = tokio::time::Instant::now();
        let (whole, cut): (Vec<_>, Vec<_>) = all().await.into_iter().partition(is_whole);
        assert_eq!((whole.len(), start.elapsed()), (1, Duration::ZERO));
        assert_eq!(Vec::from_iter(cut.into_iter().map(shown)), [short; 19]);
    }
}

/// The store that another release left, with `outcome` for `keyed("k", 0)`.
async fn holding(outcome: &str) -> IdempotencyLayer {
    let (store, key) = (MemoryStore::new(), "8ae8399f161876f1ce2611eaa5518540");
    let lease = Lease { owner: "old", duration: secs(1), keep: secs(1) };
    store.claim(key, "5fa0fbe176598f407686bdc59f1b3745", lease).await.unwrap();
    store.finish(key, "old", outcome, secs(60)).await.unwrap();
    IdempotencyLayer::new().store(store)
}

#[tokio::test(start_paused = true)]
async fn outcomes_of_version_1_are_replayed() {
    let samples: Vec<_> = include_str!("outcomes-v1.jsonl").lines().collect();
    assert_eq!(samples.len(), 3);
    for sample in samples {
        let (upstream, tool) = guarded([Act::Answer], &holding(sample).await);
        let mut replayed = envelope(send(&tool, keyed("k", 0)).await);
        replayed["version"] = json!(1);
        assert_eq!((replayed, upstream.runs()), (serde_json::from_str(sample).unwrap(), 0));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outcome_that_cannot_be_read_gets_a_clear_error_and_no_run() {
    for (stored, cause) in [(r#"{"version":2,"success":true}"#, "has format version 2"), ("{", "EOF")] {
        let (upstream, tool) = guarded([Act::Answer], &holding(stored).await);
        let error = send(&tool, keyed("k", 0)).await.unwrap_err();
        assert!(error.source().unwrap().to_string().contains(cause), "{error:?}");
        assert_eq!((error.kind().code(), upstream.runs()), ("OUTCOME_UNKNOWN", 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_equals_the_first_result() {
    fastrand::seed(1);
    let floats: Vec<_> = (0..500).map(|_| fastrand::f64() * 1e3).collect();
    for result in [Value::Null, json!({"version": 9, "success": false, "id": u64::MAX}), json!(floats)] {
        let data = result.clone();
        let tool = Tool::from_fn(definition(Effect::Writes), move |_, _| std::future::ready(Ok(data.clone())));
        let tool = tool.layer(IdempotencyLayer::new());
        for _ in 0..2 {
            assert_eq!(send(&tool, keyed("k", 0)).await.unwrap().data(), &result);
        }
    }
}

#[tokio::test]
async fn a_caller_who_has_used_its_share_of_a_memory_store_leaves_room_for_another() {
    let (store, lease) =
        (MemoryStore::with_limits(4, 1 << 20), Lease { owner: "me", duration: secs(60), keep: secs(60) });
    let claim = async |caller: &str, key: &str| store.claim_as(Some(&caller.into()), key, "call", lease).await.is_ok();
    for (caller, key, has_room) in
        [("hog", "a", true), ("hog", "b", true), ("hog", "c", true), ("hog", "d", false), ("ada", "e", true)]
    {
        assert_eq!(claim(caller, key).await, has_room, "{key}");
    }
}
