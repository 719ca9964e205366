use anyhow::Context;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tower::BoxError;
use tower_toolcall::{ClassifyWrite, Effect, Error, SendWrite};

use super::upstream::*;

async fn post_once(request: RequestBuilder) -> Result<Value, Error> {
    Ok(request.send_write().await?.json().await?)
}

#[track_caller]
fn assert_unknown(envelope: &Value) {
    assert_eq!(envelope["error"]["code"], "OUTCOME_UNKNOWN", "{envelope}");
    assert_eq!(envelope["error"]["retryable"], false);
}

#[tokio::test]
async fn a_write_that_times_out_runs_once() {
    let server = serve([hang(), ok()]).await;
    let (tool, _) = tool(Effect::Writes, &server.uri(), post_once);
    assert_unknown(&envelope(&tool.timeout(PATIENCE).layer(retry())).await);
    assert_eq!(requests(&server).await, 1);
}

#[tokio::test]
async fn a_write_that_times_out_runs_once_under_towers_retry() {
    for (effect, expected) in [(Effect::Writes, 1), (Effect::ReadOnly, 2)] {
        let server = serve([hang(), ok()]).await;
        let (tool, _) = tool(effect, &server.uri(), post_once);
        let envelope =
            envelope(&tool.timeout(PATIENCE).layer(tower::retry::RetryLayer::new(crate::support::RetryAnything(3))))
                .await;
        if effect == Effect::Writes {
            assert_unknown(&envelope);
        }
        assert_eq!(requests(&server).await, expected);
    }
}

#[tokio::test]
async fn a_write_that_was_turned_away_is_retried() {
    let server = serve([status(429), status(408), ok()]).await;
    let (tool, _) = tool(Effect::Writes, &server.uri(), post_once);
    assert_eq!(envelope(&tool.layer(retry())).await, json!({"success": true, "data": {"high": 14}}));
    assert_eq!(requests(&server).await, 3);
}

#[tokio::test]
async fn a_write_that_could_not_connect_is_retried() {
    let (_held, url) = closed_port();
    let (tool, runs) = tool(Effect::Writes, &url, post_once);
    let expected = failure("NETWORK_ERROR", "The connection to the service failed.", true);
    assert_eq!(envelope(&tool.layer(retry())).await, expected);
    assert_eq!(runs.get(), 3);
}

#[tokio::test]
async fn plain_classify_does_not_say_that_nothing_was_written() {
    let (_held, url) = closed_port();
    let (unreachable, runs) = tool(Effect::Writes, &url, fetch);
    assert_unknown(&envelope(&unreachable.layer(retry())).await);
    assert_eq!(runs.get(), 1);

    let server = serve([status(429), ok()]).await;
    let (limited, _) = tool(Effect::Writes, &server.uri(), fetch);
    assert_unknown(&envelope(&limited.layer(retry())).await);
    assert_eq!(requests(&server).await, 1);
}

#[tokio::test]
async fn a_refused_write_keeps_its_code() {
    for (refusal, code) in
        [(400, "UPSTREAM_ERROR"), (402, "QUOTA_EXHAUSTED"), (404, "NOT_FOUND"), (501, "UPSTREAM_ERROR")]
    {
        let server = serve([status(refusal), ok()]).await;
        let (tool, _) = tool(Effect::Writes, &server.uri(), post_once);
        assert_eq!(envelope(&tool.layer(retry())).await["error"]["code"], code);
        assert_eq!(requests(&server).await, 1);
    }
}

#[tokio::test]
async fn a_5xx_a_redirect_or_a_200_that_does_not_decode_leaves_the_outcome_unknown() {
    for response in
        [status(424), status(500), status(503), status(303).insert_header("location", "/receipt"), status(200)]
    {
        let server = serve([response, ok()]).await;
        let (tool, _) = tool(Effect::Writes, &server.uri(), post_once);
        assert_unknown(&envelope(&tool.layer(retry())).await);
        assert_eq!(requests(&server).await, 1);
    }
}

#[tokio::test]
async fn a_body_that_is_cut_half_way_leaves_the_outcome_unknown() {
    let (url, requests) = serve_half_a_body(Then::Close).await;
    let (tool, _) = tool(Effect::Writes, &url, post_once);
    assert_unknown(&envelope(&tool.layer(retry())).await);
    assert_eq!(requests.get(), 1);
}

#[tokio::test]
async fn nothing_written_survives_anyhows_context() {
    let server = serve([status(429), ok()]).await;
    let (tool, _) =
        tool(Effect::Writes, &server.uri(), |request| async { Ok(post_once(request).await.context("refunding")?) });
    assert_eq!(envelope(&tool.layer(retry())).await["success"], true);
    assert_eq!(requests(&server).await, 2);
}

#[tokio::test]
async fn nothing_written_does_not_survive_as_the_source_of_another_error() {
    #[derive(Debug, thiserror::Error)]
    #[error("the second step failed")]
    struct SecondStep(#[source] Error);

    let (_held, url) = closed_port();
    let boxed = tool(Effect::Writes, &url, |request| async {
        Ok(post_once(request).await.map_err(|error| BoxError::from(SecondStep(error)))?)
    });
    let in_anyhow = tool(Effect::Writes, &url, |request| async {
        Ok(post_once(request).await.map_err(SecondStep).context("refunding")?)
    });
    let shared = tool(Effect::Writes, &url, |request| async {
        Ok(post_once(request).await.map_err(|error| BoxError::from(std::sync::Arc::new(error)))?)
    });
    for (tool, runs) in [boxed, in_anyhow, shared] {
        assert_unknown(&envelope(&tool.layer(retry())).await);
        assert_eq!(runs.get(), 1);
    }
}

#[tokio::test]
async fn a_plain_response_of_429_says_that_nothing_was_written() {
    let (tool, runs) = tool(Effect::Writes, "http://127.0.0.1", |_| async {
        http::Response::builder().status(429).body(Value::Null).unwrap().classify_write().map(|ok| ok.into_body())
    });
    assert_eq!((envelope(&tool.layer(retry())).await["error"]["code"].as_str(), runs.get()), (Some("RATE_LIMITED"), 3));
}
