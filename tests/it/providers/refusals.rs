//! What an error's words say that its status does not.

use std::time::Duration;

use serde_json::json;
use tower_toolcall::ErrorKind::*;

use super::{
    APIS, Chat, ask,
    canned::{Canned, streamed, whole},
};

#[tokio::test]
async fn a_400_gets_the_code_of_what_it_means() {
    for (message, kind) in [
        ("Incorrect API key provided: abc.", Misconfigured),
        ("API key expired. Please renew it.", Misconfigured),
        ("The security token included in the request is invalid", Misconfigured),
        ("Model not found: large-9", Misconfigured),
        ("The model `large-9.1` does not exist.", Misconfigured),
        ("Invalid model: large-9", Misconfigured),
        ("acme/large-9 is not a valid model ID", Misconfigured),
        ("The provided model identifier is invalid.", Misconfigured),
        ("The model large-1 has been decommissioned.", Misconfigured),
        ("User location is not supported for the API use.", Misconfigured),
        ("The free tier is not available in your country. Please enable billing.", Misconfigured),
        ("Access is not allowed from unsupported countries, regions, or territories.", Misconfigured),
        ("Invalid schema for function 'weather': the format of 'location' is not supported.", UpstreamError),
        ("You have reached your specified API usage limits.", QuotaExhausted),
        ("Budget has been exceeded! Current cost: 11", QuotaExhausted),
        ("Your team has hit its monthly spending limit.", QuotaExhausted),
        ("Insufficient credits.", QuotaExhausted),
        ("Input is too long for requested model.", ContextOverflow),
        ("This model's maximum prompt length is 8 but the request contains 9 tokens.", ContextOverflow),
        ("The input (9 tokens) is longer than the model's context length (8 tokens).", ContextOverflow),
        ("Please reduce the length of the messages or completion.", ContextOverflow),
        ("Your request exceeded model token limit: 8", ContextOverflow),
        ("Logprobs are not enabled for this model", UpstreamError),
        ("Invalid 'tools[0].name': string too long.", UpstreamError),
        ("Invalid schema for function 'set_api_key': 'model' is not of type 'object'.", UpstreamError),
        ("Invalid schema for function 'get_credit': maximum depth exceeded.", UpstreamError),
        ("thinking.budget_tokens: the limit of 8 was exceeded.", UpstreamError),
    ] {
        for api in APIS {
            let relayed = json!({"error": {"message": "Provider returned error", "metadata": {"raw": message}}});
            for body in [
                json!({"error": {"message": message}}),
                json!({"error": message}),
                json!({"message": message}),
                relayed,
            ] {
                let error = ask(Canned::new([whole(400, &body)]).client(api)).await.unwrap_err();
                assert_eq!(error.kind(), kind, "{body}");
            }
        }
    }
}

#[tokio::test]
async fn a_rate_limit_that_speaks_of_quota_is_still_a_rate_limit_unless_it_is_for_the_day() {
    for (quota, kind) in [("RequestsPerMinute", RateLimited), ("RequestsPerDayPerProject", QuotaExhausted)] {
        let details = json!([{"violations": [{"quotaId": quota}]}]);
        let body = json!([{"error": {"message": "You exceeded your current quota.", "details": details}}]);
        assert_eq!(ask(Canned::new([whole(429, body)]).client(Chat)).await.unwrap_err().kind(), kind);
    }
}

#[tokio::test]
async fn a_request_that_no_retry_mends_is_known_under_any_status() {
    for (status, message, kind) in [
        (
            429,
            "Request too large for large-9 on tokens per min. The input or output tokens must be reduced.",
            ContextOverflow,
        ),
        (500, "image input is not supported - hint: you may need to provide the mmproj", UpstreamError),
        (404, "No endpoints found that support image input", UpstreamError),
    ] {
        let reply = whole(status, json!({"error": {"message": message}}));
        assert_eq!(ask(Canned::new([reply]).client(Chat)).await.unwrap_err().kind(), kind, "{message}");
    }
}

#[tokio::test]
async fn a_wait_in_the_body_is_kept() {
    let delay = json!({"code": 429, "details": [{"@type": "google.rpc.RetryInfo", "retryDelay": "3.5s"}]});
    let saying = |message: &str| json!({"code": 429, "message": message});
    for (error, millis) in [
        (delay.clone(), Some(3500)),
        (json!({"code": 429, "metadata": {"raw": delay.to_string()}}), Some(3500)),
        (json!({"code": 429, "retry_after": 2}), Some(2000)),
        (saying("Please try again in 1m2.5s. Need more?"), Some(62_500)),
        (saying("Please try again in 250ms."), Some(250)),
        (saying("Please retry after 20 seconds."), Some(20_000)),
        (saying("Please try again in a while."), None),
        (json!({"code": 429, "retryDelay": "-1s"}), None),
        (json!({"code": 429, "retryDelay": format!("{}s", "9".repeat(400))}), None),
    ] {
        let body = json!({"error": error});
        for reply in [whole(429, &body), streamed(std::slice::from_ref(&body))] {
            let error = ask(Canned::new([reply]).client(Chat)).await.unwrap_err();
            assert_eq!((error.kind(), error.retry_after()), (RateLimited, millis.map(Duration::from_millis)), "{body}");
        }
    }
}
