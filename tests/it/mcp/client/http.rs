use std::sync::Arc;

use axum::{body::Bytes, response::IntoResponse};
use futures_util::future::join_all;
use http::{HeaderMap, Method, StatusCode, header::CONTENT_TYPE};
use serde_json::{Value, json};
use tokio::sync::Barrier;
use tower_toolcall::{
    Call, Effect, ErrorKind, Tool,
    layer::{RateLimitLayer, RetryLayer},
};
use tower_toolcall_mcp::{Client, Server};

use super::rogue::*;
use crate::{
    mcp::fixture::{client_of, handshake, one, until},
    support::{Act, Upstream, call, definition, ms, secs, send},
};

fn marked(header: &str) -> Value {
    let mark = |kind: &str, header: &str| json!({"type": kind, "x-mcp-header": header});
    let page = json!({"type": "object", "properties": {"size": mark("integer", "Size")}});
    json!({"name": "t", "inputSchema": {"type": "object", "properties": {"owner": mark("string", header), "page": page}}})
}

#[tokio::test]
async fn marked_arguments_are_headers_before_and_after_a_lost_connection() {
    let rogue = Rogue::new(|state, _| if state.calls.len() == 2 { Do::Die } else { say("ok") });
    let rogue = rogue.with_tools([marked("Owner")]).stateless();
    let tools = Client::http(rogue.url(false).await).connect().await.unwrap().tools;
    let mut were_answered = Vec::new();
    for owner in ["ada", "bob", "eve", "zoë\r\nx: y"] {
        were_answered.push(tools.invoke::<String>("t", json!({"owner": owner, "page": {"size": 5}})).await.is_ok());
    }
    assert_eq!(were_answered, [true, false, true, true]);
    for ((headers, _), owner) in rogue.state().calls.iter().zip(["ada", "bob", "eve", "=?base64?em/Dqw0KeDogeQ==?="]) {
        let sent = ["mcp-param-owner", "mcp-param-size", "mcp-name", "mcp-method"].map(|name| &headers[name]);
        assert_eq!(sent, [owner, "5", "t", "tools/call"]);
    }
}

#[tokio::test]
async fn a_write_with_the_wrong_headers_wrote_nothing_and_is_sent_again_with_the_right_ones() {
    let strict = |state: &mut State, _: &Value| match state.calls.last().unwrap().0.get("mcp-param-org") {
        Some(_) => say("ok"),
        None => Do::Refuse(400, rpc_error(-32020, "missing Mcp-Param-Org header")),
    };
    let rogue = Rogue::new(strict).with_tools([marked("Owner")]).stateless();
    let tools = Client::http(rogue.url(false).await).connect().await.unwrap().tools;
    let refused = Call::new(json!({"owner": "ada"}).into());
    let context = refused.context().clone();
    assert_eq!(send(tools.get("t").unwrap(), refused).await.unwrap_err().kind(), ErrorKind::UpstreamError);
    assert!(!context.may_have_written());

    rogue.state().tools = vec![marked("Org")];
    assert_eq!(tools.invoke::<String>("t", json!({"owner": "ada"})).await.unwrap().data(), "ok");
    assert_eq!(rogue.state().calls.len(), 4);
}

#[tokio::test]
async fn calls_do_not_wait_for_each_other() {
    for (count, is_ours) in [(40, true), (100, false)] {
        let barrier = Arc::new(Barrier::new(count));
        let rogue = Rogue::new(|_, _| Do::Ignore).with_tools([write("probe")]);
        let meet = Tool::from_fn(definition(Effect::Writes), move |_, _| {
            let barrier = barrier.clone();
            async move { Ok(barrier.wait().await.is_leader()) }
        });
        let ours = axum::Router::new().fallback_service(Server::new(one(meet)).into_http());
        let url = if is_ours { listen(ours).await } else { rogue.url(false).await };
        let tools = Client::http(url).connect().await.unwrap().tools;
        tokio::select! {
            all = join_all((0..count).map(|_| tools.invoke::<Value>("probe", json!({})))) => {
                assert!(is_ours && all.iter().all(Result::is_ok));
            }
            () = until(|| rogue.state().calls.len() == count) => {}
        }
    }
}

#[tokio::test]
async fn a_write_that_our_server_turns_away_at_its_rate_limit_wrote_nothing() {
    for is_http in [false, true] {
        let upstream = Upstream::new([Act::Answer]);
        let limited = one(upstream.tool(Effect::Writes).layer(RateLimitLayer::new(1, secs(3600))));
        let url = listen(axum::Router::new().fallback_service(Server::new(limited.clone()).into_http())).await;
        let client = || if is_http { Client::http(&url) } else { client_of(limited.clone()) };
        let trusting = client().trust_annotations().connect().await.unwrap().tools;
        send(trusting.get("probe").unwrap(), call(1)).await.unwrap();

        let refused = call(2);
        let context = refused.context().clone();
        let error = send(trusting.get("probe").unwrap(), refused).await.unwrap_err();
        assert_eq!((error.kind(), error.retry_after().is_some()), (ErrorKind::RateLimited, true));
        assert!(context.may_retry(&error) && !context.may_have_written());

        let wary = client().connect().await.unwrap().tools;
        assert_eq!(send(wary.get("probe").unwrap(), call(3)).await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
        assert_eq!(upstream.runs(), 1);
    }
}

/// An older server, with sessions. It forgets the first, and in the second closes a call's stream before the reply.
#[tokio::test]
async fn a_forgotten_session_is_replaced_a_broken_stream_resumed_and_the_session_ended() {
    let log = Arc::new(std::sync::Mutex::new(Vec::<(String, Value)>::new()));
    let noted = log.clone();
    let respond = async move |method: Method, headers: HeaderMap, body: Bytes| {
        let request: Value = serde_json::from_slice(&body).unwrap_or_default();
        let (what, mut log) = (request["method"].as_str().unwrap_or(method.as_str()), noted.lock().unwrap());
        log.push((what.to_owned(), request["id"].clone()));
        let reply = |id: &Value, result| json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string();
        let events = |text: String| ([(CONTENT_TYPE, "text/event-stream")], text).into_response();
        match what {
            "initialize" => {
                let session = log.iter().filter(|(what, _)| what == "initialize").count().to_string();
                ([("mcp-session-id", session)], reply(&request["id"], handshake())).into_response()
            }
            "tools/list" => reply(&request["id"], json!({"tools": [write("t")]})).into_response(),
            "tools/call" if headers["mcp-session-id"] == "1" => StatusCode::NOT_FOUND.into_response(),
            "tools/call" => events("id: e7\nretry: 1\ndata:\n\n".into()),
            "GET" if headers.get("last-event-id").is_some_and(|id| id == "e7") => {
                let (_, id) = log.iter().rfind(|(what, _)| what == "tools/call").unwrap();
                events(format!("data: {}\n\n", reply(id, json!({"content": [{"type": "text", "text": "ok"}]}))))
            }
            "notifications/initialized" | "DELETE" => StatusCode::ACCEPTED.into_response(),
            _ => StatusCode::METHOD_NOT_ALLOWED.into_response(),
        }
    };
    let url = listen(axum::Router::new().fallback(move |method, headers, body| {
        let respond = respond.clone();
        async move { respond(method, headers, body).await }
    }));
    let tools = Client::http(url.await).connect().await.unwrap().tools.layer(RetryLayer::new().backoff(ms(1), ms(1)));
    assert_eq!(ask(&tools, "t").await.unwrap(), "ok");
    drop(tools);
    let count = |wanted: &str| log.lock().unwrap().iter().filter(|(what, _)| what == wanted).count();
    until(|| count("DELETE") == 2).await;
    assert_eq!(count("tools/call"), 2);
}
