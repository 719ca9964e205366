//! The console over plain HTTP. `.ci/console` drives it in a browser.

use reqwest::Method;
use serde_json::json;
use wiremock::ResponseTemplate;

use crate::fixture::{Folder, Gateway, Shop, order, refund, status};

const TOKEN: &str = "of-the:console";

fn settings(shop: &Shop, token: &str) -> String {
    let rest = shop.settings(
        "headers = { X-Key = \"key-of-the-shop\" }\n[callers.support]\ntoken = \"of-a-caller\"\n\
         [[policy]]\nmatch = \"shop-createRefund\"\napproval = true\n",
    );
    format!("console_token = \"{token}\"\n{rest}")
}

async fn as_caller(gateway: &Gateway, function: &str, arguments: serde_json::Value) -> serde_json::Value {
    crate::fixture::envelope(gateway.post(function, arguments).bearer_auth("of-a-caller")).await
}

#[tokio::test]
async fn only_its_own_token_opens_it_and_that_token_opens_nothing_else() {
    let shop = Shop::start().await;
    let folder = Folder::with(&settings(&shop, TOKEN));
    let gateway = folder.serve().await;
    let page = || gateway.get("/console");
    for (request, expected) in [
        (page(), 401),
        (page().bearer_auth("of-a-caller"), 401),
        (page().bearer_auth("of-the"), 401),
        (page().basic_auth(TOKEN, Some("")), 401),
        (page().bearer_auth(TOKEN), 200),
        (page().basic_auth("anybody", Some(TOKEN)), 200),
        (gateway.get("/tools").bearer_auth(TOKEN), 401),
    ] {
        assert_eq!(status(request).await, expected);
    }
    assert!(!gateway.summary().contains(TOKEN));

    gateway.reloads_after(|| folder.write("toolcall.toml", settings(&shop, "a-new-token"))).await;
    assert_eq!([status(page().bearer_auth(TOKEN)).await, status(page().bearer_auth("a-new-token")).await], [401, 200]);
}

#[tokio::test]
async fn with_no_token_in_the_file_one_is_made_and_printed() {
    let shop = Shop::start().await;
    let folder = Folder::with(&shop.settings(""));
    let gateway = folder.serve().await;
    let summary = gateway.summary();
    let token = summary.lines().find(|line| line.contains("/console")).unwrap().split_whitespace().next_back().unwrap();
    assert_eq!(status(gateway.get("/console")).await, 401);
    assert_eq!(status(gateway.get("/console").bearer_auth(token)).await, 200);
    assert!(!gateway.log().contains(token));
}

#[tokio::test]
async fn neither_a_caller_nor_another_origin_nor_a_link_can_approve() {
    let shop = Shop::start().await;
    let folder = Folder::with(&settings(&shop, TOKEN));
    let gateway = folder.serve().await;
    let held = as_caller(&gateway, "shop-createRefund", refund(100)).await;
    let path = format!("/console/approvals/{}/approve", held["error"]["approvalId"].as_str().unwrap());
    let post = || gateway.request(Method::POST, &path).bearer_auth(TOKEN);
    for (request, expected) in [
        (gateway.request(Method::POST, &path).bearer_auth("of-a-caller"), 401),
        (gateway.get(&path).bearer_auth(TOKEN), 405),
        (post().header("origin", "http://127.0.0.1:1"), 403),
        (post().header("origin", "https://other.example"), 403),
        (post().header("origin", "null"), 403),
        (post().header("sec-fetch-site", "same-site"), 403),
    ] {
        assert_eq!(status(request).await, expected);
    }
    assert_eq!(as_caller(&gateway, "shop-createRefund", refund(100)).await, held);

    assert_eq!(status(post().header("origin", &gateway.url).header("sec-fetch-site", "same-origin")).await, 200);
    assert_eq!(status(post()).await, 409);
    assert_eq!(as_caller(&gateway, "shop-createRefund", refund(100)).await["success"], true);
}

#[tokio::test]
async fn it_shows_repairs_errors_and_an_open_circuit_and_no_secret() {
    let shop = Shop::start().await;
    shop.answer("/files/a", ResponseTemplate::new(400).set_body_string("<b>key-of-the-shop</b> is wrong"), 1).await;
    shop.answer("/orders/7", ResponseTemplate::new(503), u64::MAX).await;
    let folder = Folder::with(&settings(&shop, TOKEN));
    let gateway = folder.serve().await;
    as_caller(&gateway, "shop-getOrder", json!({"id": "8"})).await;
    as_caller(&gateway, "shop-getFile", json!({"name": "a"})).await;
    as_caller(&gateway, "shop-createRefund", refund(999_999)).await;
    as_caller(&gateway, "shop-createRefund", json!({"body": {"note": "of-a-caller", "key-of-the-shop": TOKEN}})).await;
    crate::fixture::until(async || {
        as_caller(&gateway, "shop-getOrder", order()).await["error"]["code"] == "CIRCUIT_OPEN"
    })
    .await;

    let response = gateway.get("/console").bearer_auth(TOKEN).send().await.unwrap();
    assert!(response.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    let page = response.text().await.unwrap();
    for shown in
        ["Repaired: from_string", "&lt;b&gt;[redacted]", "INVALID_ARGUMENTS", "50000", "APPROVAL_REQUIRED", ">open<"]
    {
        assert!(page.contains(shown), "{shown}: {page}");
    }
    for secret in ["key-of-the-shop", "of-a-caller", TOKEN] {
        assert!(!page.contains(secret), "{secret}: {page}");
    }
}
