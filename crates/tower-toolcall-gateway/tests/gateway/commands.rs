//! `check`, `call`, and `serve` with no file.

use serde_json::json;
use wiremock::ResponseTemplate;

use crate::{
    fixture::{Folder, SHOP, Shop, code, names, order, refund},
    mcp_server,
};

#[tokio::test]
async fn check_lists_the_functions_and_what_was_skipped_and_calls_nothing() {
    let shop = Shop::start().await;
    let policies = "[[policy]]\nmatch = \"shop-search*\"\neffect = \"read_only\"\ntimeout = \"5s\"\n\
        [[policy]]\nmatch = \"*-searchProducts\"\ntimeout = \"7s\"\n[[policy]]\nmatch = \"git-leak\"\nenabled = false";
    let folder = Folder::with(&shop.settings(&mcp_server::settings(policies)));
    let checked = folder.run(&["check", "--json"]).await;
    let report = checked.json();
    assert!(checked.is_success);
    let served = [
        "git-repo_about",
        "git-repo_commit",
        "shop-createRefund",
        "shop-getFile",
        "shop-getOrder",
        "shop-searchProducts",
    ];
    assert_eq!(names(&report["tools"]), served);
    assert_eq!(names(&report["skipped"]), ["git-leak", "git-broken"]);
    let (about, search) = (&report["tools"][0], &report["tools"][5]);
    assert_eq!((&about["effect"], about.get("method")), (&json!("writes"), None));
    assert_eq!([&search["effect"], &search["method"], &search["path"]], ["read_only", "POST", "/search"]);
    assert_eq!(search["policy"], json!({"effect": "read_only", "timeout": "7s"}));
    assert_eq!(report["tools"][4]["parameters"]["required"], json!(["id"]));

    let text = folder.run(&["check"]).await.stdout;
    assert!(text.contains("GET /orders/{id}") && text.contains("git-broken: "), "{text}");
    assert!(shop.0.received_requests().await.unwrap().is_empty() && !folder.path("toolcall.db").exists());
}

#[tokio::test]
async fn check_points_out_a_very_large_definition() {
    let folder = Folder::empty();
    let values = json!(Vec::from_iter((0..2000).map(|n| format!("file-{n}"))));
    folder.write("shop.yaml", SHOP.replace("{type: string}", &format!("{{type: string, enum: {values}}}")));
    let checked = folder.run(&["check", "--openapi", "shop.yaml", "--base-url", "http://127.0.0.1:9"]).await;
    let large = checked.stdout.split_once("Very large").unwrap_or_else(|| panic!("{checked:?}")).1;
    assert!(checked.is_success && large.contains("getFile") && !large.contains("getOrder"));
}

#[tokio::test]
async fn call_is_checked_and_under_every_policy() {
    let shop = Shop::start().await;
    let more = "[callers.support]\ntoken = \"support-token\"\nallow = \"shop-getFile\"\n\
        [[policy]]\nmatch = \"shop-createRefund\"\napproval = { path = \"/body/cents\", above = 100 }";
    let folder = Folder::with(&shop.settings(more));
    let repaired = folder.run(&["call", "shop-getOrder", "{'id': '7'}"]).await;
    assert_eq!((repaired.is_success, repaired.json()), (true, json!({"success": true, "data": {"ok": true}})));
    for (name, cents, expected) in [
        ("shop-createRefund", 100, "OK"),
        ("shop-createRefund", 100, "OK"),
        ("shop-createRefund", 101, "APPROVAL_REQUIRED"),
        ("shop-createRefund", 999_999, "INVALID_ARGUMENTS"),
        ("shop-create_refund", 1, "UNKNOWN_FUNCTION"),
    ] {
        let called = folder.run(&["call", name, &refund(cents).to_string()]).await;
        assert_eq!((code(&called.json()), called.is_success), (expected, expected == "OK"));
    }
    assert_eq!(shop.count("/refunds").await, 2);
    assert!(folder.path("toolcall.db").exists());
}

#[tokio::test]
async fn a_write_of_unknown_outcome_is_not_repeated_by_a_later_process() {
    let shop = Shop::start().await;
    shop.answer("/refunds", ResponseTemplate::new(504), 1).await;
    let folder = Folder::with(&shop.settings(""));
    for arguments in [r#"{"body": {"cents": 5}}"#, r#"{"body": {"cents": "5"}}"#] {
        assert_eq!(code(&folder.run(&["call", "shop-createRefund", arguments]).await.json()), "OUTCOME_UNKNOWN");
    }
    assert_eq!(shop.count("/refunds").await, 1);
}

#[tokio::test]
async fn one_api_is_served_with_no_file_from_a_path_or_a_url() {
    let shop = Shop::start().await;
    shop.answer("/shop.yaml", ResponseTemplate::new(200).set_body_string(format!("{SHOP}servers: [{{url: /}}]")), 1)
        .await;
    let (folder, base) = (Folder::empty(), shop.0.uri());
    let url = format!("{base}/shop.yaml");
    for arguments in [&["--openapi", "shop.yaml", "--base-url", &base][..], &["--openapi", &url]] {
        let gateway = folder.serve_with(arguments, &[]).await;
        assert!(gateway.summary().contains(&format!(r#""url":"{}/mcp""#, gateway.url)));
        let tools = gateway.mcp().connect().await.unwrap().tools;
        assert_eq!(*tools.invoke::<serde_json::Value>("getOrder", order()).await.unwrap().data(), json!({"ok": true}));
    }
    assert_eq!(shop.count("/orders/7").await, 2);
    assert!(folder.path(".local/share/toolcall/toolcall.db").exists() && !folder.path("toolcall.db").exists());
}
