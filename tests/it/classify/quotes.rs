//! The start of an error's body, for the model.

use reqwest::RequestBuilder;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};
use tower_toolcall::{Effect, Error, QuoteErrors, SendWrite};
use wiremock::ResponseTemplate;

use super::upstream::*;

const REFUSED: &str = "The request was refused. (HTTP 409)";

async fn read(request: RequestBuilder) -> Result<Value, Error> {
    Ok(request.quote_errors([409, 429, 500]).send().await?.json().await?)
}

async fn write(request: RequestBuilder) -> Result<Value, Error> {
    Ok(request.quote_errors([409, 429, 500]).send_write().await?.json().await?)
}

fn saying(status: u16, body: impl AsRef<[u8]>) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_bytes(body.as_ref())
}

async fn message_for(body: impl AsRef<[u8]>) -> String {
    let server = serve([saying(409, body)]).await;
    read(client().get(server.uri())).await.unwrap_err().message().to_owned()
}

#[tokio::test]
async fn a_refusal_is_quoted_for_a_read_and_for_a_write() {
    let server = serve([saying(409, "the order is still pending\n")]).await;
    let expected = failure("UPSTREAM_ERROR", &format!("{REFUSED} The service said: the order is still pending"), false);
    assert_eq!(envelope(&tool(Effect::ReadOnly, &server.uri(), read).0).await, expected);
    assert_eq!(envelope(&tool(Effect::Writes, &server.uri(), write).0).await, expected);
}

#[tokio::test]
async fn other_statuses_are_not_quoted() {
    let server = serve([status(401), ok()]).await;
    let (tool, _) = tool(Effect::Writes, &server.uri(), write);
    assert_eq!(envelope(&tool).await, failure("DENIED", "This is not permitted. (HTTP 401)", false));
    assert_eq!(envelope(&tool).await["data"]["high"], 14);
}

#[tokio::test]
async fn a_quoted_error_says_the_same_about_a_write() {
    let server = serve([saying(429, "slow down").insert_header("retry-after", "7")]).await;
    let limited = envelope(&tool(Effect::Writes, &server.uri(), write).0).await;
    assert_eq!(limited["error"]["code"], "RATE_LIMITED");
    assert_eq!(limited["error"]["retryAfterSeconds"], 7);

    let server = serve([saying(429, "slow down"), saying(500, "the ledger is locked"), ok()]).await;
    let unknown = envelope(&tool(Effect::Writes, &server.uri(), write).0.layer(retry())).await;
    assert_eq!(unknown["error"]["code"], "OUTCOME_UNKNOWN");
    assert!(unknown["error"]["message"].as_str().unwrap().ends_with("the ledger is locked"), "{unknown}");
    assert_eq!(requests(&server).await, 2);
}

#[tokio::test]
async fn the_quote_is_one_short_line_of_text() {
    let said = |text: &str| format!("{REFUSED} The service said: {text}");
    assert_eq!(message_for("{\r\n\t\"why\": \"held\"\x1b\n}").await, said(r#"{ "why": "held" }"#));
    assert_eq!(message_for("€".repeat(1 << 20)).await, said(&format!("{}…", "€".repeat(341))));
    assert_eq!(message_for(b"d\xe9j\xe0 pay\xe9").await, said("d�j� pay�"));
    assert_eq!(message_for(" \n").await, REFUSED);
    assert_eq!(message_for(b"\x1f\x8b\x08\0\0\0").await, REFUSED);
}

#[tokio::test]
async fn a_body_that_stalls_or_breaks_off_is_quoted_as_far_as_it_came() {
    for then in [Then::Stall, Then::Close] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (tool, _) = tool(Effect::Writes, &format!("http://{}", listener.local_addr().unwrap()), write);
        let serving = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            let mut head = BufReader::new(&mut stream).lines();
            while head.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
            stream.write_all(b"HTTP/1.1 409 Conflict\r\ncontent-length: 99\r\n\r\nthe order is").await.unwrap();
            (then == Then::Stall).then_some(stream)
        };
        let (envelope, _held) = tokio::join!(envelope(&tool), serving);
        assert_eq!(envelope, failure("UPSTREAM_ERROR", &format!("{REFUSED} The service said: the order is"), false));
    }
}
