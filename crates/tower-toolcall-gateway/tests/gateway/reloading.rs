//! The file changes while the gateway runs.

use std::{fs, os::unix::fs::symlink, time::Duration};

use rustix::process::Signal;
use serde_json::json;
use wiremock::ResponseTemplate;

use crate::{
    fixture::{Folder, SHOP, Shop, code, envelope, ok, order, refund, until},
    mcp_server,
};

const APPROVAL: &str = "[[policy]]\nmatch = \"shop-createRefund\"\napproval = true\n";

#[tokio::test]
async fn a_changed_policy_applies_and_a_bad_file_does_not() {
    let shop = Shop::start().await;
    let above =
        |cents| shop.settings(&APPROVAL.replace("true", &format!("{{ path = \"/body/cents\", above = {cents} }}")));
    let folder = Folder::with(&above(100));
    let gateway = folder.serve().await;
    assert_eq!(gateway.code("shop-createRefund", refund(50)).await, "OK");
    gateway.reloads_after(|| folder.write("toolcall.toml", above(10))).await;
    assert_eq!(gateway.code("shop-createRefund", refund(50)).await, "APPROVAL_REQUIRED");

    for bad in
        [above(100).replace("createRefund", "createRefnud"), above(100).replace("approval", "aproval"), String::new()]
    {
        gateway.reloads_after(|| folder.write("toolcall.toml", bad)).await;
        assert_eq!(gateway.code("shop-createRefund", refund(50)).await, "APPROVAL_REQUIRED");
    }
    assert!(gateway.log().contains("toolcall.toml:6:1: unknown key `aproval`"));

    gateway.reloads_after(|| fs::remove_file(folder.path("toolcall.toml")).unwrap()).await;
    gateway.reloads_after(|| folder.write("toolcall.toml", above(100))).await;
    assert_eq!(gateway.code("shop-createRefund", refund(51)).await, "OK");
}

#[tokio::test]
async fn a_write_that_runs_through_a_reload_is_made_once() {
    let shop = Shop::start().await;
    shop.answer("/refunds", ok().set_delay(Duration::from_secs(4)), 1).await;
    let folder = Folder::with(&shop.settings(""));
    let gateway = folder.serve().await;
    let first = tokio::spawn(envelope(gateway.post("shop-createRefund", refund(5))));
    until(async || shop.count("/refunds").await == 1).await;

    // The source itself is made anew.
    let changed = shop.settings("headers = { X-Team = \"billing\" }\n[[policy]]\nmatch = \"*\"\ntimeout = \"20s\"");
    gateway.reloads_after(|| folder.write("toolcall.toml", changed)).await;
    assert!(!first.is_finished());
    assert_eq!(gateway.code("shop-createRefund", refund(5)).await, "OK");
    assert_eq!((code(&first.await.unwrap()), shop.count("/refunds").await), ("OK", 1));
}

#[tokio::test]
async fn circuits_limits_stale_answers_and_processes_outlast_a_change_to_something_else() {
    let shop = Shop::start().await;
    let settings = |timeout| {
        let policies = format!(
            "[[policy]]\nmatch = \"shop-createRefund\"\nrate_limit = {{ calls = 1, period = \"1h\" }}\ntimeout = \"{timeout}\"\n\
             [[policy]]\nmatch = \"shop-getOrder\"\nstale = \"1h\"\nretry = false"
        );
        shop.settings(&format!(
            "breaker = {{ consecutive = 1, open_for = \"1m\" }}\n{}",
            mcp_server::settings(&policies)
        ))
    };
    let folder = Folder::with(&settings("5s"));
    let gateway = folder.serve().await;
    let process = gateway.call("git-repo_about", json!({})).await["data"]["pid"].as_u64().unwrap();
    assert_eq!(gateway.code("shop-createRefund", refund(1)).await, "OK");
    assert_eq!(gateway.code("shop-getOrder", order()).await, "OK");
    shop.answer("/orders/8", ResponseTemplate::new(503), 1).await;
    assert_eq!(gateway.code("shop-getOrder", json!({"id": 8})).await, "TRANSIENT");

    gateway.reloads_after(|| folder.write("toolcall.toml", settings("6s"))).await;
    assert_eq!(gateway.code("shop-createRefund", refund(2)).await, "RATE_LIMITED");
    assert_eq!(gateway.call("shop-getOrder", order()).await["source"], "stale");
    assert_eq!(gateway.call("git-repo_about", json!({})).await["data"]["pid"], process);

    folder.write("shop.yaml", format!("{SHOP}  /stock:\n    get: {{operationId: getStock}}\n"));
    gateway.reloads_after(|| gateway.signal(Signal::HUP)).await;
    assert_eq!(gateway.code("shop-getStock", json!({})).await, "CIRCUIT_OPEN");
    assert_eq!(gateway.code("shop-createRefund", refund(2)).await, "RATE_LIMITED");
}

#[tokio::test]
async fn a_caller_loses_its_token_or_a_function_and_its_client_is_told() {
    let shop = Shop::start().await;
    let settings = |token, allow| shop.settings(&format!("[callers.a]\ntoken = \"{token}\"\nallow = \"{allow}\""));
    let folder = Folder::with(&settings("token-one", "shop-*"));
    let mut gateway = folder.serve().await;
    gateway.token = Some("token-one");
    let client = gateway.mcp().connect_live().await.unwrap();
    assert_eq!(client.catalogue.snapshot().len(), 4);

    gateway.reloads_after(|| folder.write("toolcall.toml", settings("token-one", "shop-getOrder"))).await;
    assert_eq!(gateway.code("shop-createRefund", refund(1)).await, "UNKNOWN_FUNCTION");
    until(async || client.catalogue.snapshot().len() == 1).await;

    gateway.reloads_after(|| folder.write("toolcall.toml", settings("token-two", "shop-getOrder"))).await;
    assert_eq!(gateway.code("shop-getOrder", order()).await, "DENIED");
}

#[tokio::test]
async fn a_file_that_is_replaced_through_a_link_is_noticed() {
    let (shop, folder) = (Shop::start().await, Folder::empty());
    for (version, more) in [("v1", ""), ("v2", APPROVAL)] {
        fs::create_dir(folder.path(version)).unwrap();
        folder.write(&format!("{version}/toolcall.toml"), shop.settings(more));
    }
    // As Kubernetes mounts a ConfigMap.
    symlink("v1", folder.path("..data")).unwrap();
    symlink("..data/toolcall.toml", folder.path("toolcall.toml")).unwrap();
    let gateway = folder.serve().await;
    symlink("v2", folder.path("..next")).unwrap();
    gateway.reloads_after(|| fs::rename(folder.path("..next"), folder.path("..data")).unwrap()).await;
    assert_eq!(gateway.code("shop-createRefund", refund(1)).await, "APPROVAL_REQUIRED");
}
