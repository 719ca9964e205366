use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
};

use futures_util::{StreamExt, future::join_all, stream};
use tokio::time::sleep;

use super::{
    fleet::{Mood, Replica, Shop, code_in},
    server::{Server, eventually},
};
use crate::support::{ms, secs};

async fn start() -> (Server, Shop, [Replica; 3]) {
    let (server, shop) = (Server::start(), Shop::start().await);
    let replicas = [(); 3].map(|()| Replica::start(&server, &shop));
    (server, shop, replicas)
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_thousand_keys_sent_five_times_at_once_make_a_thousand_writes() {
    let (server, shop, replicas) = start().await;
    let mut random = fastrand::Rng::with_seed(1);
    let orders = (0..1000).map(|order| join_all([(); 5].map(|()| random.choice(&replicas).unwrap().write(order))));
    let mut answers = stream::iter(orders).buffer_unordered(20);
    while let Some(five) = answers.next().await {
        let five: Vec<_> = five.into_iter().map(Result::unwrap).collect();
        assert!(five.iter().all(|one| code_in(one) == "OK" && one["data"] == five[0]["data"]), "{five:?}");
    }
    assert_eq!(shop.seen().writes, (0..1000).map(|order| (order, 1)).collect());
    assert_eq!(server.keys().len(), 1000);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn the_write_of_a_replica_that_was_killed_is_unknown_and_not_repeated() {
    let (server, shop, [doomed, others @ ..]) = start().await;
    shop.set(Mood::Holding);
    let first = tokio::spawn(doomed.write(7));
    eventually("the write arrives", async || !shop.seen().writes.is_empty()).await;
    drop(doomed);
    first.await.unwrap().unwrap_err();
    shop.set(Mood::Answering);

    // While the dead replica's lease lasts, and after it.
    for _ in 0..2 {
        for answer in join_all(others.iter().map(|replica| replica.write(7))).await {
            assert_eq!(code_in(&answer.unwrap()), "OUTCOME_UNKNOWN");
        }
    }
    assert_eq!(code_in(&Replica::start(&server, &shop).write(7).await.unwrap()), "OUTCOME_UNKNOWN");
    assert_eq!(shop.seen().writes, [(7, 1)].into());
    assert_eq!(server.keys().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a server"]
async fn a_store_that_is_killed_under_load_causes_no_duplicate_and_no_hang() {
    let (mut server, shop, replicas) = start().await;
    let (replicas, next, stop) = (Arc::new(replicas), Arc::new(AtomicU32::new(0)), Arc::new(AtomicBool::new(false)));
    let clients = (0..10).map(|_| {
        let (replicas, next, stop) = (replicas.clone(), next.clone(), stop.clone());
        tokio::spawn(async move {
            let mut answers = Vec::new();
            while !stop.load(SeqCst) {
                let order = next.fetch_add(1, SeqCst);
                let three = join_all(replicas.iter().map(|replica| replica.write(order))).await;
                answers.push((order, three.into_iter().map(Result::unwrap).collect::<Vec<_>>()));
                assert_eq!(code_in(&replicas[order as usize % 3].read().await), "OK");
            }
            answers
        })
    });
    let clients: Vec<_> = clients.collect();
    for round in 0..4 {
        let goal = shop.seen().writes.len() + 50;
        eventually("writes go on", async || shop.seen().writes.len() >= goal).await;
        if round < 3 {
            server.kill();
            sleep(ms(300)).await;
            server.restart();
        }
    }
    stop.store(true, SeqCst);
    let answers: Vec<_> = join_all(clients).await.into_iter().flat_map(Result::unwrap).collect();

    let written = shop.seen().writes;
    let refused = answers.iter().filter(|(order, _)| !written.contains_key(order)).count();
    assert!(refused > 0, "no write met the outage");
    let mut again = stream::iter(&answers)
        .map(async |(order, earlier)| (order, earlier, replicas[0].write(*order).await))
        .buffer_unordered(20);
    while let Some((order, earlier, last)) = again.next().await {
        let last = last.unwrap();
        assert!(["OK", "OUTCOME_UNKNOWN"].contains(&code_in(&last)), "{last}");
        let results: Vec<_> = earlier.iter().chain([&last]).filter_map(|envelope| envelope.get("data")).collect();
        assert!(results.iter().all(|data| *data == results[0]), "order {order}: {results:?}");
    }
    assert_eq!(shop.seen().writes.into_iter().find(|(_, count)| *count > 1), None);
    assert!(server.keys().len() >= answers.len());
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_circuit_opens_on_all_replicas_within_a_second_and_one_probe_is_sent() {
    let (server, shop, replicas) = start().await;
    shop.set(Mood::Failing);
    for _ in 0..3 {
        assert_eq!(code_in(&replicas[0].read().await), "TRANSIENT");
    }
    sleep(secs(1)).await;
    for replica in &replicas {
        assert_eq!(code_in(&replica.read().await), "CIRCUIT_OPEN");
    }

    shop.set(Mood::Holding);
    all_become(&replicas, "half_open").await;
    let mut reads = stream::iter(replicas.iter().cycle().take(15)).map(Replica::read).buffer_unordered(15);
    for _ in 0..14 {
        assert_eq!(code_in(&reads.next().await.unwrap()), "CIRCUIT_OPEN");
    }
    shop.set(Mood::Answering);
    assert_eq!(code_in(&reads.next().await.unwrap()), "OK");
    all_become(&replicas, "closed").await;
    assert_eq!(shop.seen().reads, 3 + 1);
    assert!(server.keys().contains(&"tower-toolcall:v1:test:circuit:reads".to_owned()));
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_replica_that_is_killed_during_its_probe_does_not_wedge_the_others() {
    let (_server, shop, [doomed, others @ ..]) = start().await;
    shop.set(Mood::Failing);
    join_all([(); 3].map(|()| doomed.read())).await;
    shop.set(Mood::Holding);
    all_become(&others, "half_open").await;
    eventually("the pause ends", async || doomed.circuit().await == "half_open").await;
    tokio::select! {
        answer = doomed.read() => panic!("the probe ended with {answer}"),
        () = eventually("the probe arrives", async || shop.seen().reads == 4) => {}
    }
    drop(doomed);
    shop.set(Mood::Answering);
    assert_eq!(code_in(&others[0].read().await), "CIRCUIT_OPEN");
    eventually("another probes", async || code_in(&others[0].read().await) == "OK").await;
    all_become(&others, "closed").await;
    assert_eq!(shop.seen().reads, 5);
}

async fn all_become(replicas: &[Replica], state: &str) {
    for replica in replicas {
        eventually(&format!("the circuit is {state}"), async || replica.circuit().await == state).await;
    }
}
