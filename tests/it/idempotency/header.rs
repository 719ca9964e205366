use axum::body::{Body, to_bytes};
use http::{HeaderValue, Request};
use serde_json::Value;
use tower::ServiceExt;
use tower_toolcall::{Caller, Tools, layer::IdempotencyLayer, serve::HttpTools};

use super::fixture::guarded;
use crate::support::*;

fn served() -> (Upstream, HttpTools) {
    let (upstream, tool) = guarded([Act::Answer], &IdempotencyLayer::new());
    (upstream, Tools::new().tool(tool).into_http())
}

/// The status and the data.
async fn post(service: &HttpTools, keys: &[&str], n: i64) -> (u16, Option<u64>) {
    let mut request = Request::post("/probe").header("content-type", "application/json").extension(Caller::from("ada"));
    for key in keys {
        request = request.header("Idempotency-Key", HeaderValue::from_bytes(key.as_bytes()).unwrap());
    }
    let response = service.clone().oneshot(request.body(format!(r#"{{"n": {n}}}"#)).unwrap()).await.unwrap();
    let (head, body) = response.into_parts();
    let envelope: Value = serde_json::from_slice(&to_bytes(Body::new(body), usize::MAX).await.unwrap()).unwrap();
    (head.status.as_u16(), envelope["data"].as_u64())
}

#[tokio::test(start_paused = true)]
async fn a_request_with_the_same_key_gets_the_first_response() {
    let (_, service) = served();
    for keys in [&[r"a\b"][..], &[r#""a\\b""#], &[r"a\b", r#" "a\\b" "#]] {
        assert_eq!(post(&service, keys, 500).await, (200, Some(1)), "{keys:?}");
    }
    assert_eq!(post(&service, &[r"a\b"], 900).await, (422, None));
    assert_eq!(post(&service, &[r#""a, \"b\"""#], 500).await, (200, Some(2)));
    assert_eq!(post(&service, &[&"k".repeat(255)], 500).await, (200, Some(3)));
    assert_eq!(post(&service, &[], 500).await, (200, Some(4)));
}

#[tokio::test(start_paused = true)]
async fn a_header_that_is_not_one_key_is_refused() {
    let ((upstream, service), long) = (served(), "k".repeat(256));
    assert_eq!(post(&service, &["a", "b"], 0).await, (400, None));
    for key in ["", r#""""#, "\"", "\"a", r#""a\""#, r#""a\n""#, "a, b", r#""a", "b""#, "é", &long] {
        assert_eq!(post(&service, &[key], 0).await, (400, None), "{key}");
    }
    assert_eq!(upstream.runs(), 0);
}
