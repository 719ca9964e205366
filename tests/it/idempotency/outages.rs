use tokio::{
    join,
    time::{Instant, sleep, sleep_until},
};
use tower_toolcall::{
    Effect::*,
    Error,
    ErrorKind::*,
    layer::{
        FallbackLayer, RetryLayer,
        idempotency::{MemoryStore, Settlement},
    },
};

use super::fixture::*;
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn while_the_store_fails_keyed_writes_are_refused_and_afterwards_they_run() {
    for (link, waited) in [(Link::Down, 0), (Link::LosesAnswers, 0), (Link::Slow(secs(5)), 2)] {
        let (store, backup) = (Remote::to(&MemoryStore::new()), Upstream::new([Act::Answer]));
        let (upstream, tool) = guarded([Act::Answer], &store.layer());
        let tool = tool.layer(RetryLayer::new().when(|_| true)).layer(FallbackLayer::service(backup.tool(Writes)));
        store.set(link);
        let start = Instant::now();
        let error = send(&tool, keyed("k", 0)).await.unwrap_err();
        assert_eq!((error.kind(), error.is_retryable(), start.elapsed()), (Overloaded, true, secs(waited)));
        assert!(!envelope(Err(error)).to_string().contains("db.internal"));
        assert_eq!((upstream.runs(), backup.runs(), code(&tool).await), (0, 0, "OK"));

        store.set(Link::Up);
        assert_eq!(again(&tool).await, "2");
        sleep(secs(60)).await;
        assert_eq!(again(&tool).await, "2");
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_that_cannot_be_stored_is_still_returned() {
    for link in [Link::Down, Link::Slow(secs(3600))] {
        for (outage, afterwards) in [(5, "1"), (100, "1"), (2 * DAY, "OUTCOME_UNKNOWN")] {
            let store = Remote::to(&MemoryStore::new());
            let (upstream, tool) = guarded([after(secs(2), Act::Answer)], &store.layer());
            let start = Instant::now();
            let failing = async {
                sleep(secs(1)).await;
                store.set(link);
            };
            assert_eq!(join!(again(&tool), failing).0, "1");
            assert!(start.elapsed() <= secs(4));
            sleep(secs(outage)).await;
            store.set(Link::Up);
            assert_eq!((again(&tool).await.as_str(), upstream.runs()), (afterwards, 1));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_that_loses_the_store_while_it_waits_is_not_told_to_retry() {
    let store = Remote::to(&MemoryStore::new());
    let (_, tool) = guarded([after(secs(2), Act::Answer)], &store.layer());
    let failing = async {
        sleep(secs(1)).await;
        store.set(Link::Down);
    };
    let (first, second, ()) = join!(again(&tool), again(&tool), failing);
    assert_eq!([first, second], ["1", "OUTCOME_UNKNOWN"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_has_lost_its_lease_starts_no_attempt() {
    let store = MemoryStore::new();
    let (cut_off, wait) = (Remote::to(&store), Error::from(RateLimited).with_retry_after(secs(55)));
    let upstream = Upstream::new([Act::Fail(wait.nothing_written()), Act::Answer]);
    let first = upstream.tool(Writes).layer(RetryLayer::new()).layer(cut_off.layer());
    let second = Remote::to(&store).layer().reconcile(|_| async { Ok(Settlement::DidNotHappen) });
    let second = upstream.tool(Writes).layer(second);
    let taking_over = async {
        sleep(secs(1)).await;
        cut_off.set(Link::Down);
        sleep(secs(50)).await;
        again(&second).await
    };
    let (first, second) = join!(again(&first), taking_over);
    assert_eq!((first.as_str(), second.as_str(), upstream.answers()), ("OVERLOADED", "2", 1));
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_a_paused_store_applies_late_does_not_close_its_key() {
    for pause in [3, 40, 600] {
        for (is_the_same_process, wait) in [(true, 0), (true, DAY), (false, 5), (false, DAY)] {
            let (store, upstream) = (MemoryStore::new(), Upstream::new([Act::Answer]));
            let (paused, other) = (Remote::to(&store), Remote::to(&store));
            let first = upstream.tool(Writes).layer(paused.layer());
            let second = if is_the_same_process { first.clone() } else { upstream.tool(Writes).layer(other.layer()) };
            let resumes = Instant::now() + secs(pause);
            paused.set(Link::PausedUntil(resumes));
            assert_eq!((again(&first).await.as_str(), upstream.runs()), ("OVERLOADED", 0));

            sleep_until(resumes + secs(wait)).await;
            assert_eq!([again(&second).await, again(&first).await], ["1", "1"], "paused for {pause} s");
            assert_eq!(upstream.runs(), 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn failed_claims_do_not_crowd_out_the_outcome_of_a_write() {
    let store = Remote::to(&MemoryStore::new());
    let (upstream, tool) = guarded([after(secs(2), Act::Answer)], &store.layer());
    let retrying = async {
        sleep(secs(1)).await;
        store.set(Link::Down);
        for _ in 0..5000 {
            assert_eq!(shown(send(&tool, keyed("k", 0).with_caller("bob")).await), "OVERLOADED");
        }
    };
    assert_eq!(join!(again(&tool), retrying).0, "1");
    sleep(secs(60)).await;
    store.set(Link::Up);
    assert_eq!((again(&tool).await.as_str(), upstream.runs()), ("1", 1));
}
