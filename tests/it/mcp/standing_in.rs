//! A server in front of another, whose clients should notice no difference.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use serde_json::json;
use tower_toolcall::layer::RetryLayer;
use tower_toolcall_mcp::Server;

use super::fixture::{Wire, client_of_script};

#[tokio::test]
async fn tools_keep_their_names_hints_and_errors() {
    let commits = Arc::new(AtomicUsize::new(0));
    let counted = commits.clone();
    let hints = json!({"readOnlyHint": false, "destructiveHint": true});
    let commit =
        json!({"name": "git.commit", "title": "Commit", "inputSchema": {"type": "object"}, "annotations": hints});
    let client = client_of_script(move |method, params| {
        if method == "tools/list" {
            return Some(json!({"tools": [commit]}));
        }
        counted.fetch_add(usize::from(params["name"] == "git.commit"), Ordering::SeqCst);
        Some(json!({"isError": true, "content": [{"type": "text", "text": "The hook failed."}]}))
    });
    let live = client.pass_on_errors().connect_live().await.unwrap();
    let only_ada = live.catalogue.restrict(|call, _| call.caller().is_some_and(|caller| caller.as_str() == "ada"));
    let server = Server::new(only_ada.layer(RetryLayer::new().when(|_| true))).standing_in_for(live.listing);

    assert_eq!(Wire::of(server.clone()).list().await["tools"], json!([]));
    let mut wire = Wire::of(server.on_behalf_of("ada"));
    let listed = wire.list().await["tools"][0].take();
    assert_eq!(
        (&listed["name"], &listed["title"], &listed["annotations"]),
        (&json!("git.commit"), &json!("Commit"), &hints)
    );

    let result = wire.call("git.commit", json!({})).await;
    assert_eq!((&result["isError"], &result["content"][0]["text"]), (&json!(true), &json!("The hook failed.")));
    assert_eq!(commits.load(Ordering::SeqCst), 1);
}
