//! A mock of the API that the functions call.

use std::{io, net::Ipv4Addr};

use axum::{
    Json, Router,
    extract::Query,
    routing::{get, post},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// Starts the mock, and gives its URL.
pub async fn start() -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let app = Router::new().route("/forecast", get(forecast)).route("/orders", post(order));
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(url)
}

#[derive(Deserialize)]
struct Wanted {
    city: String,
    days: u8,
}

async fn forecast(Query(Wanted { city, days }): Query<Wanted>) -> Json<Value> {
    let highs: Vec<_> = (0..days).map(|day| 12 + day % 4).collect();
    Json(json!({"city": city, "highs_celsius": highs}))
}

async fn order(Json(order): Json<Value>) -> Json<Value> {
    Json(json!({"id": uuid::Uuid::new_v4().to_string(), "placed": order}))
}
