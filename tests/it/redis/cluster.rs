//! A cluster of three primaries.

use futures_util::{FutureExt, future::join_all};
use redis::{cluster::ClusterClient, cluster_routing::Slot};
use tokio::time::{Instant, sleep};
use tower_toolcall::layer::idempotency::Claim;
use tower_toolcall_redis::RedisStore;

use super::{
    access::documented_rights,
    server::{Server, eventually, free_port},
    writes::*,
};
use crate::support::*;

const SLOTS: [(u16, u16); 3] = [(0, 5460), (5461, 10922), (10923, 16383)];

struct Cluster {
    nodes: Vec<Server>,
    urls: Vec<String>,
}

impl Cluster {
    /// With `replicas` more nodes, which follow the first.
    async fn start(replicas: usize) -> Self {
        let mut nodes: Vec<Server> = Vec::new();
        for number in 0..3 + replicas {
            let bus = free_port().to_string();
            // No node is failed over unless the test says so.
            let options = ["--cluster-enabled", "yes", "--cluster-port", &bus, "--cluster-node-timeout", "60000"];
            let node = Server::start_with(
                &[&options[..], &["--cluster-announce-ip", "127.0.0.1", "--appendfsync", "no"]].concat(),
            );
            node.ask::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(number + 1).to_string()]);
            if let Some((first, last)) = SLOTS.get(number) {
                node.ask::<()>(&["CLUSTER", "ADDSLOTSRANGE", &first.to_string(), &last.to_string()]);
            }
            nodes.iter().for_each(|other| other.ask(&["CLUSTER", "MEET", "127.0.0.1", &node.port().to_string(), &bus]));
            nodes.push(node);
        }
        let is_ready = |node: &Server| node.ask::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok");
        eventually("the cluster forms", async || nodes.iter().all(is_ready)).await;
        for replica in &nodes[3..] {
            replica.ask::<()>(&["CLUSTER", "REPLICATE", &nodes[0].ask::<String>(&["CLUSTER", "MYID"])]);
        }
        nodes[0].until_replicas_confirm(replicas).await;
        let rights = [documented_rights(), vec!["+ping", "+readonly", "+asking"]].concat();
        Self { urls: nodes.iter().map(|node| node.url_for(&rights)).collect(), nodes }
    }

    /// A store whose user has only the rights that the manual gives.
    fn store(&self) -> RedisStore {
        let cluster = ClusterClient::new(self.urls.clone()).unwrap();
        RedisStore::with_connector("test", move || {
            let cluster = cluster.clone();
            async move { cluster.get_async_connection().await }
        })
    }
}

/// A new key whose record is in the slots of this node.
fn key_on(node: usize) -> String {
    let (first, last) = SLOTS[node];
    let is_there = |key: &String| {
        let slot = Slot::for_key(format!("tower-toolcall:v1:test:write:{key}"));
        (first..=last).any(|number| Slot::new(number) == Some(slot))
    };
    std::iter::repeat_with(new_key).find(is_there).unwrap()
}

async fn until_keys_work_on(store: &RedisStore, nodes: &[usize]) {
    let all_work = async || {
        let claims = nodes.iter().map(async |node| claim(store, &key_on(*node)).await);
        join_all(claims).await.iter().all(Result::is_ok)
    };
    eventually("keys work", all_work).await;
}

/// For longer than a heartbeat and a timeout, keys on the node that hangs fail, and all others work.
async fn assert_only_keys_fail_on(store: &RedisStore, hung: usize) {
    let end = Instant::now() + secs(4);
    let (failed, ()) = tokio::join!(async { claim(store, &key_on(hung)).await }, async {
        while Instant::now() < end {
            for node in (0..3).filter(|node| *node != hung) {
                assert_eq!(claim(store, &key_on(node)).await.unwrap(), Claim::New);
            }
            sleep(ms(50)).await;
        }
    });
    failed.unwrap_err();
    assert!(matches!(claim(store, &key_on(hung)).now_or_never(), Some(Err(_))), "later requests do not wait for it");
    store.ping().await.unwrap();
}

#[tokio::test]
#[ignore = "needs a server"]
async fn keys_on_the_other_nodes_work_whichever_node_hangs() {
    let cluster = Cluster::start(0).await;
    let store = cluster.store().timeout(secs(2));
    eventually("it connects", async || store.ping().await.is_ok()).await;
    // In the first round no node has the script yet.
    for (hung, node) in cluster.nodes.iter().enumerate() {
        node.signal("STOP");
        assert_only_keys_fail_on(&store, hung).await;
        node.signal("CONT");
        until_keys_work_on(&store, &[0, 1, 2]).await;
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_store_that_starts_while_a_node_hangs_reaches_the_others() {
    let cluster = Cluster::start(0).await;
    cluster.nodes[0].signal("STOP");
    let store = cluster.store();
    // Until it knows which node hangs, the client's search for that node can delay any request.
    eventually("the node is known to be down", async || {
        let is_refused = claim(&store, &key_on(0)).now_or_never().is_some();
        is_refused && claim(&store, &key_on(1)).await.is_ok() && claim(&store, &key_on(2)).await.is_ok()
    })
    .await;
    assert_only_keys_fail_on(&store, 0).await;
    cluster.nodes[0].signal("CONT");
    until_keys_work_on(&store, &[0, 1, 2]).await;
}

#[tokio::test]
#[ignore = "needs a server"]
async fn each_primary_is_judged_by_its_own_settings() {
    let cluster = Cluster::start(0).await;
    let store = cluster.store().timeout(secs(10));
    tower_toolcall_test::check_store(&store).await;
    for (number, node) in cluster.nodes.iter().enumerate() {
        node.ask::<()>(&["CONFIG", "SET", "maxmemory-policy", "volatile-lru"]);
        assert!(misconfiguration(claim(&store, &key_on(number)).await.unwrap_err()).contains("volatile-lru"));
        assert_eq!(claim(&store, &key_on((number + 1) % 3)).await.unwrap(), Claim::New);
        node.ask::<()>(&["CONFIG", "SET", "maxmemory-policy", "noeviction"]);
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_claim_waits_for_the_replica_of_its_own_primary_which_then_takes_over() {
    let cluster = Cluster::start(1).await;
    let (store, replica) = (cluster.store().timeout(secs(2)), &cluster.nodes[3]);
    until_keys_work_on(&store, &[0, 1, 2]).await;

    replica.signal("STOP");
    claim(&store, &key_on(0)).await.unwrap_err();
    assert_eq!(claim(&store, &key_on(1)).await.unwrap(), Claim::New);
    replica.signal("CONT");
    until_keys_work_on(&store, &[0]).await;

    let key = key_on(0);
    assert_eq!(claim(&store, &key).await.unwrap(), Claim::New);
    cluster.nodes[0].signal("STOP");
    replica.ask::<()>(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
    until_keys_work_on(&store, &[0, 1, 2]).await;
    assert_eq!(claim(&store, &key).await.unwrap(), Claim::Running);
}
