//! The API that `shop.yaml` describes, with two faults for the gateway to deal with. `run`, beside this file, starts both.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::{get, post},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const PRODUCTS: [(&str, u32); 3] = [("Green tea", 450), ("Teapot", 3200), ("Coffee grinder", 18900)];
const LAST_ORDER: u32 = 20;
/// Its refunds are paid, and then their answer is late.
const UNLUCKY_ORDER: u32 = 13;

#[derive(Default)]
struct Shop {
    refunds: Vec<Refund>,
    reads: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Refund {
    order: u32,
    cents: u32,
}

#[derive(Deserialize)]
struct Search {
    text: String,
}

type Shared = State<Arc<Mutex<Shop>>>;

async fn search(Json(search): Json<Search>) -> Json<Value> {
    let found = PRODUCTS.iter().filter(|(name, _)| name.to_lowercase().contains(&search.text.to_lowercase()));
    Json(found.map(|(name, cents)| json!({"name": name, "cents": cents})).collect())
}

/// Every other request fails.
async fn order(State(shop): Shared, Path(id): Path<u32>) -> Result<Json<Value>, StatusCode> {
    let mut shop = shop.lock().unwrap();
    shop.reads += 1;
    if shop.reads % 2 == 1 {
        eprintln!("shop: answering 503 for order {id}");
        return Err(StatusCode::SERVICE_UNAVAILABLE);
    }
    let refunds = Vec::from_iter(shop.refunds.iter().filter(|refund| refund.order == id).map(|refund| refund.cents));
    (id <= LAST_ORDER).then(|| Json(json!({"id": id, "cents": 22550, "refunds": refunds}))).ok_or(StatusCode::NOT_FOUND)
}

async fn refund(State(shop): Shared, Json(refund): Json<Refund>) -> Result<Json<Refund>, StatusCode> {
    if refund.order > LAST_ORDER {
        return Err(StatusCode::NOT_FOUND);
    }
    eprintln!("shop: paid {} cents for order {}", refund.cents, refund.order);
    shop.lock().unwrap().refunds.push(refund.clone());
    if refund.order == UNLUCKY_ORDER {
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
    Ok(Json(refund))
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let app = Router::new()
        .route("/products/search", post(search))
        .route("/orders/{id}", get(order))
        .route("/refunds", post(refund))
        .with_state(Arc::default());
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    axum::serve(listener, app).await
}
