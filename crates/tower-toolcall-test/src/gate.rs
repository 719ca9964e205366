//! The suite that every store of a gate has to pass.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use tower_toolcall::layer::gate::{GateStore, List, Row};

use crate::random_id;

const SHORT: Duration = Duration::from_secs(1);
const PAST_SHORT: Duration = Duration::from_millis(1200);
const LONG: Duration = Duration::from_secs(60);
const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);
const RIVALS: usize = 16;

/// Tests that a gate's store keeps the contract of [`GateStore`].
///
/// ```
/// use tower_toolcall::layer::gate::MemoryStore;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// tower_toolcall_test::check_gate_store(&MemoryStore::new()).await;
/// # }
/// ```
///
/// Give it a store that no gate uses. It waits 1.2 seconds for rows to come due and expire. Pause tokio's clock only if
/// the store goes by it.
///
/// # Panics
///
/// At the first thing that the store gets wrong.
pub async fn check_gate_store(store: &impl GateStore) {
    versions(store).await;
    rivals(store).await;
    times(store).await;
}

fn row(text: &str, list: Option<List>, due_in: Duration, expires_in: Duration) -> Row {
    Row { version: random_id(), text: text.into(), list, due_in, expires_in }
}

fn plain(text: &str) -> Row {
    row(text, None, Duration::ZERO, LONG)
}

async fn insert(store: &impl GateStore, key: &str, row: &Row) -> bool {
    store.insert(key, row, None).await.expect("`insert` failed")
}

async fn replace(store: &impl GateStore, key: &str, old: &Row, new: &Row) -> bool {
    store.replace(key, &old.version, new).await.expect("`replace` failed")
}

async fn remove(store: &impl GateStore, key: &str, old: &Row) -> bool {
    store.remove(key, &old.version).await.expect("`remove` failed")
}

async fn get(store: &impl GateStore, key: &str) -> Option<Row> {
    store.get(key).await.expect("`get` failed")
}

async fn due(store: &impl GateStore, list: List, limit: usize) -> Vec<String> {
    store.due(list, limit).await.expect("`due` failed").into_iter().map(|row| row.text).collect()
}

async fn versions(store: &impl GateStore) {
    let (key, first) = (random_id(), plain("first"));
    let second = row(&"Grüß\0'\"".repeat(100_000), Some(List::Unknown), TEN_YEARS, TEN_YEARS);
    assert!(!replace(store, &key, &first, &second).await, "a row that is not there was replaced");
    assert!(insert(store, &key, &first).await, "a new key was refused");
    assert!(!insert(store, &key, &second).await, "`insert` overwrote a row");
    assert!(!replace(store, &key, &second, &second).await, "a row of another version was replaced");
    assert!(replace(store, &key, &first, &second).await, "a row of the right version was not replaced");
    assert!(!remove(store, &key, &first).await, "a row of another version was removed");

    let found = get(store, &key).await.expect("a row was lost");
    assert!(found.due_in > TEN_YEARS - LONG && found.expires_in > TEN_YEARS - LONG, "a long time was cut short");
    assert!(Row { due_in: TEN_YEARS, expires_in: TEN_YEARS, ..found } == second, "a row came back changed");
    assert!(remove(store, &key, &second).await, "a row of the right version was not removed");
    assert_eq!(get(store, &key).await, None, "a row that was removed is there");
}

async fn rivals(store: &impl GateStore) {
    let winners = |results: Vec<bool>| results.into_iter().filter(|has_won| *has_won).count();
    let (key, rows) = (random_id(), [(); RIVALS].map(|()| plain("rival")));
    assert_eq!(winners(join_all(rows.iter().map(|row| insert(store, &key, row))).await), 1, "inserts that won");
    let (old, rows) = (get(store, &key).await.expect("a row was lost"), [(); RIVALS].map(|()| plain("rival")));
    assert_eq!(
        winners(join_all(rows.iter().map(|new| replace(store, &key, &old, new))).await),
        1,
        "replacements that won"
    );
    let old = get(store, &key).await.expect("a row was lost");
    assert_eq!(winners(join_all(rows.iter().map(|_| remove(store, &key, &old))).await), 1, "removals that won");
}

async fn times(store: &impl GateStore) {
    let rows = [
        row("later", Some(List::Unknown), SHORT, LONG),
        row("now", Some(List::Unknown), Duration::ZERO, LONG),
        row("brief", Some(List::Waiting), Duration::ZERO, SHORT),
        plain("unlisted"),
    ];
    let keys = [(); 4].map(|()| random_id());
    for (key, row) in keys.iter().zip(&rows) {
        assert!(insert(store, key, row).await, "a new key was refused");
    }
    let left = get(store, &keys[0]).await.expect("a row was lost").due_in;
    assert!(!left.is_zero() && left <= SHORT, "a row that is due in {SHORT:?} has {left:?} left");
    assert_eq!(due(store, List::Unknown, 10).await, ["now"], "the rows that are due");
    assert_eq!(due(store, List::Waiting, 10).await, ["brief"], "the rows that are due");

    sleep(PAST_SHORT).await;
    let later = get(store, &keys[0]).await.expect("a row was lost");
    assert!(later.due_in.is_zero() && later.expires_in < LONG, "the times of a row do not count down");
    assert_eq!(due(store, List::Unknown, usize::MAX).await, ["now", "later"], "the rows that are due");
    assert_eq!(due(store, List::Unknown, 1).await, ["now"], "the first row that is due");

    let (key, expired) = (&keys[2], &rows[2]);
    assert!(
        get(store, key).await.is_none() && due(store, List::Waiting, 10).await.is_empty(),
        "an expired row is there"
    );
    assert!(!replace(store, key, expired, &plain("new")).await, "an expired row was replaced");
    assert!(!remove(store, key, expired).await, "an expired row was removed");
    assert!(insert(store, key, &plain("new")).await, "an expired row stopped a new one");
    for (key, row) in keys.iter().zip(&rows) {
        remove(store, key, row).await;
    }
}
