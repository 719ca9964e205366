//! Replicas in processes of their own, and the upstream that counts what they send.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader},
    net::Ipv4Addr,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::post,
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};

use super::server::Server;
use crate::support::secs;

pub struct Replica {
    process: Child,
    url: String,
    client: reqwest::Client,
}

impl Replica {
    pub fn start(server: &Server, shop: &Shop) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_replica"));
        let mut process =
            command.args([&server.url(), &shop.url]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let address =
            BufReader::new(process.stdout.take().unwrap()).lines().next().expect("the replica starts").unwrap();
        let client = reqwest::Client::builder().no_proxy().timeout(secs(60)).build().unwrap();
        Self { process, url: format!("http://{address}"), client }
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
        self.client.get(format!("{}/circuit", self.url)).send().await.unwrap().json().await.unwrap()
    }

    fn request(&self, function: &str, order: u32) -> reqwest::RequestBuilder {
        self.client.post(format!("{}/tools/{function}", self.url)).json(&json!({"order": order}))
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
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
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shop = Self { url, mood: watch::Sender::new(Mood::Answering), seen: Arc::default() };
        let write = async |State(shop): State<Self>, Path(order): Path<u32>| {
            *shop.seen.lock().unwrap().writes.entry(order).or_default() += 1;
            shop.answer().await
        };
        let read = async |State(shop): State<Self>| {
            shop.seen.lock().unwrap().reads += 1;
            shop.answer().await
        };
        let app = Router::new().route("/{order}", post(write).get(read)).with_state(shop.clone());
        tokio::spawn(axum::serve(listener, app).into_future());
        shop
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
