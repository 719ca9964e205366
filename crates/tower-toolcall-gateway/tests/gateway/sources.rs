//! Sources that are down, join late or change, and the patterns that are meant for them.

use serde_json::json;
use wiremock::ResponseTemplate;

use crate::{
    fixture::{Folder, Shop, envelope, order, refund, until},
    mcp_server::{self, Crm},
};

const APPROVAL: &str = "[[policy]]\nmatch = \"crm-delete*\"\napproval = true\n";

#[tokio::test]
async fn a_source_that_is_down_stops_no_other_and_joins_under_its_policies() {
    let (shop, crm) = (Shop::start().await, Crm::down().await);
    let folder = Folder::with(&shop.settings(&crm.settings(APPROVAL)));
    folder.run(&["check"]).await.failed_with(&["the source crm is down", "`crm-delete*` picks no function"]);
    assert_eq!(folder.run(&["call", "crm-find"]).await.json()["error"]["code"], "NOT_RUN");

    let gateway = folder.serve().await;
    assert_eq!(gateway.code("shop-getOrder", order()).await, "OK");
    assert_eq!(envelope(gateway.get("/health")).await["status"], "degraded");

    crm.offer(&["find", "deleteContact"]);
    until(async || gateway.code("crm-find", json!({})).await == "OK").await;
    assert_eq!(gateway.code("crm-deleteContact", json!({})).await, "APPROVAL_REQUIRED");
    until(async || envelope(gateway.get("/health")).await["status"] == "ok").await;
}

#[tokio::test]
async fn a_pattern_that_picks_nothing_stops_serve_unless_its_own_source_is_down() {
    let (shop, crm) = (Shop::start().await, Crm::down().await);
    for typo in ["shop-delete*", "cmr-delete*"] {
        let folder = Folder::with(&shop.settings(&crm.settings(&APPROVAL.replace("crm-delete*", typo))));
        folder.run(&["serve", "--listen", "127.0.0.1:0"]).await.failed_with(&[typo, "picks no function"]);
    }
}

#[tokio::test]
async fn a_source_is_not_served_while_an_approval_for_it_picks_nothing() {
    let (shop, crm) = (Shop::start().await, Crm::down().await);
    let folder = Folder::with(&shop.settings(&crm.settings(&APPROVAL.replace("crm-", "*-"))));
    let gateway = folder.serve().await;
    let is_served = async || gateway.names().await.iter().any(|name| name.starts_with("crm-"));

    crm.offer(&["removeContact"]);
    gateway.logs("a source is not served").await;
    assert!(!is_served().await);
    assert_eq!(gateway.code("shop-getOrder", order()).await, "OK");

    crm.offer(&["deleteContact"]);
    until(is_served).await;
    crm.offer(&["removeContact"]);
    until(async || !is_served().await).await;

    let corrected = shop.settings(&crm.settings(&APPROVAL.replace("delete", "remove")));
    gateway.reloads_after(|| folder.write("toolcall.toml", corrected)).await;
    assert_eq!(gateway.code("crm-removeContact", json!({})).await, "APPROVAL_REQUIRED");
}

#[tokio::test]
async fn a_process_gets_only_the_basic_variables_and_its_own() {
    let folder = Folder::with(&mcp_server::settings("env = { REGION = \"${WHERE}\" }"));
    let gateway = folder.serve_with(&[], &[("WHERE", "eu"), ("CLOUD_KEY", "not for the source")]).await;
    let about = gateway.call("git-repo_about", json!({})).await["data"].take();
    let mut names = Vec::from_iter(about["env"].as_object().unwrap().keys());
    names.sort();
    assert_eq!(names, ["HOME", "PATH", "REGION"]);
    assert_eq!(about["env"]["REGION"], "eu");
    assert_eq!(about["folder"].as_str().map(Into::into), folder.path(".").canonicalize().ok());
}

#[tokio::test]
async fn a_servers_own_error_does_not_hold_back_the_same_call() {
    let folder = Folder::with(&mcp_server::settings(""));
    let gateway = folder.serve().await;
    for message in ["Hook 1 failed for {}.", "Hook 2 failed for {}."] {
        let error = gateway.call("git-repo_commit", json!({})).await["error"].take();
        assert_eq!([&error["code"], &error["message"]], ["UPSTREAM_ERROR", message]);
    }
}

#[tokio::test]
async fn a_program_that_is_missing_is_named_as_the_cause() {
    let folder = Folder::with("[sources.git]\ncommand = [\"./no-such-server\"]");
    folder.run(&["check"]).await.failed_with(&["toolcall.toml:1:", "could not be started", "No such file"]);
}

#[tokio::test]
async fn a_write_that_another_gateway_has_in_doubt_is_not_sent_to_it_again() {
    let shop = Shop::start().await;
    shop.answer("/refunds", ResponseTemplate::new(504), 1).await;
    let back = Folder::with(&shop.settings(""));
    let behind = back.serve().await;
    let front = Folder::with(&format!("[sources.back]\nurl = \"{}/mcp\"", behind.url));
    let gateway = front.serve().await;
    let name = gateway.names().await.into_iter().find(|name| name.ends_with("createRefund")).unwrap();
    let codes = [gateway.code(&name, refund(5)).await, gateway.code(&name, refund(5)).await];
    assert_eq!((codes, shop.count("/refunds").await), (["OUTCOME_UNKNOWN"; 2].map(String::from), 1));
}

#[tokio::test]
async fn a_source_that_is_down_does_not_let_a_reload_switch_off_the_approval_of_another() {
    let (shop, crm) = (Shop::start().await, Crm::down().await);
    let settings = |pattern| shop.settings(&crm.settings(&APPROVAL.replace("crm-delete*", pattern)));
    let folder = Folder::with(&settings("*-createRefund"));
    let gateway = folder.serve().await;
    gateway.reloads_after(|| folder.write("toolcall.toml", settings("*-createRefnud"))).await;
    assert_eq!(gateway.code("shop-createRefund", refund(5)).await, "UNKNOWN_FUNCTION");

    gateway.reloads_after(|| folder.write("toolcall.toml", settings("*-getOrder"))).await;
    assert_eq!(gateway.code("shop-getOrder", order()).await, "APPROVAL_REQUIRED");
    gateway.reloads_after(|| folder.write("toolcall.toml", settings("*-getOdrer"))).await;
    assert_eq!(gateway.names().await, ["shop-getFile"]);
    gateway.reloads_after(|| gateway.signal(rustix::process::Signal::HUP)).await;
    assert_eq!(gateway.names().await, ["shop-getFile"]);

    crm.offer(&["find"]);
    folder.run(&["call", "shop-createRefund", &refund(5).to_string()]).await.failed_with(&["picks no function"]);
    assert_eq!(shop.count("/refunds").await, 0);
}

#[tokio::test]
async fn a_reload_does_not_serve_a_source_that_is_withheld() {
    let (crm, other) = (Crm::down().await, Crm::down().await);
    let other = other.settings(&APPROVAL.replace("crm-", "*-")).replace("sources.crm", "sources.other");
    let folder = Folder::with(&crm.settings(&other));
    let gateway = folder.serve().await;
    crm.offer(&["removeContact"]);
    gateway.logs("a source is not served").await;
    gateway.reloads_after(|| gateway.signal(rustix::process::Signal::HUP)).await;
    assert_eq!(gateway.code("crm-removeContact", json!({})).await, "UNKNOWN_FUNCTION");
}

#[tokio::test]
async fn writes_are_withheld_while_an_approval_may_be_a_typo_or_be_for_a_source_that_is_down() {
    let (shop, crm) = (Shop::start().await, Crm::down().await);
    let search = "[[policy]]\nmatch = \"shop-search*\"\neffect = \"read_only\"\n";
    let folder = Folder::with(&shop.settings(&crm.settings(&(APPROVAL.replace("crm-", "*-") + search))));
    let error = folder.run(&["call", "shop-createRefund", &refund(5).to_string()]).await.json()["error"].take();
    assert!(error["code"] == "NOT_RUN" && error["message"].as_str().unwrap().contains("`*-delete*`"), "{error}");
    assert!(folder.run(&["check"]).await.stdout.contains("POST /refunds"));

    let gateway = folder.serve().await;
    assert_eq!(gateway.names().await, ["shop-getFile", "shop-getOrder", "shop-searchProducts"]);
    assert_eq!(gateway.code("shop-createRefund", refund(5)).await, "UNKNOWN_FUNCTION");
    for said in [gateway.summary(), gateway.log()] {
        assert!(said.contains("1 of 4 functions withheld") && said.contains("`*-delete*` picks no function"), "{said}");
    }

    crm.offer(&["find"]);
    gateway.logs("1 of 1 function withheld").await;
    assert_eq!(gateway.names().await, ["shop-getFile", "shop-getOrder", "shop-searchProducts"]);
    assert_eq!(shop.count("/refunds").await, 0);

    crm.offer(&["deleteContact"]);
    until(async || gateway.code("shop-createRefund", refund(5)).await == "OK").await;
    assert!(folder.run(&["call", "shop-createRefund", &refund(6).to_string()]).await.is_success);
}
