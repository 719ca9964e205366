use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};
use tokio::net::TcpListener;
use tower_toolcall::{Effect, ErrorKind, Tools, layer::RetryLayer};
use tower_toolcall_mcp::{Client, Server};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::any};

use super::fixture::{client_of_script, handshake, listed, one};
use crate::support::{Act, Upstream, ms};

async fn kind_of(tools: &Tools, name: &str) -> ErrorKind {
    tools.invoke::<Value>(name, json!({})).await.unwrap_err().kind()
}

/// A server that dies in its first call, and answers each later one with its number.
fn dying() -> Client {
    let calls = AtomicUsize::new(0);
    client_of_script(move |method, _| match method {
        "tools/list" => Some(json!({"tools": [listed("t")]})),
        _ => Some(calls.fetch_add(1, SeqCst) + 1)
            .filter(|call| *call > 1)
            .map(|call| json!({"content": [], "structuredContent": {"call": call}})),
    })
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_under_way_is_not_sent_again_and_a_read_is() {
    let writes = dying().connect().await.unwrap().tools.layer(RetryLayer::new());
    assert_eq!(kind_of(&writes, "t").await, ErrorKind::OutcomeUnknown);
    assert_eq!(writes.invoke::<Value>("t", json!({})).await.unwrap().data()["call"], 2);

    let reads = dying().trust_annotations().connect().await.unwrap().tools.layer(RetryLayer::new());
    assert_eq!(reads.invoke::<Value>("t", json!({})).await.unwrap().data()["call"], 2);
}

#[tokio::test]
async fn a_write_that_never_left_is_not_in_doubt() {
    let upstream = Upstream::new([Act::Answer]);
    let app = axum::Router::new().fallback_service(Server::new(one(upstream.tool(Effect::Writes))).into_http());
    let serve = |listener| tokio::spawn(axum::serve(listener, app.clone()).into_future());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let server = serve(listener);
    let tools = Client::http(format!("http://{address}/mcp")).connect().await.unwrap().tools;

    server.abort();
    server.await.unwrap_err();
    // The first finds the session dead, and the second cannot open another.
    assert_eq!(kind_of(&tools, "probe").await, ErrorKind::NetworkError);
    assert_eq!(kind_of(&tools, "probe").await, ErrorKind::NetworkError);

    serve(TcpListener::bind(address).await.unwrap());
    assert_eq!(*tools.invoke::<u32>("probe", json!({})).await.unwrap().data(), 1);
}

#[tokio::test]
async fn a_response_that_breaks_off_leaves_a_write_in_doubt() {
    let (server, calls) = (MockServer::start().await, std::sync::Arc::new(AtomicUsize::new(0)));
    let counted = calls.clone();
    let respond = move |request: &wiremock::Request| {
        let request: Value = request.body_json().unwrap_or_default();
        let answer = |result| json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
        match request["method"].as_str() {
            Some("initialize") => ResponseTemplate::new(200).set_body_json(answer(handshake())),
            Some("notifications/initialized") => ResponseTemplate::new(202),
            Some("tools/list") => ResponseTemplate::new(200).set_body_json(answer(json!({"tools": [listed("t")]}))),
            Some("tools/call") => {
                counted.fetch_add(1, SeqCst);
                ResponseTemplate::new(200).set_body_raw("data: {\"jsonrpc\"", "text/event-stream")
            }
            _ => ResponseTemplate::new(400),
        }
    };
    Mock::given(any()).respond_with(respond).mount(&server).await;
    let tools =
        Client::http(server.uri()).connect().await.unwrap().tools.layer(RetryLayer::new().backoff(ms(1), ms(1)));
    let error = tools.invoke::<Value>("t", json!({})).await.unwrap_err();
    assert_eq!((error.kind(), error.cause_kind()), (ErrorKind::OutcomeUnknown, ErrorKind::NetworkError));
    assert_eq!(calls.load(SeqCst), 1);
}

#[tokio::test]
async fn headers_are_sent_and_a_refusal_is_denied() {
    let server = MockServer::start().await;
    Mock::given(any()).respond_with(ResponseTemplate::new(401)).mount(&server).await;
    let client = Client::http_with_headers(server.uri(), [(http::header::AUTHORIZATION, "Bearer a".parse().unwrap())]);
    assert_eq!(client.connect().await.unwrap_err().kind(), ErrorKind::Denied);
    assert_eq!(server.received_requests().await.unwrap()[0].headers["authorization"], "Bearer a");
}

#[cfg(unix)]
#[tokio::test]
async fn a_child_process_that_dies_is_started_again() {
    const SERVER: &str = r#"
        while read -r line; do
            id=${line#*\"id\":}
            case $line in
                *'"initialize"'*) result=$HANDSHAKE ;;
                *tools/list*) result=$LIST ;;
                *notifications/*) continue ;;
                *'"pid"'*) result='{"content":[{"type":"text","text":"'$$'"}]}' ;;
                *) exit ;;
            esac
            printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%,*}" "$result"
        done"#;
    let mut command = std::process::Command::new("sh");
    command.args(["-c", SERVER]).env("HANDSHAKE", handshake().to_string());
    command.env("LIST", json!({"tools": [listed("pid"), listed("die")]}).to_string());
    let tools = Client::stdio(command).connect().await.unwrap().tools;
    let pid = async || tools.invoke::<String>("pid", json!({})).await.unwrap().into_data();

    let first = pid().await;
    assert_eq!(pid().await, first);
    assert_eq!(kind_of(&tools, "die").await, ErrorKind::OutcomeUnknown);
    assert_ne!(pid().await, first);
}
