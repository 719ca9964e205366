//! The gate as a client of HTTP or MCP meets it.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use axum::body::{Body, to_bytes};
use http::Request;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncWriteExt, duplex, sink},
    time::{Instant, sleep, timeout},
};
use tower::ServiceExt;
use tower_toolcall::{Caller, Effect, Envelope, Reply, Tool, Tools, layer::GateLayer};
use tower_toolcall_mcp::Server;

use super::Shop;
use crate::{
    mcp::{
        fixture::{Wire, call, client_of_script, one, text},
        http as over_http,
    },
    support::{Act, after, code_of, definition, secs},
};

async fn post(shop: &Shop, key: Option<&str>) -> (u16, Value) {
    let request = Request::post("/probe").header("content-type", "application/json").extension(Caller::from("support"));
    let request = key.into_iter().fold(request, |request, key| request.header("idempotency-key", key));
    let service = Tools::new().tool(shop.tool.clone()).into_http();
    let (head, body) = service.oneshot(request.body(Body::from(r#"{"n": 7}"#)).unwrap()).await.unwrap().into_parts();
    (head.status.as_u16(), serde_json::from_slice(&to_bytes(Body::new(body), usize::MAX).await.unwrap()).unwrap())
}

#[tokio::test(start_paused = true)]
async fn over_http_a_call_waits_for_approval_and_a_client_that_left_gets_its_result() {
    let shop = Shop::behind(GateLayer::new().approval_when(|_, _| true), Effect::Writes, [after(secs(2), Act::Answer)]);
    let (status, held) = post(&shop, None).await;
    assert_eq!(
        (status, &held["error"]["code"], &held["error"]["retryable"]),
        (403, &json!("APPROVAL_REQUIRED"), &json!(false))
    );
    let read = serde_json::from_value::<Envelope>(held.clone()).unwrap().into_result().unwrap_err();
    assert_eq!((read.approval_id(), read.job_id()), (held["error"]["approvalId"].as_str(), None));
    shop.operator.approve(read.approval_id().unwrap(), "ada").await.unwrap();

    timeout(secs(1), post(&shop, None)).await.unwrap_err();
    let (status, repeat) = post(&shop, None).await;
    assert_eq!((status, &repeat), (200, &json!({"success": true, "data": 1, "earlier": Reply::EARLIER})));
    assert!(serde_json::from_value::<Envelope>(repeat).unwrap().result().unwrap().is_earlier());
    assert_eq!((post(&shop, None).await.0, shop.upstream.runs()), (403, 1));
}

#[tokio::test(start_paused = true)]
async fn over_http_a_key_makes_a_prompt_repeat_the_same_write() {
    let shop = Shop::new([Act::Answer]);
    for (key, run) in [(Some("a"), 1), (Some("a"), 1), (None, 2), (None, 3), (Some("b"), 4)] {
        assert_eq!(post(&shop, key).await, (200, json!({"success": true, "data": run})));
    }
}

#[tokio::test(start_paused = true)]
async fn over_mcp_a_call_waits_for_approval_and_a_client_that_cancelled_gets_its_result() {
    let gate = GateLayer::new().allow_anonymous().approval_when(|_, _| true);
    let shop = Shop::behind(gate, Effect::Writes, [after(secs(2), Act::Answer)]);
    let mut wire = Wire::to(one(shop.tool.clone()));
    let held = text(&wire.call("probe", json!({})).await);
    shop.operator.approve(held["error"]["approvalId"].as_str().unwrap(), "ada").await.unwrap();

    let mut given_up = call("probe", json!({}));
    given_up["id"] = 2.into();
    wire.send(given_up).await;
    sleep(secs(1)).await;
    wire.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 2}})).await;
    sleep(secs(5)).await;
    let repeat = wire.call("probe", json!({})).await;
    assert_eq!((text(&repeat), &repeat["content"][1]["text"]), (json!(1), &json!(Reply::EARLIER)));
    assert_eq!((&repeat["isError"], shop.upstream.runs()), (&json!(false), 1));
}

#[tokio::test(start_paused = true)]
async fn over_mcp_and_http_a_client_that_cancels_and_keeps_its_connection_gets_its_result() {
    for (sender, id, expected) in [("support", 1, "earlier 1"), ("support", 2, "2"), ("another", 1, "2")] {
        let shop = Shop::new([after(secs(2), Act::Answer), Act::Answer]);
        let service = Server::new(one(shop.tool.clone())).into_http();
        let post = |caller: &str, message: Value| {
            let mut request = over_http::post(&message);
            request.extensions_mut().insert(Caller::from(caller));
            request
        };
        let giving_up = async {
            sleep(secs(1)).await;
            let cancel = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}});
            assert_eq!(service.clone().oneshot(post(sender, cancel)).await.unwrap().status(), 202);
        };
        let first = over_http::answer(&service, post("support", call("probe", json!({"n": 7}))));
        assert_eq!(text(&tokio::join!(first, giving_up).0["result"]), 1);
        let start = Instant::now();
        assert_eq!(shop.order().await, expected, "request {id} of {sender}");
        assert!(start.elapsed() < secs(1));
    }
}

#[tokio::test(start_paused = true)]
async fn on_stdio_a_client_that_closes_its_end_during_a_write_has_left_but_a_pipe_has_not() {
    for (closes_after, expected) in [(1, "earlier 1"), (0, "2")] {
        let shop = Shop::new([after(secs(2), Act::Answer), Act::Answer]);
        let (mut near, far) = duplex(1 << 16);
        let serving = tokio::spawn(Server::new(one(shop.tool.clone())).on_behalf_of("support").serve(far, sink()));
        near.write_all(format!("{}\n", call("probe", json!({"n": 7}))).as_bytes()).await.unwrap();
        sleep(secs(closes_after)).await;
        drop(near);
        serving.await.unwrap().unwrap();
        assert_eq!(shop.order().await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn over_mcp_an_earlier_result_says_so_and_still_fits_its_schema() {
    for has_room in [true, false] {
        let schema = json!({"type": "object", "properties": {"id": {}}, "additionalProperties": has_room});
        let tool = Tool::from_fn(definition(Effect::Writes).with_returns(schema), |_, _| async {
            sleep(secs(6)).await;
            Ok(json!({"id": 1}))
        });
        let mut wire = Wire::to(one(tool.layer(GateLayer::new().allow_anonymous())));
        assert_eq!(wire.call("probe", json!({})).await["structuredContent"], json!({"id": 1}));
        let repeat = wire.call("probe", json!({})).await;
        let expected = if has_room { json!({"id": 1, "$earlier": Reply::EARLIER}) } else { json!({"id": 1}) };
        assert_eq!((&repeat["isError"], &repeat["structuredContent"]), (&json!(false), &expected));
        assert_eq!(repeat["content"][1]["text"], Reply::EARLIER);
    }
}

#[tokio::test]
async fn a_tools_own_error_that_is_passed_on_lets_the_call_run_again() {
    for (is_passed_on, expected) in [(true, ["UPSTREAM_ERROR", "OK"]), (false, ["OUTCOME_UNKNOWN"; 2])] {
        let commits = AtomicU32::new(0);
        let client = client_of_script(move |method, _| {
            Some(match method {
                "tools/list" => json!({"tools": [{"name": "commit", "inputSchema": {"type": "object"}}]}),
                _ => {
                    json!({"content": [{"type": "text", "text": "A hook ran."}], "isError": commits.fetch_add(1, SeqCst) == 0})
                }
            })
        });
        let client = if is_passed_on { client.pass_on_errors() } else { client };
        let tools = client.connect().await.unwrap().tools.layer(GateLayer::new().allow_anonymous());
        let commit = async || code_of(tools.invoke::<Value>("commit", json!({})).await);
        assert_eq!([commit().await, commit().await], expected);
    }
}
