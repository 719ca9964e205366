//! The clouds' addresses and bodies, and tokens that expire. No request leaves the process.

use std::{
    io,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
};

use serde_json::json;
use tower_toolcall::{ErrorKind, model::Client};

use super::{
    APIS, Anthropic, Chat, Responses, ask,
    canned::{Canned, whole},
    replies::says,
};

#[tokio::test]
async fn each_cloud_gets_its_address_and_its_body() {
    let vertex = "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers/anthropic";
    let (runtime, mantle) =
        ("https://bedrock-runtime.us-east-1.amazonaws.com", "https://bedrock-mantle.us-east-1.api.aws");
    let (azure, foundry) = ("https://r.openai.azure.com/openai/v1", "https://r.services.ai.azure.com/anthropic");
    // Whether the body has `model`, `anthropic_version` and `stream`.
    for (api, model, base, streaming, rest, fields) in [
        (Anthropic, "claude@1", vertex, false, "/models/claude@1:rawPredict", [false, true, false]),
        (Anthropic, "claude@1", vertex, true, "/models/claude@1:streamRawPredict", [false, true, true]),
        (
            Anthropic,
            "arn:aws:profile/a?b",
            runtime,
            true,
            "/model/arn:aws:profile%2Fa%3Fb/invoke",
            [false, true, false],
        ),
        (Anthropic, "claude", &format!("{mantle}/anthropic"), true, "/v1/messages", [true, false, true]),
        (Anthropic, "claude", foundry, false, "/v1/messages", [true, false, false]),
        (Responses, "gpt", azure, false, "/responses", [true, false, false]),
        (Chat, "gpt", &format!("{mantle}/v1"), true, "/chat/completions", [true, false, true]),
    ] {
        let client = match api {
            Anthropic => Client::anthropic(model),
            Responses => Client::responses(model),
            _ => Client::chat_completions(model),
        };
        let server = Canned::new([whole(200, says("Hi.").whole(api, "s"))]);
        ask(server.behind(client).base_url(base).streaming(streaming)).await.unwrap();
        let request = server.last();
        assert_eq!(request.uri().to_string(), format!("{base}{rest}"));
        assert_eq!(
            ["model", "anthropic_version", "stream"].map(|key| request.body().get(key).is_some()),
            fields,
            "{base}"
        );
    }
}

#[tokio::test]
async fn each_request_gets_a_fresh_token_which_no_error_shows() {
    for api in APIS {
        let (server, issued) =
            (Canned::new([whole(401, json!({"error": "Expired: SECRET-0 SECRET-0"}))]), AtomicU32::new(0));
        let source =
            move || std::future::ready(Ok::<_, io::Error>(format!("SECRET-{}\n", issued.fetch_add(1, SeqCst))));
        let client = server.client(api).api_key("unused").bearer_token(source);

        let error = format!("{:?} {client:?}", ask(client.clone()).await.unwrap_err());
        ask(client).await.unwrap_err();

        assert!(error.contains("Expired") && !error.contains("SECRET"), "{error}");
        for (at, request) in server.requests().iter().enumerate() {
            assert_eq!(request.headers()["authorization"], format!("Bearer SECRET-{at}"));
            assert!(request.headers()["authorization"].is_sensitive());
            assert!(request.headers().values().all(|value| value != "unused"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_that_fails_or_hangs_fails_the_turn_and_nothing_is_sent() {
    let server = Canned::new([whole(200, says("Hi.").whole(Chat, "s"))]);
    let failing = server.client(Chat).bearer_token(|| async { Err(io::Error::other("no login")) });
    let hanging = server.client(Chat).bearer_token(std::future::pending::<io::Result<String>>);
    assert_eq!(ask(failing).await.unwrap_err().kind(), ErrorKind::Transient);
    assert_eq!(ask(hanging).await.unwrap_err().kind(), ErrorKind::Timeout);
    assert!(server.requests().is_empty());
}
