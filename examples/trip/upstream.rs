//! A mock travel API that notes when each request arrives.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde_json::json;
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::path};

/// How long every answer takes.
pub const DELAY: Duration = Duration::from_millis(500);

pub struct Upstream {
    server: MockServer,
    arrivals: Arc<Mutex<Vec<(&'static str, Instant)>>>,
}

impl Upstream {
    pub async fn start() -> Self {
        let upstream = Self { server: MockServer::start().await, arrivals: Arc::default() };
        let answers = [
            ("/flights", json!({"number": "XY 123", "lands_at": "14:05"})),
            ("/hotels", json!({"name": "Harbour Inn", "address": "1 Quay Street"})),
            ("/forecasts", json!({"sky": "snow", "high_celsius": -2})),
            ("/routes", json!({"minutes": 25})),
            ("/bookings", json!({"reference": "K7Q2"})),
        ];
        for (route, body) in answers {
            let arrivals = upstream.arrivals.clone();
            let respond = move |_: &Request| {
                arrivals.lock().unwrap().push((route, Instant::now()));
                ResponseTemplate::new(200).set_body_json(&body).set_delay(DELAY)
            };
            Mock::given(path(route)).respond_with(respond).mount(&upstream.server).await;
        }
        upstream
    }

    pub fn url(&self) -> String {
        self.server.uri()
    }

    /// Each request's path, and how long after the first it arrived.
    pub fn requests(&self) -> Vec<(&'static str, Duration)> {
        let arrivals = self.arrivals.lock().unwrap();
        arrivals.iter().map(|(route, at)| (*route, *at - arrivals[0].1)).collect()
    }

    pub fn print_requests(&self) {
        let requests = self.requests();
        println!("  upstream got {} requests", requests.len());
        for (route, at) in requests {
            println!("           {route} at {} ms", at.as_millis());
        }
    }
}
