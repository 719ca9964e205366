//! SIGTERM, while work is under way.

use std::time::Duration;

use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::json;

use crate::{
    fixture::{Folder, Shop, code, envelope, ok, refund, until},
    mcp_server,
};

#[tokio::test]
async fn a_running_write_is_answered_and_one_whose_client_left_is_recorded() {
    let shop = Shop::start().await;
    shop.answer("/refunds", ok().set_delay(Duration::from_secs(2)), 1).await;
    shop.answer("/refunds", ok().set_delay(Duration::from_secs(4)), 1).await;
    let folder = Folder::with(&shop.settings(""));
    let mut gateway = folder.serve().await;
    let waiting = tokio::spawn(envelope(gateway.post("shop-createRefund", refund(1))));
    until(async || shop.count("/refunds").await == 1).await;
    let leaving = tokio::spawn(envelope(gateway.post("shop-createRefund", refund(2))));
    until(async || shop.count("/refunds").await == 2).await;
    leaving.abort();

    gateway.signal(Signal::TERM);
    assert_eq!(code(&waiting.await.unwrap()), "OK");
    assert!(gateway.ended().await.success());
    assert_eq!(folder.serve().await.code("shop-createRefund", refund(2)).await, "OK");
    assert_eq!(shop.count("/refunds").await, 2);
}

#[tokio::test]
async fn a_subscription_is_ended_and_no_process_is_left() {
    let folder = Folder::with(&mcp_server::settings(""));
    let mut gateway = folder.serve().await;
    let process = gateway.call("git-repo_about", json!({})).await["data"]["pid"].as_i64().unwrap();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"notifications": {"toolsListChanged": true}, "_meta": meta});
    let listen =
        (gateway.request(reqwest::Method::POST, "/mcp").header("accept", "application/json, text/event-stream"))
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", "subscriptions/listen")
            .json(&json!({"jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": params}));
    let subscription = listen.send().await.unwrap().error_for_status().unwrap();

    gateway.signal(Signal::TERM);
    // A response that was cut off when the process gave up waiting would be an error here.
    assert!(subscription.text().await.unwrap().contains("acknowledged"));
    assert!(gateway.ended().await.success());
    until(async || test_kill_process(Pid::from_raw(process as i32).unwrap()).is_err()).await;
}

#[tokio::test]
async fn a_second_signal_stops_at_once_and_the_write_is_not_repeated() {
    let shop = Shop::start().await;
    shop.answer("/refunds", ok().set_delay(Duration::from_secs(300)), 1).await;
    let folder =
        Folder::with(&shop.settings(
            "[[policy]]\nmatch = \"*\"\nidempotency = { wait = \"100ms\", lease = \"1s\" }\ntimeout = \"3s\"",
        ));
    let mut gateway = folder.serve().await;
    tokio::spawn(gateway.post("shop-createRefund", refund(1)).send());
    until(async || shop.count("/refunds").await == 1).await;
    gateway.signal(Signal::TERM);
    gateway.logs("stopping once").await;
    gateway.signal(Signal::TERM);
    assert!(!gateway.ended().await.success());
    assert_eq!(folder.serve().await.code("shop-createRefund", refund(1)).await, "OUTCOME_UNKNOWN");
    assert_eq!(shop.count("/refunds").await, 1);
}
