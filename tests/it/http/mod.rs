mod callers;
mod lost_results;
mod plans;
mod requests;
mod sockets;
mod sse;
mod statuses;

use axum::body::{Body, to_bytes};
use http::{HeaderMap, Request, header::CONTENT_TYPE};
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_toolcall::{Effect, Envelope, Tools, serve::HttpTools};
use tower_toolcall_test::ScriptedModel;

use crate::support::{Act, Upstream};

struct Answer {
    status: u16,
    headers: HeaderMap,
    body: Value,
}

impl Answer {
    /// The status, and the error's code or `OK`.
    fn summary(&self) -> (u16, &str) {
        (self.status, self.body["error"]["code"].as_str().unwrap_or("OK"))
    }
}

/// Sends a request, and holds the response to being an envelope.
async fn send(service: &HttpTools, request: Request<Body>) -> Answer {
    let (head, body) = service.clone().oneshot(request).await.unwrap().into_parts();
    let body = to_bytes(Body::new(body), usize::MAX).await.unwrap();
    assert_eq!(head.headers[CONTENT_TYPE], "application/json");
    assert_eq!(serde_json::from_slice::<Envelope>(&body).unwrap().is_success(), head.status.is_success());
    Answer { status: head.status.as_u16(), headers: head.headers, body: serde_json::from_slice(&body).unwrap() }
}

fn post(path: &str, body: impl Into<Body>) -> Request<Body> {
    Request::post(path).header(CONTENT_TYPE, "application/json").body(body.into()).unwrap()
}

fn get(path: &str) -> Request<Body> {
    Request::get(path).body(Body::empty()).unwrap()
}

/// A registry whose one function is `probe`.
fn probe(effect: Effect, act: Act) -> (Upstream, Tools) {
    let upstream = Upstream::new([act]);
    let tools = Tools::new().tool(upstream.tool(effect));
    (upstream, tools)
}

/// A plan with a step for each function.
fn plan_of(functions: &[&str]) -> String {
    let step = |(id, function): (usize, _)| json!({"id": id.to_string(), "function": function});
    json!({"steps": functions.iter().enumerate().map(step).collect::<Vec<_>>()}).to_string()
}
