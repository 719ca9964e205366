//! Addresses, headers, fields and transports.

use serde_json::json;
use tower_toolcall::ErrorKind;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::header};

use super::{APIS, Anthropic, Chat, Responses, ask, canned::greeter, replies::says};

#[tokio::test]
async fn each_api_gets_its_own_names_for_the_settings() {
    for (api, (name, key), expected) in [
        (Chat, ("authorization", "Bearer k"), json!({"max_tokens": 9, "temperature": 0.5, "top_p": 0.25})),
        (
            Responses,
            ("authorization", "Bearer k"),
            json!({"max_output_tokens": 9, "temperature": 0.5, "top_p": 0.25, "store": false}),
        ),
        (Anthropic, ("x-api-key", "k"), json!({"max_tokens": 9, "cache_control": {"type": "ephemeral"}})),
    ] {
        let model = greeter(api);
        ask(model.client(api).api_key("k\n").max_tokens(9).temperature(0.5).top_p(0.25)).await.unwrap();
        let (head, mut body) = model.last().into_parts();
        body.as_object_mut().unwrap().retain(|key, _| !["model", "messages", "input"].contains(&&**key));
        assert_eq!((body, head.uri.path(), head.headers[name].to_str().unwrap()), (expected, api.path(), key));
        assert_eq!(head.headers.contains_key("anthropic-version"), api == Anthropic);
    }
}

#[tokio::test]
async fn azure_gets_its_query_and_its_header() {
    let deployment = "https://in-memory.openai.azure.com/openai/deployments/small";
    for rest in ["", "/", "/chat/completions"] {
        let model = greeter(Chat);
        let client = model.client(Chat).base_url(format!("{deployment}{rest}?api-version=1\n")).header("api-key", "k");
        ask(client.max_tokens(9)).await.unwrap();
        let request = model.last();
        assert_eq!(request.uri().to_string(), format!("{deployment}/chat/completions?api-version=1"));
        assert!(request.headers()["api-key"] == "k" && !request.headers().contains_key("authorization"));
        assert_eq!(request.body()["max_completion_tokens"], 9);
    }
}

#[tokio::test]
async fn a_bad_address_or_key_is_misconfigured_and_nothing_is_sent() {
    let model = greeter(Chat);
    let urls = ["", "model.test:8080/v1", "ftp://model.test", "http://a b"].map(|url| model.client(Chat).base_url(url));
    for client in urls.into_iter().chain([model.client(Chat).api_key("a\r\nb: c")]) {
        assert_eq!(ask(client).await.unwrap_err().kind(), ErrorKind::Misconfigured);
    }
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn extra_fields_merge_replace_and_remove() {
    for api in APIS {
        let model = greeter(api);
        let client =
            model.client(api).extra_body(json!({"reasoning": {"effort": "low", "summary": "auto"}, "model": null}));
        ask(client.extra_body(json!({"reasoning": {"effort": "high"}}))).await.unwrap();
        let body = model.last().into_body();
        assert_eq!((&body["reasoning"], body.get("model")), (&json!({"effort": "high", "summary": "auto"}), None));
    }
}

#[tokio::test]
async fn requests_go_through_the_users_own_reqwest_client() {
    let server = MockServer::start().await;
    let reply = ResponseTemplate::new(200).set_body_json(says("Hi.").whole(Chat, "s"));
    Mock::given(header("user-agent", "mine")).respond_with(reply).mount(&server).await;
    let own = reqwest::Client::builder().user_agent("mine").build().unwrap();
    assert_eq!(ask(Chat.client().base_url(server.uri()).http_client(own)).await.unwrap().text, "Hi.");
}
