//! Replicas, impatient callers and a store that comes and goes, all at random.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use serde_json::json;
use tokio::{
    runtime::Handle,
    time::{sleep, timeout},
};
use tower_toolcall::{
    Effect, Error, ErrorKind, Tool,
    layer::{
        DeadlineLayer, FallbackLayer, RetryLayer, TimeoutLayer,
        idempotency::{MemoryStore, Settlement},
    },
};

use super::fixture::*;
use crate::support::*;

/// The orders that the upstream has committed.
type Orders = Arc<Mutex<Vec<i64>>>;

fn place(orders: &Orders) -> Tool {
    let orders = orders.clone();
    let tool = Tool::from_fn(definition(Effect::Writes), move |arguments, _| {
        let (orders, order) = (orders.clone(), arguments["n"].as_i64().unwrap());
        async move {
            sleep(ms(fastrand::u64(..2500))).await;
            match fastrand::u8(..4) {
                0 => return Err(Error::from(ErrorKind::Transient).nothing_written()),
                1 => return Err(ErrorKind::NetworkError.into()),
                _ => orders.lock().unwrap().push(order),
            }
            if fastrand::bool() { Ok(order) } else { Err(ErrorKind::NetworkError.into()) }
        }
    });
    tool.timeout(secs(2))
}

fn wrap(tool: Tool, orders: &Orders) -> Tool {
    (0..fastrand::u8(..3)).fold(tool, |tool, _| match fastrand::u8(..5) {
        0 => tool.layer(RetryLayer::new().when(|_| true)),
        1 => tool.layer(tower::retry::RetryLayer::new(RetryAnything(2))),
        2 => tool.layer(FallbackLayer::service(place(orders)).when(|_| true)),
        3 => tool.layer(DeadlineLayer::new(ms(fastrand::u64(..4000)))),
        _ => tool.layer(TimeoutLayer::new(ms(fastrand::u64(..4000)))),
    })
}

fn replica(store: &Remote, orders: &Orders) -> Tool {
    let committed = orders.clone();
    let layer = store.layer().lease(secs(1)).reconcile(move |call| {
        let order = call.input().get("n").unwrap().as_i64().unwrap();
        let happened = committed.lock().unwrap().contains(&order);
        async move { Ok(if happened { Settlement::Happened(json!(order)) } else { Settlement::DidNotHappen }) }
    });
    wrap(wrap(place(orders), orders).layer(layer), orders)
}

#[tokio::test(start_paused = true)]
async fn no_order_is_placed_twice() {
    let mut placed = 0;
    for seed in 0..300 {
        fastrand::seed(seed);
        let (store, orders) = (MemoryStore::new(), Orders::default());
        let links = [(); 3].map(|()| Remote::to(&store));
        let replicas = links.each_ref().map(|link| replica(link, &orders));
        let requests = join_all((0..30).map(|_| async {
            sleep(ms(fastrand::u64(..20_000))).await;
            let (order, replica) = (fastrand::i64(0..4), fastrand::usize(..3));
            let slow = Link::Slow(ms(fastrand::u64(..4000)));
            links[fastrand::usize(..3)]
                .set([Link::Up, Link::Up, Link::Down, Link::LosesAnswers, slow][fastrand::usize(..5)]);
            let sent = send(&replicas[replica], keyed(&order.to_string(), order));
            if let Ok(Ok(reply)) = timeout(ms(fastrand::u64(..8000)), sent).await {
                assert!(reply.data() == order && orders.lock().unwrap().contains(&order), "seed {seed}");
            }
        }));
        requests.await;
        links.iter().for_each(|link| link.set(Link::Up));
        sleep(secs(300)).await;
        assert_eq!(Handle::current().metrics().num_alive_tasks(), 0, "seed {seed}");
        let mut orders = orders.lock().unwrap();
        orders.sort_unstable();
        assert!(orders.windows(2).all(|pair| pair[0] != pair[1]), "seed {seed}: {orders:?}");
        placed += orders.len();
    }
    assert!(placed > 300, "too few orders were placed to show anything: {placed}");
}
