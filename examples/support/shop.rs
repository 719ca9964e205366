//! The shop's REST API, on wiremock. It stands for a service that you do not control, and it has that service's faults.
//!
//! It pays every refund that it is sent, even a repeat. So its ledger shows whether the agent ever sent one twice.

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wiremock::{
    Mock, MockBuilder, MockServer, Request, ResponseTemplate,
    matchers::{method, path, path_regex},
};

/// Each order's number, customer, item and price in cents.
const ORDERS: [(u32, &str, &str, u32); 14] = [
    (1001, "acme/ada", "Water bottle", 1800),
    (1002, "acme/ada", "Two-person tent", 24900),
    (1003, "acme/ada", "Head torch", 3200),
    (1004, "acme/ada", "Camp stove", 4500),
    (1005, "acme/ada", "Rucksack", 12900),
    (1006, "acme/ada", "Sleeping bag", 15900),
    (1007, "acme/ada", "Wool socks", 1200),
    (2001, "globex/grace", "Green tea", 450),
    (2002, "globex/grace", "Espresso machine", 39900),
    (2003, "globex/grace", "Teapot", 3200),
    (2004, "globex/grace", "Milk jug", 1500),
    (2005, "globex/grace", "Coffee grinder", 18900),
    (2006, "globex/grace", "Kettle", 7900),
    (2007, "globex/grace", "Paper filters", 600),
];
/// The refunds of these orders are paid at once and answered late, which leaves time to kill the process in between.
const ANSWERED_LATE: [u32; 2] = [1003, 2003];
/// The refunds of these orders are paid, and then answered with an error.
const ANSWER_LOST: [u32; 2] = [1004, 2004];

#[derive(Serialize, Deserialize)]
struct Refund {
    order: u32,
    cents: u32,
    /// The sender's name for this refund, by which it can be looked up.
    reference: String,
}

/// Starts the shop. It writes each refund as a line of the file `ledger`, which outlasts the process.
pub async fn start(ledger: PathBuf) -> MockServer {
    let (server, requests) = (MockServer::builder().disable_request_recording().start().await, AtomicU32::new(0));
    let route = |route: MockBuilder, handler: fn(&Path, &Request) -> io::Result<ResponseTemplate>| {
        let ledger = ledger.clone();
        route.respond_with(move |request: &Request| handler(&ledger, request).unwrap_or(ResponseTemplate::new(500)))
    };
    // The first mock that matches gives the answer, so every third request about an order is turned away.
    let is_unlucky = move |_: &Request| requests.fetch_add(1, Ordering::Relaxed) % 3 == 0;
    server.register(Mock::given(path_regex("^/orders")).and(is_unlucky).respond_with(turn_away)).await;
    server.register(route(Mock::given(method("GET")).and(path("/orders")), list_orders)).await;
    server.register(route(Mock::given(method("GET")).and(path_regex(r"^/orders/\d+$")), get_order)).await;
    server.register(route(Mock::given(method("PUT")).and(path_regex(r"^/orders/\d+/pickup$")), book_pickup)).await;
    server.register(route(Mock::given(method("POST")).and(path_regex(r"^/orders/\d+/refunds$")), pay_refund)).await;
    server.register(route(Mock::given(method("GET")).and(path("/refunds")), find_refund)).await;
    server
}

fn turn_away(request: &Request) -> ResponseTemplate {
    let status = if request.method.is_safe() { 503 } else { 429 };
    println!("shop: {status} for {} {}", request.method, request.url.path());
    ResponseTemplate::new(status)
}

fn list_orders(_: &Path, request: &Request) -> io::Result<ResponseTemplate> {
    Ok(ResponseTemplate::new(200).set_body_json(Vec::from_iter(orders_of_customer(request))))
}

fn get_order(_: &Path, request: &Request) -> io::Result<ResponseTemplate> {
    Ok(found(order_in_path(request)))
}

fn book_pickup(_: &Path, request: &Request) -> io::Result<ResponseTemplate> {
    let Some(order) = order_in_path(request) else { return Ok(ResponseTemplate::new(404)) };
    println!("shop: booked a pickup for order {}", order["order"]);
    Ok(ResponseTemplate::new(200).set_body_json(json!({"order": order["order"], "pickup": "tomorrow"})))
}

fn pay_refund(ledger: &Path, request: &Request) -> io::Result<ResponseTemplate> {
    let refund: Refund = request.body_json()?;
    if order_in_path(request).is_none_or(|order| order["order"] != refund.order) {
        return Ok(ResponseTemplate::new(404));
    }
    let line = format!("{}\n", json!(refund));
    OpenOptions::new().create(true).append(true).open(ledger)?.write_all(line.as_bytes())?;
    println!("shop: paid {} cents for order {}", refund.cents, refund.order);

    let status = if ANSWER_LOST.contains(&refund.order) { 504 } else { 200 };
    let delay = Duration::from_secs(if ANSWERED_LATE.contains(&refund.order) { 4 } else { 0 });
    Ok(ResponseTemplate::new(status).set_body_json(refund).set_delay(delay))
}

fn find_refund(ledger: &Path, request: &Request) -> io::Result<ResponseTemplate> {
    let lines = if ledger.try_exists()? { fs::read_to_string(ledger)? } else { String::new() };
    let refunds: Vec<Refund> = lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let reference = query(request, "reference");
    Ok(found(refunds.iter().find(|refund| refund.reference == reference)))
}

fn orders_of_customer(request: &Request) -> impl Iterator<Item = Value> {
    let customer = query(request, "customer");
    let orders = ORDERS.into_iter().filter(move |(_, owner, ..)| *owner == customer);
    orders.map(|(order, _, item, cents)| json!({"order": order, "item": item, "cents": cents, "status": "delivered"}))
}

fn order_in_path(request: &Request) -> Option<Value> {
    let number: u32 = request.url.path_segments()?.nth(1)?.parse().ok()?;
    orders_of_customer(request).find(|order| order["order"] == number)
}

fn query(request: &Request, name: &str) -> String {
    request.url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into()).unwrap_or_default()
}

fn found(body: Option<impl Serialize>) -> ResponseTemplate {
    body.map_or(ResponseTemplate::new(404), |body| ResponseTemplate::new(200).set_body_json(body))
}
