use std::{error::Error as _, time::Duration};

use serde_json::json;
use tokio::time::Instant;
use tower::ServiceExt;
use tower_toolcall::{
    Classify, Effect, ErrorKind, Reword, Tool,
    layer::{CircuitBreakerLayer, FallbackLayer},
};

use super::upstream::*;
use crate::support::bare_call;

fn retried(url: &str) -> Tool {
    tool(Effect::ReadOnly, url, fetch).0.layer(retry())
}

fn protected(url: &str) -> Tool {
    let (tool, _) = tool(Effect::ReadOnly, url, fetch);
    tool.layer(CircuitBreakerLayer::new().consecutive(3)).layer(retry()).layer(FallbackLayer::json("unknown"))
}

#[tokio::test]
async fn a_200_is_data() {
    let server = serve([ok()]).await;
    assert_eq!(envelope(&protected(&server.uri())).await, json!({"success": true, "data": {"high": 14}}));
    assert_eq!(requests(&server).await, 1);
}

#[tokio::test]
async fn a_404_is_not_retried_gets_no_fallback_and_opens_no_circuit() {
    let server = serve([status(404)]).await;
    let tool = protected(&server.uri());
    for calls in 1..=5 {
        assert_eq!(envelope(&tool).await, failure("NOT_FOUND", "What was asked for does not exist. (HTTP 404)", false));
        assert_eq!(requests(&server).await, calls);
    }
}

#[tokio::test]
async fn a_429_is_retried_until_the_attempts_are_spent() {
    let server = serve([status(429)]).await;
    let expected = failure("RATE_LIMITED", "The service is getting too many requests. (HTTP 429)", true);
    assert_eq!(envelope(&retried(&server.uri())).await, expected);
    assert_eq!(requests(&server).await, 3);
}

#[tokio::test]
async fn a_call_recovers_from_a_503_and_a_429() {
    let server = serve([status(503), status(429).insert_header("retry-after-ms", "20"), ok()]).await;
    assert_eq!(envelope(&protected(&server.uri())).await, json!({"success": true, "data": {"high": 14}}));
    assert_eq!(requests(&server).await, 3);
}

#[tokio::test]
async fn a_500_whose_retry_after_outlasts_the_deadline_is_passed_on_with_it() {
    let server = serve([status(500).insert_header("retry-after", "5"), ok()]).await;
    let tool = retried(&server.uri());
    let mut expected = failure("TRANSIENT", "The service failed, and may recover. (HTTP 500)", true);
    expected["error"]["retryAfterSeconds"] = json!(5);
    assert_eq!(envelope_of(&tool, bare_call().with_deadline(Instant::now() + Duration::from_secs(4))).await, expected);
    assert_eq!(requests(&server).await, 1);
}

#[tokio::test]
async fn an_outage_gets_the_fallback_and_opens_the_circuit() {
    let server = serve([status(500)]).await;
    let tool = protected(&server.uri());
    for _ in 0..2 {
        assert_eq!(envelope(&tool).await, json!({"success": true, "data": "unknown", "source": "fallback"}));
        assert_eq!(requests(&server).await, 3);
    }
}

#[tokio::test]
async fn a_hang_times_out_and_is_retried() {
    let server = serve([hang()]).await;
    let tool = retried(&server.uri()).timeout(PATIENCE);
    assert_eq!(envelope(&tool).await, failure("TIMEOUT", "The call took too long.", true));
    assert_eq!(requests(&server).await, 3);
}

#[tokio::test]
async fn a_refused_connection_is_retried() {
    let (_held, url) = closed_port();
    let (tool, runs) = tool(Effect::ReadOnly, &url, fetch);
    let expected = failure("NETWORK_ERROR", "The connection to the service failed.", true);
    assert_eq!(envelope(&tool.layer(retry())).await, expected);
    assert_eq!(runs.get(), 3);
}

#[tokio::test]
async fn a_whole_body_that_is_not_json_is_not_retried() {
    for body in [SECRET, "", "{\"high"] {
        let server = serve([status(200).set_body_string(body)]).await;
        let expected = failure("UPSTREAM_ERROR", "The service gave an answer that could not be used.", false);
        assert_eq!(envelope(&protected(&server.uri())).await, expected);
        assert_eq!(requests(&server).await, 1);
    }
}

#[tokio::test]
async fn a_body_that_is_cut_half_way_is_a_network_error() {
    // reqwest wraps the cause differently when the request has a timeout.
    let plain = |url: &str| tool(Effect::ReadOnly, url, fetch).0;
    let timed = |url: &str| tool(Effect::ReadOnly, url, |request| fetch(request.timeout(Duration::from_secs(60)))).0;
    for make in [plain, timed] {
        let (url, requests) = serve_half_a_body(Then::Close).await;
        assert_eq!(envelope(&make(&url).layer(retry())).await["error"]["code"], "NETWORK_ERROR");
        assert_eq!(requests.get(), 3);
    }
}

#[tokio::test]
async fn a_body_that_stalls_half_way_is_a_timeout() {
    let (url, requests) = serve_half_a_body(Then::Stall).await;
    let (tool, _) = tool(Effect::ReadOnly, &url, |request| fetch(request.timeout(PATIENCE)));
    assert_eq!(envelope(&tool.layer(retry())).await["error"]["code"], "TIMEOUT");
    assert_eq!(requests.get(), 3);
}

#[tokio::test]
async fn error_for_status_is_classified_by_its_status() {
    let server = serve([status(503), status(403)]).await;
    let (tool, _) = tool(Effect::ReadOnly, &server.uri(), |request| async {
        Ok(request.send().await?.error_for_status()?.json().await?)
    });
    assert_eq!(envelope(&tool.layer(retry())).await, failure("DENIED", "This is not permitted. (HTTP 403)", false));
    assert_eq!(requests(&server).await, 2);
}

#[tokio::test]
async fn rewording_changes_one_kind_only() {
    let server = serve([status(404), status(403)]).await;
    let (tool, _) = tool(Effect::ReadOnly, &server.uri(), |request| async {
        Ok(request.send().await.classify().reword(ErrorKind::NotFound, "No such city.")?.json().await?)
    });
    assert_eq!(envelope(&tool).await, failure("NOT_FOUND", "No such city.", false));
    assert_eq!(envelope(&tool).await, failure("DENIED", "This is not permitted. (HTTP 403)", false));
}

#[tokio::test]
async fn the_host_finds_the_url_in_the_source() {
    for code in [304, 404] {
        let server = serve([status(code)]).await;
        let error = retried(&server.uri()).oneshot(bare_call()).await.unwrap_err();
        assert!(error.source().unwrap().to_string().contains(&server.uri()), "{error:?}");
    }
}

#[tokio::test]
async fn a_redirect_loop_and_a_bad_url_are_not_network_errors() {
    let server = serve([status(302).insert_header("location", "/")]).await;
    let following = reqwest::Client::builder().no_proxy().build().unwrap();
    assert_eq!(fetch(following.get(server.uri())).await.unwrap_err().kind(), ErrorKind::UpstreamError);
    assert_eq!(fetch(following.get("not a url")).await.unwrap_err().kind(), ErrorKind::Internal);
}
