use serde_json::{Value, json};
use tower_toolcall::{ErrorKind, model::Dialect};

use crate::support::*;

const JSON: &str = "application/json";

#[tokio::test]
async fn json_is_data_text_is_a_string_and_the_rest_is_attached() {
    for (media_type, bytes, data, attached) in [
        ("application/hal+json", &b"\xef\xbb\xbf{\"a\": 1}"[..], json!({"a": 1}), None),
        (JSON, b"OK", json!("OK"), None),
        (JSON, b"", Value::Null, None),
        ("", b"[1]", json!([1]), None),
        ("text/plain; charset=ISO-8859-1", b"caf\xe9", json!("café"), None),
        ("text/plain", b"12", json!("12"), None),
        ("application/xml", b"<a/>", json!("<a/>"), None),
        ("image/png", b"\x89PNG", Value::Null, Some("image/png")),
    ] {
        let reply = Api::answering(one("get", "/", json!({})), [response(200, media_type, bytes)])
            .call(json!({}))
            .await
            .unwrap();
        assert_eq!((reply.data(), reply.attachments().first().map(|file| file.media_type())), (&data, attached));
    }
}

#[tokio::test]
async fn a_response_is_passed_on_whatever_its_schema_says() {
    let schema = json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}});
    let operation = json!({"responses": {"200": {"content": {JSON: {"schema": schema}}}}});
    let api = Api::answering(one("get", "/", operation), [response(200, JSON, r#"{"name": null}"#)]);
    assert_eq!(api.call(json!({})).await.unwrap().data(), &json!({"name": null}));
    assert_eq!(api.sent()[0].headers()["accept"], JSON);
    let manifest = api.tools.manifest();
    assert_eq!(manifest[0].returns().unwrap()["properties"]["name"]["type"], "string");
    // An MCP client holds a result to the schema that was listed.
    assert_eq!(Dialect::Mcp.tools(&manifest)[0].get("outputSchema"), None);
}

#[tokio::test]
async fn a_result_that_cannot_be_given_does_not_hide_a_write() {
    for body in ["[1, 2, 3, 4, 5]", "{\"a\":"] {
        for (method, kind) in [("get", ErrorKind::UpstreamError), ("post", ErrorKind::ResultLost)] {
            let api = Api::answering(one(method, "/", json!({})).max_response_bytes(10), [response(200, JSON, body)]);
            assert_eq!(api.call(json!({})).await.unwrap_err().kind(), kind);
        }
    }
}

#[tokio::test]
async fn only_a_body_that_says_how_to_correct_the_call_reaches_the_model() {
    for status in [400, 401, 402, 403, 404, 405, 409, 410, 422, 429, 500, 503, 302] {
        let body = format!("the\nreason {}", "x".repeat(99_999));
        let api = Api::answering(one("get", "/", json!({})), [response(status, "text/plain", body)]);
        let error = api.call(json!({})).await.unwrap_err();
        assert_eq!(error.message().contains("the reason"), [400, 404, 409, 422].contains(&status), "{status}");
        assert!(error.message().len() < 1200);
    }
}

#[tokio::test]
async fn secrets_are_blanked_in_a_quoted_body() {
    let echoes = "Bearer zq/9+zq, zq%2F9%2Bzq, zq\\/9+zq, zqpass, zqkey, zqcookie, zqother";
    // The last two are cut by the end of the quote, and by the end of what is read.
    for body in [echoes.to_owned(), format!("{}zq/9+zq", "x".repeat(1017)), format!("x{}zq/9+zq", " ".repeat(8187))] {
        let api = one("get", "/", json!({})).base_url("http://ada:zqpass@shop.test/?key=zqkey").secret("zqother");
        let api = api.header("X-Token", "Bearer zq/9+zq").header("Cookie", "a=1; session=zqcookie");
        let api = Api::answering(api, [response(400, JSON, body)]);
        let error = api.call(json!({})).await.unwrap_err();
        let shown = format!("{error:?} {:?} {:?}", api.tools, api.sent()[0].headers());
        assert!(error.message().contains("The service said") && !shown.contains("zq"), "{shown}");
        assert_eq!(api.sent()[0].headers()["authorization"], "Basic YWRhOnpxcGFzcw==");
    }
}

#[tokio::test]
async fn a_token_that_an_error_spells_with_json_escapes_is_blanked() {
    let api = one("get", "/", json!({})).header("X-Token", "zq+zq=");
    let api = Api::answering(api, [response(400, JSON, r#"{"bad": "zq\u002Bzq\u003d"}"#)]);
    assert!(api.call(json!({})).await.unwrap_err().message().ends_with(r#"{"bad": "[redacted]"}"#));
}

#[tokio::test]
async fn credentials_are_blanked_in_a_result_and_other_settings_are_not() {
    let schemes = json!({"a": {"type": "apiKey", "in": "query", "name": "code"}});
    let paths = json!({"/": {"get": {"operationId": "op"}}});
    let api = document(json!({"openapi": "3.1.0", "paths": paths, "components": {"securitySchemes": schemes}}))
        .base_url("http://account-17:zq-password@shop.test/?code=zq-the-code")
        .header("X-Api-Key", "zq+the+key")
        .header("Shop-Version", "2024-06-20")
        .secret("zq-another")
        .sensitive("acme-corporation");
    let kept = "account-17 of acme-corporation, 2024-06-20";
    let echo = format!(r#"{{"zq-another": ["zq\u002Bthe+key", "/?code=zq-the-code", "zq-password", "{kept}"]}}"#);
    let text = || "key zq+the+key";
    let answers =
        [response(200, JSON, echo), response(200, "text/plain", text()), response(200, "application/x-env", text())];
    let api = Api::answering(api, answers);

    let expected = json!({"[redacted]": ["[redacted]", "/?code=[redacted]", "[redacted]", kept]});
    assert_eq!(api.call(json!({})).await.unwrap().data(), &expected);
    assert_eq!(api.call(json!({})).await.unwrap().data(), "key [redacted]");
    assert_eq!(api.call(json!({})).await.unwrap().attachments()[0].bytes(), b"key [redacted]");
}

#[tokio::test]
async fn the_words_of_its_name_say_whether_a_value_is_a_credential() {
    let credentials = "Authorization X-Auth apikey apiKey2 API_KEY_PROD PGPASSWORD X-Amz-Signature sig JSESSIONID \
                       X-Session-Id passphrase authcode clientSecretValue Cookies X-Workspace-Key Project-Key-Secret";
    let others = "assignee X-Author keyword design passenger projectKey JIRA_PROJECT_KEY X-Auth-Email token_type";
    for (names, expected) in [(credentials, "[redacted]"), (others, "john.smith")] {
        for name in names.split(' ') {
            let api = one("get", "/", json!({}));
            for api in [api.clone().header(name, "john.smith"), api.query(name, "john.smith")] {
                let api = Api::answering(api, [response(200, "text/plain", "john.smith")]);
                assert_eq!(api.call(json!({})).await.unwrap().data(), expected, "{name}");
            }
        }
    }
}

#[tokio::test]
async fn only_a_credential_that_is_a_plain_word_is_kept_at_the_start_of_a_longer_one() {
    let api = one("get", "/", json!({})).secret("postgres").secret("zq-17-zq");
    let api = Api::answering(api, [response(200, "text/plain", "postgresql -ppostgres a%20postgres botzq-17-zqs")]);
    assert_eq!(api.call(json!({})).await.unwrap().data(), "postgresql -p[redacted] a%20[redacted] bot[redacted]s");
}
