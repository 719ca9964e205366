//! Replicas in processes of their own, and the upstream that counts what they send.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::post,
};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::server::Server;
use crate::support::{
    secs,
    servers::{Program, serve_on_loopback},
};

pub struct Replica {
    program: Program,
    client: reqwest::Client,
}

impl Replica {
    pub fn start(server: &Server, shop: &Shop) -> Self {
        let program = Program::start(env!("CARGO_BIN_EXE_replica"), &[server.url(), shop.url.clone()]);
        let client = reqwest::Client::builder().no_proxy().timeout(secs(60)).build().unwrap();
        Self { program, client }
    }

    /// Places an order under a key of its own, and gives the envelope.
    pub fn write(&self, order: u32) -> impl Future<Output = reqwest::Result<Value>> + use<> {
        let request = self.request("write", order).header("Idempotency-Key", format!("order-{order}"));
        async { request.send().await?.json().await }
    }

    pub async fn read(&self) -> Value {
        self.request("read", 0).send().await.unwrap().json().await.unwrap()
    }

    pub async fn circuit(&self) -> String {
        self.client.get(format!("http://{}/circuit", self.program.address)).send().await.unwrap().json().await.unwrap()
    }

    fn request(&self, function: &str, order: u32) -> reqwest::RequestBuilder {
        self.client.post(format!("http://{}/tools/{function}", self.program.address)).json(&json!({"order": order}))
    }
}

/// The code of an envelope's error, or `OK`.
pub fn code_in(envelope: &Value) -> &str {
    if envelope["success"] == true { "OK" } else { envelope["error"]["code"].as_str().unwrap() }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mood {
    Answering,
    Failing,
    /// It counts a request, and answers when its mood changes.
    Holding,
}

#[derive(Clone)]
pub struct Shop {
    url: String,
    mood: watch::Sender<Mood>,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Clone, Default)]
pub struct Seen {
    /// How often each order was placed.
    pub writes: HashMap<u32, usize>,
    pub reads: usize,
}

impl Shop {
    pub async fn start() -> Self {
        let shop = Self { url: String::new(), mood: watch::Sender::new(Mood::Answering), seen: Arc::default() };
        let write = async |State(shop): State<Self>, Path(order): Path<u32>| {
            *shop.seen.lock().unwrap().writes.entry(order).or_default() += 1;
            shop.answer().await
        };
        let read = async |State(shop): State<Self>| {
            shop.seen.lock().unwrap().reads += 1;
            shop.answer().await
        };
        let app = Router::new().route("/{order}", post(write).get(read)).with_state(shop.clone());
        Self { url: format!("http://{}", serve_on_loopback(app).await), ..shop }
    }

    pub fn set(&self, mood: Mood) {
        self.mood.send_replace(mood);
    }

    pub fn seen(&self) -> Seen {
        self.seen.lock().unwrap().clone()
    }

    /// No two answers are the same.
    async fn answer(&self) -> Result<Json<String>, StatusCode> {
        let mood = *self.mood.subscribe().wait_for(|mood| *mood != Mood::Holding).await.unwrap();
        if mood == Mood::Failing {
            Err(StatusCode::SERVICE_UNAVAILABLE)
        } else {
            Ok(Json(uuid::Uuid::new_v4().to_string()))
        }
    }
}
