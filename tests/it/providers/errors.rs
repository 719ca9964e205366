//! Each provider's errors land in our table, however they arrive.

use serde_json::{Value, json};
use tower::ServiceBuilder;
use tower_toolcall::{
    Agent,
    ErrorKind::{self, *},
    agent::Stop,
    layer::{FallbackLayer, RetryLayer},
};

use super::{
    APIS, Anthropic, Api, Chat, Crm, Gemini, Responses, ask,
    canned::{Canned, streamed, whole},
    replies::{finds, says},
};
use crate::support::secs;

/// An error, the status that it comes with, and its kind.
fn errors() -> Vec<(Value, u16, ErrorKind)> {
    let invalid = |message| json!({"type": "invalid_request_error", "message": message});
    vec![
        (invalid("Unknown parameter."), 400, UpstreamError),
        (json!({"type": "request_too_large"}), 413, UpstreamError),
        (json!({"code": "content_filter"}), 400, UpstreamError),
        (json!({"type": "invalid_request_error", "code": "invalid_api_key"}), 401, Misconfigured),
        (json!({"type": "authentication_error"}), 401, Misconfigured),
        (json!({"type": "permission_error"}), 403, Misconfigured),
        (json!({"type": "not_found_error"}), 404, Misconfigured),
        (json!({"code": "model_not_found"}), 400, Misconfigured),
        (json!({"code": "data_residency_mismatch"}), 400, Misconfigured),
        (json!({"code": 400, "message": "API key not valid."}), 400, Misconfigured),
        (json!({"type": "rate_limit_error"}), 429, RateLimited),
        (json!({"code": "rate_limit_exceeded"}), 429, RateLimited),
        (json!({"code": "429"}), 429, RateLimited),
        (json!({"code": 402}), 402, QuotaExhausted),
        (json!({"type": "billing_error"}), 402, QuotaExhausted),
        (json!({"type": "insufficient_quota"}), 429, QuotaExhausted),
        (json!({"code": "project_spend_limit_exceeded"}), 429, QuotaExhausted),
        (
            json!({"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}),
            429,
            QuotaExhausted,
        ),
        (invalid("Your credit balance is too low."), 400, QuotaExhausted),
        (json!({"type": "invalid_request_error", "code": "context_length_exceeded"}), 400, ContextOverflow),
        (invalid("prompt is too long: 9 tokens > 8 maximum"), 400, ContextOverflow),
        (json!({"code": 400, "type": "exceed_context_size_error"}), 400, ContextOverflow),
        (json!({"type": "overloaded_error"}), 529, Transient),
        (json!({"type": "conflict_error"}), 409, Transient),
        (json!({"code": "server_error"}), 500, Transient),
        (json!({"code": "tool_use_failed"}), 400, Transient),
        (json!("The runner stopped."), 500, Transient),
    ]
}

fn event(api: Api, error: &Value) -> Value {
    match api {
        Chat | Gemini => json!({"error": error}),
        Responses => json!({"type": "response.failed", "response": {"status": "failed", "error": error}}),
        Anthropic => json!({"type": "error", "error": error}),
    }
}

#[tokio::test]
async fn an_error_has_one_kind_as_a_status_inside_a_200_and_anywhere_in_a_stream() {
    for api in APIS {
        let events = finds("a", 1).events(api, "s");
        for (error, status, kind) in errors() {
            let body = json!({"error": error});
            let after = |count: usize| streamed(&[&events[..count], &[event(api, &error)]].concat());
            for reply in
                [whole(status, &body), whole(200, &body), after(0), after(events.len() - 4), after(events.len() - 1)]
            {
                let crm = Crm::default();
                let failed = Agent::new(Canned::new([reply]).client(api), crm.tools()).run("Go.").await.unwrap_err();
                assert!(
                    matches!(failed.stop(), Stop::Failed(cause) if cause.kind() == kind),
                    "{api:?} {error}: {failed:?}"
                );
                assert_eq!((crm.runs(), failed.conversation().messages().len()), (json!([]), 1));
            }
        }
    }
}

#[tokio::test]
async fn a_reply_that_is_no_turn_is_an_error() {
    let cases = [
        (200, "<html>", UpstreamError),
        (200, "[]", UpstreamError),
        (200, "{}", UpstreamError),
        (200, "\n \n", NetworkError),
        (200, r#"{"id": "#, NetworkError),
        (307, "", UpstreamError),
        (502, "<html>", Transient),
    ];
    for api in APIS {
        for (status, body, kind) in cases {
            assert_eq!(
                ask(Canned::new([whole(status, body)]).client(api)).await.unwrap_err().kind(),
                kind,
                "{api:?} {body}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_server_says_whether_to_retry_and_either_way_the_backup_answers() {
    for (status, should_retry, attempts) in [(529, "false", 1), (429, "false", 1), (400, "true", 3), (529, "", 3)] {
        let mut reply = whole(status, "");
        reply.headers_mut().insert("x-should-retry", should_retry.parse().unwrap());
        let (failing, backup) = (Canned::new([reply]), Canned::new([whole(200, says("Hi.").whole(Chat, "s"))]));
        let layers = ServiceBuilder::new().layer(FallbackLayer::service(backup.client(Chat))).layer(RetryLayer::new());

        assert_eq!(ask(layers.service(failing.client(Anthropic))).await.unwrap().text, "Hi.");
        assert_eq!(failing.requests().len(), attempts);
    }
}

#[tokio::test]
async fn the_wait_that_a_server_asks_for_is_passed_on() {
    let mut reply = whole(429, "");
    reply.headers_mut().insert("retry-after", 7.into());
    assert_eq!(ask(Canned::new([reply]).client(Responses)).await.unwrap_err().retry_after(), Some(secs(7)));
}
