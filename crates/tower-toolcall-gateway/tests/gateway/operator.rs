//! The commands `approvals` and `unknown`, in a process of their own.

use serde_json::json;
use wiremock::ResponseTemplate;

use crate::fixture::{Folder, Shop, code, refund};

const APPROVAL: &str = "[[policy]]\nmatch = \"shop-createRefund\"\napproval = true\n";

#[tokio::test]
async fn an_operator_approves_and_denies_the_calls_that_wait() {
    let shop = Shop::start().await;
    let folder = Folder::with(&shop.settings(APPROVAL));
    assert_eq!(folder.run(&["approvals", "list", "--json"]).await.json(), json!([]));
    let gateway = folder.serve().await;
    let mut ids = Vec::new();
    for cents in [100, 200] {
        let held = gateway.call("shop-createRefund", refund(cents)).await;
        ids.push(held["error"]["approvalId"].as_str().unwrap().to_owned());
    }
    let listed = folder.run(&["approvals", "list", "--json"]).await.json();
    let mut listed = Vec::from_iter(listed.as_array().unwrap().iter().map(|call| (&call["id"], &call["arguments"])));
    listed.sort_by_key(|(_, arguments)| arguments.to_string());
    assert_eq!(listed, [(&json!(ids[0]), &refund(100)), (&json!(ids[1]), &refund(200))]);

    assert!(folder.run(&["approvals", "approve", &ids[0]]).await.is_success);
    assert!(folder.run(&["approvals", "deny", &ids[1], "--reason", "It was paid by hand."]).await.is_success);
    assert_eq!(gateway.code("shop-createRefund", refund(100)).await, "OK");
    let denied = gateway.call("shop-createRefund", refund(200)).await;
    assert!(code(&denied) == "DENIED" && denied.to_string().contains("It was paid by hand."), "{denied}");

    folder.run(&["approvals", "approve", &ids[0]]).await.failed_with(&["No call waits under this id"]);
    folder.run(&["approvals", "approve", &ids[1]]).await.failed_with(&["already been denied"]);
    assert_eq!(shop.count("/refunds").await, 1);
}

#[tokio::test]
async fn an_operator_settles_unknown_writes_while_no_gateway_runs() {
    let shop = Shop::start().await;
    shop.answer("/refunds", ResponseTemplate::new(504), 2).await;
    let folder = Folder::with(&shop.settings(""));
    let call = async || folder.run(&["call", "shop-createRefund", &refund(100).to_string()]).await.json();
    let only_id = async || {
        let listed = folder.run(&["unknown", "list", "--json"]).await.json();
        assert_eq!((listed.as_array().unwrap().len(), &listed[0]["function"]), (1, &json!("shop-createRefund")));
        listed[0]["id"].as_str().unwrap().to_owned()
    };
    assert_eq!([code(&call().await), code(&call().await)], ["OUTCOME_UNKNOWN"; 2]);
    assert!(folder.run(&["unknown", "release", &only_id().await]).await.is_success);
    assert_eq!((code(&call().await), shop.count("/refunds").await), ("OUTCOME_UNKNOWN", 2));

    let id = only_id().await;
    folder.run(&["unknown", "happened", &id, "--result", "{"]).await.failed_with(&["--result"]);
    assert!(folder.run(&["unknown", "happened", &id]).await.is_success);
    folder.run(&["unknown", "release", &id]).await.failed_with(&["No unknown write has this id"]);
    assert_eq!((code(&call().await), shop.count("/refunds").await), ("RESULT_LOST", 2));
    assert_eq!(([code(&call().await), code(&call().await)], shop.count("/refunds").await), (["OK"; 2], 4));
}

#[tokio::test]
async fn a_list_cannot_command_the_terminal_or_reorder_what_it_shows() {
    let shop = Shop::start().await;
    let folder = Folder::with(&shop.settings("[[policy]]\nmatch = \"shop-getFile\"\napproval = true\n"));
    let arguments = json!({"name": "é\u{1b}[2J\u{9b}2J\u{202e}txt.exe\u{e0041}"});
    folder.run(&["call", "shop-getFile", &arguments.to_string()]).await;
    let listed = folder.run(&["approvals", "list"]).await.stdout;
    assert!(listed.contains(r"é\u001b[2J\u009b2J\u202etxt.exe\udb40\udc41"), "{listed}");
    assert_eq!(folder.run(&["approvals", "list", "--json"]).await.json()[0]["arguments"], arguments);
}
