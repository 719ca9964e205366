//! Upstreams on loopback, and a tool that calls one.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket},
};
use tower::ServiceExt;
use tower_toolcall::{Call, Classify, Definition, Effect, Envelope, Error, Tool, layer::RetryLayer};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::any};

use crate::support::bare_call;

pub const SECRET: &str = "hunter2";
/// Long enough for a request to arrive on a busy machine.
pub const PATIENCE: Duration = Duration::from_millis(400);

/// Gives the responses in order, and the last one from then on.
pub async fn serve(responses: impl IntoIterator<Item = ResponseTemplate>) -> MockServer {
    let server = MockServer::builder().start().await;
    mount(&server, responses).await;
    server
}

pub async fn mount(server: &MockServer, responses: impl IntoIterator<Item = ResponseTemplate>) {
    let mut responses = responses.into_iter().peekable();
    while let Some(response) = responses.next() {
        let mock = Mock::given(any()).respond_with(response);
        if responses.peek().is_some() { mock.up_to_n_times(1) } else { mock }.mount(server).await;
    }
}

pub async fn requests(server: &MockServer) -> usize {
    server.received_requests().await.unwrap().len()
}

pub fn ok() -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_json(json!({"high": 14}))
}

pub fn status(code: u16) -> ResponseTemplate {
    ResponseTemplate::new(code).insert_header("x-token", SECRET).set_body_string(SECRET)
}

pub fn hang() -> ResponseTemplate {
    ok().set_delay(Duration::from_secs(600))
}

/// A port that refuses connections for as long as the socket is held.
pub fn closed_port() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Then {
    Close,
    Stall,
}

/// Answers each request with a 200 and half of its body.
pub async fn serve_half_a_body(then: Then) -> (String, Counter) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let requests = Counter::default();
    let counted = requests.clone();
    tokio::spawn(async move {
        let mut stalled = Vec::new();
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut head = BufReader::new(&mut stream).lines();
            while head.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
            counted.add();
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 12\r\n\r\n{\"high").await.unwrap();
            if then == Then::Stall {
                stalled.push(stream);
            }
        }
    });
    (url, requests)
}

#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicUsize>);

impl Counter {
    fn add(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }
}

pub fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

/// A tool whose `function` is handed a request for `url`, and the count of its runs.
pub fn tool<F>(effect: Effect, url: &str, function: fn(reqwest::RequestBuilder) -> F) -> (Tool, Counter)
where
    F: Future<Output = Result<Value, Error>> + Send + 'static,
{
    let definition = Definition::new("ask", "Asks the upstream.", json!({"type": "object"})).with_effect(effect);
    let method = if effect == Effect::ReadOnly { http::Method::GET } else { http::Method::POST };
    let (client, url, runs) = (client(), format!("{url}/?key={SECRET}"), Counter::default());
    let counted = runs.clone();
    let tool = Tool::from_fn(definition, move |_, _| {
        counted.add();
        function(client.request(method.clone(), &url))
    });
    (tool, runs)
}

/// The default three attempts, with hardly a wait between them.
pub fn retry() -> RetryLayer {
    RetryLayer::new().backoff(Duration::from_millis(1), Duration::from_millis(2))
}

pub async fn envelope(tool: &Tool) -> Value {
    envelope_of(tool, bare_call()).await
}

/// What the model sees, which must never hold the upstream's address, headers or body.
pub async fn envelope_of(tool: &Tool, call: Call) -> Value {
    let text = Envelope::from(tool.clone().oneshot(call).await).to_string();
    for private in [SECRET, "127.0.0.1", "://"] {
        assert!(!text.contains(private), "{text}");
    }
    serde_json::from_str(&text).unwrap()
}

pub fn failure(code: &str, message: &str, retryable: bool) -> Value {
    json!({"success": false, "error": {"code": code, "message": message, "retryable": retryable}})
}

pub async fn fetch(request: RequestBuilder) -> Result<Value, Error> {
    Ok(request.send().await.classify()?.json().await?)
}
