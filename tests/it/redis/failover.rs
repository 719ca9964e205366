//! A primary with replicas, one of which may be promoted.

use std::time::Duration;

use futures_util::future::join_all;
use tower_toolcall::{
    Effect::Writes,
    ErrorKind,
    layer::{
        IdempotencyLayer,
        idempotency::{Claim, IdempotencyStore, Settlement},
    },
};
use tower_toolcall_redis::Risk;

use super::{
    server::{Server, eventually},
    writes::*,
};
use crate::support::*;

#[tokio::test]
#[ignore = "needs a server"]
async fn a_promoted_replica_knows_every_key_that_was_given() {
    let mut primary = Server::start();
    let replica = primary.replica().await;
    let (store, keys) = (primary.patient_store(), [(); 200].map(|()| new_key()));
    for given in join_all(keys.iter().map(|key| claim(&store, key))).await {
        assert_eq!(given.unwrap(), Claim::New);
    }
    assert!((1..100).contains(&primary.calls("wait")), "claims share their waits");
    primary.kill();
    replica.promote();

    let store = replica.patient_store();
    for key in &keys {
        assert_eq!(claim(&store, key).await.unwrap(), Claim::Running);
    }
    assert_eq!(claim(&store, "new").await.unwrap(), Claim::New, "it waits for no replica of its own");
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_replica_whose_link_has_broken_is_promoted_and_no_write_repeats() {
    let (mut primary, upstream) = (Server::start(), Upstream::new([Act::Answer]));
    let replica = primary.replica().await;
    let (store, limited) = (primary.store(), primary.store_for(&["+@all", "-@dangerous"]).timeout(secs(1)));
    until_it_gives_keys(&store).await;
    until_it_gives_keys(&limited).await;
    replica.break_link(&primary).await;

    // The last has never seen the replica.
    let stores = [("seen", store), ("seen without INFO", limited), ("unseen", primary.store())];
    for (key, store) in stores.clone() {
        assert_eq!(
            send(&write(&upstream, store), keyed(key)).await.unwrap_err().kind(),
            ErrorKind::Overloaded,
            "{key}"
        );
    }
    assert_eq!(upstream.runs(), 0);
    primary.kill();
    replica.promote();
    let write = write(&upstream, replica.patient_store());
    for (key, _) in stores.iter().chain(&stores) {
        send(&write, keyed(key)).await.unwrap();
    }
    assert_eq!(upstream.runs(), 3);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn nothing_that_lets_a_write_start_succeeds_until_every_replica_has_it() {
    let primary = Server::start();
    let replicas = [primary.replica().await, primary.replica().await];
    let (store, setup) = (primary.store(), primary.patient_store());
    until_it_gives_keys(&store).await;
    claim(&setup, "running").await.unwrap();
    setup.claim("abandoned", "same", lease("first", Duration::ZERO)).await.unwrap();

    replicas[1].signal("STOP");
    claim(&store, "new").await.unwrap_err();
    store.take_over("abandoned", lease("second", secs(60))).await.unwrap_err();
    store.renew("running", lease("first", secs(60))).await.unwrap_err();
    // To lose one of these in a failover repeats nothing.
    assert!(setup.renew("running", lease("first", Duration::ZERO)).await.unwrap());
    assert!(setup.finish("running", "first", "done", secs(60)).await.unwrap());
    assert_eq!(claim(&setup.accept_risk(Risk::Failover), "accepted").await.unwrap(), Claim::New);

    replicas[1].signal("CONT");
    until_it_gives_keys(&store).await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_write_that_was_refused_for_want_of_a_replica_runs_once_it_is_back() {
    let (primary, upstream) = (Server::start(), Upstream::new([Act::Answer]));
    let replica = primary.replica().await;
    let write = write(&upstream, primary.store());
    replica.signal("STOP");
    assert_eq!(send(&write, keyed("a")).await.unwrap_err().kind(), ErrorKind::Overloaded);
    replica.signal("CONT");
    eventually("it runs", async || send(&write, keyed("a")).await.is_ok()).await;
    assert_eq!(upstream.runs(), 1);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_take_over_that_is_not_confirmed_leaves_the_outcome_unknown() {
    let (primary, upstream) = (Server::start(), Upstream::new([fail(ErrorKind::Timeout), Act::Answer]));
    let replica = primary.replica().await;
    let plain = write(&upstream, primary.patient_store());
    assert_eq!(send(&plain, keyed("a")).await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);

    replica.signal("STOP");
    let layer = IdempotencyLayer::new().store(primary.store()).reconcile(|_| async { Ok(Settlement::DidNotHappen) });
    let reconciling = upstream.tool(Writes).layer(layer);
    assert_eq!(send(&reconciling, keyed("a")).await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    replica.signal("CONT");
    assert_eq!(send(&plain, keyed("a")).await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(upstream.runs(), 1);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_claim_that_waits_for_a_replica_holds_up_no_other_request() {
    let primary = Server::start();
    let replica = primary.replica().await;
    let store = primary.store().timeout(secs(60));
    claim(&store, "running").await.unwrap();
    replica.signal("STOP");

    let is_waiting = || primary.ask::<String>(&["INFO", "clients"]).contains("blocked_clients:1");
    let (waited, ()) = tokio::join!(claim(&store, "new"), async {
        eventually("the claim waits", async || is_waiting()).await;
        store.ping().await.unwrap();
        assert!(store.finish("running", "first", "done", secs(60)).await.unwrap());
        assert_eq!(claim(&store, "running").await.unwrap(), Claim::Finished("done".into()));
        assert!(is_waiting());
        replica.signal("CONT");
    });
    assert_eq!(waited.unwrap(), Claim::New);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_replica_that_stays_away_stops_counting_after_its_grace() {
    let primary = Server::start();
    let replicas = [primary.replica().await, primary.replica().await];
    let store = primary.store().replica_grace(secs(1));
    for replica in replicas {
        until_it_gives_keys(&store).await;
        replica.break_link(&primary).await;
        claim(&store, &new_key()).await.unwrap_err();
    }
    until_it_gives_keys(&store).await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_server_without_replicas_is_never_waited_for_even_after_a_backup() {
    let server = Server::start();
    server.back_up().await;
    let store = server.patient_store();
    claim(&store, "loads the script").await.unwrap();
    let before = server.round_trips();
    assert_eq!(claim(&store, "a").await.unwrap(), Claim::New);
    assert_eq!((server.round_trips() - before, server.calls("wait")), (1, 0));
}
