//! Two gateways on one Postgres are killed at random, while a client times out and sends again. `.ci/postgres` runs it.

#[allow(dead_code, reason = "the store's own tests use the rest")]
#[path = "../../../../tests/it/sql/server.rs"]
mod postgres;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{Json, Router, routing::post};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{net::TcpListener, time::sleep};

use crate::fixture::{self, code, refund};

const ORDERS: u64 = 1000;
const CLIENTS: usize = 40;

/// One order in five takes this long upstream, and its client gives up after a third of that.
const SLOW: Duration = Duration::from_millis(1500);

/// The lease and the timeout, after which the write of a dead gateway is listed.
const POLICY: &str = "[[policy]]\nmatch = \"shop-createRefund\"\ntimeout = \"4s\"\nidempotency = { lease = \"2s\" }\n";
const UNTIL_LISTED: Duration = Duration::from_secs(7);

/// What the Postgres server keeps its files in.
struct Folder(PathBuf, #[expect(dead_code, reason = "it deletes the folder when it is dropped")] TempDir);

impl Folder {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self(folder.path().to_owned(), folder)
    }
}

fn is_slow(order: u64) -> bool {
    order.is_multiple_of(5)
}

/// How often each order was written. The shop ignores idempotency keys, and writes as soon as a request arrives.
type Writes = Arc<Mutex<BTreeMap<u64, u32>>>;

async fn shop() -> (String, Writes) {
    let (listener, writes) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Writes::default());
    let (url, book) = (format!("http://{}", listener.local_addr().unwrap()), writes.clone());
    let write = async move |Json(body): Json<Value>| {
        let order = body["cents"].as_u64().unwrap();
        *book.lock().unwrap().entry(order).or_default() += 1;
        sleep(if is_slow(order) { SLOW } else { Duration::from_millis(order % 40) }).await;
        Json(json!({"order": order}))
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/refunds", post(write))).into_future());
    (url, writes)
}

struct Client {
    http: reqwest::Client,
    gateways: RefCell<[String; 2]>,
}

impl Client {
    /// Sends an order to either gateway until it has a result, or is told that the outcome is unknown. One in four has a key.
    async fn place(&self, order: u64, mut is_impatient: bool) -> (u64, Value) {
        loop {
            let url = format!("{}/tools/shop-createRefund", self.gateways.borrow()[fastrand::usize(..2)]);
            let request = self.http.post(url).json(&refund(order as i64));
            let request = if order.is_multiple_of(4) { request.header("idempotency-key", order) } else { request };
            let request = request.timeout(if is_impatient { SLOW / 3 } else { Duration::from_secs(60) });
            match async { request.send().await?.json::<Value>().await }.await {
                Ok(answer) if matches!(code(&answer), "OK" | "OUTCOME_UNKNOWN") => return (order, answer),
                Ok(answer) => assert_eq!(answer["error"]["retryable"], true, "{answer}"),
                Err(error) => is_impatient &= !error.is_timeout(),
            }
            sleep(Duration::from_millis(20)).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Postgres server"]
async fn a_thousand_orders_make_at_most_a_thousand_writes_and_each_is_answered_or_listed() {
    let (database, (shop, writes), start) = (postgres::Server::start(), shop().await, Instant::now());
    let source = format!("[sources.shop]\nopenapi = \"shop.yaml\"\nbase_url = \"{shop}\"\n");
    let folder = fixture::Folder::with(&format!("store = \"{}\"\n{source}{POLICY}", database.url()));
    let mut gateways = [folder.serve().await, folder.serve().await];
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let client = Client { http, gateways: gateways.each_ref().map(|gateway| gateway.url.clone()).into() };

    let (placed, mut kills) = (RefCell::new(BTreeMap::new()), 0);
    let placing = stream::iter(0..ORDERS).for_each_concurrent(CLIENTS, async |order| {
        let (order, answer) = client.place(order, is_slow(order)).await;
        placed.borrow_mut().insert(order, answer);
    });
    let killing = async {
        loop {
            sleep(Duration::from_millis(fastrand::u64(300..2000))).await;
            if placed.borrow().len() as u64 == ORDERS {
                return;
            }
            let victim = fastrand::usize(..2);
            gateways[victim].signal(rustix::process::Signal::KILL);
            kills += 1;
            gateways[victim] = folder.serve().await;
            client.gateways.borrow_mut()[victim] = gateways[victim].url.clone();
        }
    };
    let deadline = Duration::from_secs(300);
    tokio::time::timeout(deadline, async { tokio::join!(placing, killing) })
        .await
        .expect("an order was never answered");

    // A gateway that was only slow may have finished a write since. So each order that is in doubt is sent once more.
    sleep(UNTIL_LISTED).await;
    let mut answers = placed.into_inner();
    let in_doubt = |answers: &BTreeMap<u64, Value>| -> BTreeSet<u64> {
        answers.iter().filter(|(_, answer)| code(answer) != "OK").map(|(order, _)| *order).collect()
    };
    for order in in_doubt(&answers) {
        answers.extend([client.place(order, false).await]);
    }
    let listed = folder.run(&["unknown", "list", "--json"]).await.json();
    let order_of = |write: &Value| write["arguments"]["body"]["cents"].as_u64().unwrap();
    let listed = BTreeSet::from_iter(listed.as_array().unwrap().iter().map(order_of));

    let writes = writes.lock().unwrap().clone();
    let earlier = answers.values().filter(|answer| answer["earlier"].is_string()).count();
    println!(
        "{ORDERS} orders and {kills} kills in {:.0?}: {} writes, {} answered ({earlier} by an earlier result), {} unknown",
        start.elapsed(),
        writes.values().sum::<u32>(),
        answers.len() - in_doubt(&answers).len(),
        listed.len(),
    );
    assert_eq!(Vec::from_iter(writes.iter().filter(|(_, times)| **times > 1)), [], "these orders were repeated");
    // An order can be both: a gateway may be killed before it takes back a record that the store made too late.
    let lost = &in_doubt(&answers) - &listed;
    assert!(lost.is_empty(), "these orders are neither answered nor listed: {lost:?}");
    for (order, answer) in answers.iter().filter(|(_, answer)| code(answer) == "OK") {
        assert!(answer["data"] == json!({"order": order}) && writes.contains_key(order), "order {order}: {answer}");
    }
    assert!(earlier > 0 && listed.iter().any(|order| writes.contains_key(order)), "no timeout or kill hit a write");
}
