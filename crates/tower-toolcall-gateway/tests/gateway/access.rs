//! Callers, their tokens, and requests from web pages.

use serde_json::json;

use crate::fixture::{Folder, Shop, order, refund, status};

const CALLERS: &str = r#"
[callers.support]
token = "support-token"
allow = ["shop-get*"]
[callers.finance]
token = "finance-token"
"#;

#[tokio::test]
async fn a_caller_needs_its_token_and_has_only_what_it_is_allowed() {
    let shop = Shop::start().await;
    let folder = Folder::with(&shop.settings(CALLERS));
    let mut gateway = folder.serve().await;
    for token in [None, Some(""), Some("support-toke"), Some("support-token2")] {
        gateway.token = token;
        for path in ["/tools", "/tools/", "/tools/shop-getOrder", "/mcp", "/mcp/", "/metrics"] {
            assert_eq!(status(gateway.get(path)).await, 401, "{path}");
        }
        assert_eq!(status(gateway.get("/health")).await, 200);
    }

    gateway.token = Some("support-token");
    assert_eq!(gateway.names().await, ["shop-getFile", "shop-getOrder"]);
    assert_eq!(gateway.mcp().connect().await.unwrap().tools.len(), 2);
    assert_eq!(gateway.code("shop-createRefund", refund(1)).await, "UNKNOWN_FUNCTION");
    assert_eq!(gateway.code("shop-getOrder", order()).await, "OK");
    assert_eq!(status(gateway.get("/metrics")).await, 200);

    gateway.token = Some("finance-token");
    assert_eq!(gateway.code("shop-createRefund", refund(1)).await, "OK");
    let sent = shop.0.received_requests().await.unwrap();
    assert!(sent.len() == 2 && sent.iter().all(|request| !request.headers.contains_key("authorization")));

    // Behind a proxy, the host is whatever the gateway is known as.
    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    let over_mcp = || {
        let request = gateway.request(reqwest::Method::POST, "/mcp").header("host", "tools.example.com");
        request.header("accept", "application/json, text/event-stream").json(&list)
    };
    assert_eq!(status(over_mcp()).await, 200);
    assert_eq!(status(over_mcp().header("origin", "https://other.example.com")).await, 403);
}

#[tokio::test]
async fn with_no_callers_a_foreign_host_or_origin_is_refused_on_every_path() {
    let shop = Shop::start().await;
    let folder = Folder::with(&shop.settings(""));
    let gateway = folder.serve().await;
    let foreign = [
        ("host", "example.com"),
        ("host", "localhost.example.com"),
        ("origin", "http://example.com"),
        ("origin", "null"),
    ];
    for (name, value) in foreign {
        for path in ["/tools", "/mcp", "/health", "/metrics", "/console", "/nothing"] {
            assert_eq!(status(gateway.get(path).header(name, value)).await, 403, "{path} with {value}");
        }
        assert_eq!(status(gateway.post("shop-createRefund", refund(1)).header(name, value)).await, 403);
    }
    assert_eq!(shop.count("/refunds").await, 0);
    assert_eq!(
        status(gateway.get("/tools").header("host", "[::1]:80").header("origin", "http://localhost:6274")).await,
        200
    );
}
