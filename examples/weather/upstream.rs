//! A mock weather API that fails on request.

use std::{
    collections::{HashMap, VecDeque},
    mem,
    sync::{Arc, Mutex},
};

use serde_json::json;
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::path};

const FORECASTS: [(&str, &str, [i32; 7]); 3] = [
    ("Seattle", "rain", [14, 13, 15, 16, 14, 12, 13]),
    ("Oslo", "snow", [-2, -4, -1, 0, 1, -3, -5]),
    ("Lima", "sun", [24, 25, 25, 23, 24, 26, 25]),
];

pub fn cities() -> [&'static str; 3] {
    FORECASTS.map(|(city, ..)| city)
}

pub struct Upstream {
    server: MockServer,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_down: bool,
    faults: VecDeque<u16>,
    served: Vec<u16>,
}

impl Upstream {
    pub async fn start() -> Self {
        let upstream = Self { server: MockServer::start().await, state: Arc::default() };
        let state = upstream.state.clone();
        let respond = move |request: &Request| state.lock().unwrap().respond(request);
        Mock::given(path("/forecast")).respond_with(respond).mount(&upstream.server).await;
        upstream
    }

    pub fn url(&self) -> String {
        format!("{}/forecast", self.server.uri())
    }

    /// Answers the next requests with these statuses. A 429 has `Retry-After: 2`.
    pub fn fail_next(&self, statuses: &[u16]) {
        self.state.lock().unwrap().faults.extend(statuses);
    }

    pub fn set_down(&self, is_down: bool) {
        self.state.lock().unwrap().is_down = is_down;
    }

    /// The statuses served since this was last called.
    pub fn take_served(&self) -> Vec<u16> {
        mem::take(&mut self.state.lock().unwrap().served)
    }
}

impl State {
    fn respond(&mut self, request: &Request) -> ResponseTemplate {
        let fault = self.faults.pop_front().or(self.is_down.then_some(503));
        let (status, response) = match (fault, forecast(request)) {
            (Some(429), _) => (429, ResponseTemplate::new(429).insert_header("retry-after", "2")),
            (Some(status), _) => (status, ResponseTemplate::new(status)),
            (None, Some(forecast)) => (200, ResponseTemplate::new(200).set_body_json(forecast)),
            (None, None) => (404, ResponseTemplate::new(404)),
        };
        self.served.push(status);
        response
    }
}

fn forecast(request: &Request) -> Option<serde_json::Value> {
    let query: HashMap<_, _> = request.url.query_pairs().collect();
    let (wanted, days) = (query.get("city")?, query.get("days")?.parse().ok()?);
    let (_, sky, highs) = FORECASTS.iter().find(|(city, ..)| city.eq_ignore_ascii_case(wanted))?;
    Some(json!({"sky": sky, "highs_celsius": highs.get(..days)?}))
}
