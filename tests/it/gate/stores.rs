//! Stores that fail, and processes that die.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use serde_json::json;
use tokio::time::{Instant, sleep};
use tower::BoxError;
use tower_toolcall::{
    Caller, Effect, ErrorKind,
    layer::{
        GateLayer,
        gate::{GateStore, List, MemoryStore, Operator, Row},
    },
};
use tower_toolcall_test::check_gate_store;

use super::{Shop, order};
use crate::support::{Act, after, call, secs};

/// One process's way to a store, which is cut after some number of requests.
struct Link {
    store: MemoryStore,
    requests: AtomicUsize,
    limit: AtomicUsize,
}

impl Link {
    fn to(store: &MemoryStore, limit: usize) -> Arc<Self> {
        Arc::new(Self { store: store.clone(), requests: 0.into(), limit: limit.into() })
    }

    fn pass(&self) -> Result<&MemoryStore, BoxError> {
        if self.requests.fetch_add(1, SeqCst) < self.limit.load(SeqCst) { Ok(&self.store) } else { Err("cut".into()) }
    }
}

impl GateStore for Link {
    async fn get(&self, key: &str) -> Result<Option<Row>, BoxError> {
        self.pass()?.get(key).await
    }

    async fn insert(&self, key: &str, row: &Row, caller: Option<&Caller>) -> Result<bool, BoxError> {
        self.pass()?.insert(key, row, caller).await
    }

    async fn replace(&self, key: &str, version: &str, row: &Row) -> Result<bool, BoxError> {
        self.pass()?.replace(key, version, row).await
    }

    async fn remove(&self, key: &str, version: &str) -> Result<bool, BoxError> {
        self.pass()?.remove(key, version).await
    }

    async fn due(&self, list: List, limit: usize) -> Result<Vec<Row>, BoxError> {
        self.pass()?.due(list, limit).await
    }
}

fn shop(store: impl GateStore, act: Act) -> Shop {
    Shop::behind(GateLayer::new().store(store), Effect::Writes, [act])
}

#[tokio::test(start_paused = true)]
async fn the_memory_store_passes_the_suite() {
    check_gate_store(&MemoryStore::new()).await;
}

#[tokio::test(start_paused = true)]
async fn a_write_costs_two_requests_before_its_answer_and_one_after() {
    let link = Link::to(&MemoryStore::new(), usize::MAX);
    let shop = shop(link.clone(), Act::Answer);
    shop.order().await;
    assert_eq!(link.requests.load(SeqCst), 2);
    shop.tool.writes_finished().await;
    assert_eq!(link.requests.load(SeqCst), 3);
}

#[tokio::test(start_paused = true)]
async fn nothing_that_needs_a_record_runs_while_the_store_is_down() {
    let link = Link::to(&MemoryStore::new(), 0);
    let write = shop(link.clone(), Act::Answer);
    let gate = GateLayer::new().store(link.clone()).approval_when(|arguments, _| arguments.get("n").unwrap() == 7);
    let read = Shop::behind(gate, Effect::ReadOnly, [Act::Answer]);
    assert_eq!([write.order().await, read.order().await, read.send(call(8)).await], ["OVERLOADED", "OVERLOADED", "1"]);
    assert_eq!(write.operator.unknown(10).await.unwrap_err().kind(), ErrorKind::Transient);

    link.limit.store(usize::MAX, SeqCst);
    assert_eq!(write.order().await, "1");
}

#[tokio::test(start_paused = true)]
async fn the_write_of_a_process_that_died_is_unknown_and_is_listed_once_it_cannot_be_running() {
    let (store, start) = (MemoryStore::new(), Instant::now());
    let (dead, alive) = (shop(Link::to(&store, 1), Act::Answer), shop(store, Act::Answer));
    dead.order().await;
    assert_eq!((&*alive.order().await, start.elapsed().as_secs()), ("OUTCOME_UNKNOWN", 15));
    assert!(alive.operator.unknown(10).await.unwrap().is_empty());
    sleep(secs(30)).await;
    alive.operator.release(&alive.only_unknown().await).await.unwrap();
    assert_eq!((alive.upstream.runs(), &*alive.order().await), (0, "1"));
}

#[tokio::test(start_paused = true)]
async fn the_result_of_a_process_that_died_while_it_answered_goes_to_the_repeat() {
    let store = MemoryStore::new();
    let (dead, alive) = (shop(Link::to(&store, 2), Act::Answer), shop(store, Act::Answer));
    dead.order().await;
    assert_eq!((&*alive.order().await, alive.upstream.runs()), ("earlier 1", 0));
}

#[tokio::test(start_paused = true)]
async fn an_outcome_reaches_a_store_that_was_away_and_is_no_longer_unknown() {
    let store = MemoryStore::new();
    let link = Link::to(&store, 1);
    let (shop, operator) = (shop(link.clone(), after(secs(1), Act::Answer)), Operator::new(store));
    assert_eq!(shop.order().await, "1");
    sleep(secs(60)).await;
    assert_eq!(operator.unknown(10).await.unwrap().len(), 1);
    link.limit.store(usize::MAX, SeqCst);
    sleep(secs(5)).await;
    assert!(operator.unknown(10).await.unwrap().is_empty());
    assert_eq!(shop.order().await, "earlier 1");
}

#[tokio::test(start_paused = true)]
async fn one_caller_cannot_fill_a_memory_store_with_calls_that_wait() {
    let gate = GateLayer::new().store(MemoryStore::with_limits(128, 1 << 20)).approval_when(|_, _| true);
    let shop = Shop::behind(gate, Effect::ReadOnly, [Act::Answer]);
    for n in 0..128 {
        shop.send(call(n).with_caller("hog")).await;
    }
    assert_eq!([shop.send(call(-1).with_caller("hog")).await, shop.order().await], ["OVERLOADED", "APPROVAL_REQUIRED"]);
}

#[tokio::test(start_paused = true)]
async fn records_of_format_version_1_open() {
    let store = MemoryStore::new();
    for line in include_str!("records-v1.jsonl").lines() {
        let (key, list, text): (String, Option<String>, serde_json::Value) = serde_json::from_str(line).unwrap();
        let list = list.map(|list| if list == "waiting" { List::Waiting } else { List::Unknown });
        let row = Row { version: "v".into(), text: text.to_string(), list, due_in: secs(0), expires_in: secs(60) };
        assert!(store.insert(&key, &row, None).await.unwrap());
    }
    let shop = Shop::behind(GateLayer::new().store(store).approval_when(|_, _| true), Effect::Writes, [Act::Answer]);
    assert_eq!(shop.operator.unknown(10).await.unwrap()[0].arguments, json!({"n": 7}));
    assert_eq!(shop.operator.waiting(10).await.unwrap()[0].arguments, json!({"n": 9}));
    let of = |n| shop.send(call(n).with_caller("support"));
    let outcomes = [shop.send(order()).await, of(8).await, of(9).await, of(10).await, of(11).await];
    assert_eq!(outcomes, ["OUTCOME_UNKNOWN", "earlier 99", "APPROVAL_REQUIRED", "1", "DENIED"]);
}
