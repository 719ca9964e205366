//! Logs, metrics and traces.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{Folder, Shop, order, refund};

#[tokio::test]
async fn calls_are_logged_counted_and_traced_without_their_arguments() {
    let (shop, collector) = (Shop::start().await, Shop::start().await);
    let folder = Folder::with(&shop.settings(""));
    let endpoint = collector.0.uri();
    let mut gateway = folder.serve_with(&["--log-format", "json"], &[("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)]).await;
    gateway.call("shop-getOrder", order()).await;
    gateway.call("shop-getFile", json!({"name": "private-name"})).await;
    gateway.call("shop-createRefund", refund(1)).await;

    let metrics = gateway.get("/metrics").send().await.unwrap().text().await.unwrap();
    for line in [
        r#"tower_toolcall_calls_total{gen_ai_tool_name="shop-getOrder"} 1"#,
        r#"toolcall_source_served{source="shop"} 1"#,
    ] {
        assert!(metrics.lines().any(|found| found == line), "{metrics}");
    }
    gateway.signal(Signal::TERM);
    gateway.ended().await;

    let events = Vec::from_iter(gateway.log().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let write = events.iter().find(|event| event["message"] == "call succeeded").unwrap();
    assert_eq!([&write["function"], &write["caller"]], ["shop-createRefund", "local"]);
    let traces = collector.requests("/v1/traces").await.into_iter().flat_map(|request| request.body);
    let traces = String::from_utf8_lossy(&Vec::from_iter(traces)).into_owned();
    assert!(traces.contains("execute_tool shop-getFile"));
    assert!(![traces, gateway.log(), metrics].concat().contains("private-name"));
}
