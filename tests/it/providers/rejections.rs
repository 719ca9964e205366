//! The servers do reject a request that is spoilt, so passing them means something.

use serde_json::{Value, json};
use tower_toolcall::Agent;

use super::{
    Anthropic, Api, Chat, Crm, Responses,
    replies::{finds, says},
    server::Server,
};

/// Each case is a place in a good request, what to put there, and the complaint. `null` removes a list's item.
async fn rejects(api: Api, cases: &[(&str, Value, &str)]) {
    let server = Server::start(api, [finds("a", 1), says("Done.")]).await;
    Agent::new(server.client(), Crm::default().tools()).instructions("Be brief.").run("Find 1.").await.unwrap();
    let good = server.last_body().await;
    assert_eq!(server.complaint(&good).await, None);

    for (pointer, value, expected) in cases {
        let (mut body, (parent, key)) = (good.clone(), pointer.rsplit_once('/').unwrap());
        match body.pointer_mut(parent).expect(pointer) {
            Value::Array(items) => drop(items.remove(key.parse().unwrap())),
            object => object[key] = value.clone(),
        }
        let complaint = server.complaint(&body).await.expect(pointer);
        assert!(complaint.contains(expected), "{pointer}: {complaint}");
    }
}

#[tokio::test]
async fn chat_completions_rejects_a_spoilt_request() {
    let cases = [
        ("/messages/3", Value::Null, "call without a result"),
        ("/messages/2", Value::Null, "result without a call"),
        ("/messages/2/tool_calls/0/extra_content", Value::Null, "invalid signature"),
        ("/messages/2/tool_calls/0/id", json!("a".repeat(41)), "illegal id"),
        ("/messages/2/tool_calls/0/function/name", json!("crm.find"), "illegal name"),
        ("/messages/2/tool_calls/0/function/arguments", json!("{\"id\":"), "not an object"),
        ("/tools/0/function/parameters/properties/id/not", json!({}), "illegal tool"),
    ];
    rejects(Chat, &cases).await;
}

#[tokio::test]
async fn responses_rejects_a_spoilt_request() {
    let cases = [
        ("/input/4", Value::Null, "call without a result"),
        ("/input/3", Value::Null, "result without a call"),
        ("/input/1", Value::Null, "without its reasoning"),
        ("/input/1/encrypted_content", Value::Null, "invalid signature"),
        ("/input/3/call_id", json!(""), "illegal id"),
        ("/input/3/name", json!("crm.find"), "illegal name"),
        ("/input/3/arguments", json!("[]"), "not an object"),
        ("/tools/0/parameters/properties/id/not", json!({}), "illegal tool"),
    ];
    rejects(Responses, &cases).await;
}

#[tokio::test]
async fn anthropic_rejects_a_spoilt_request() {
    let cases = [
        ("/messages/2", Value::Null, "call without a result"),
        ("/messages/1", Value::Null, "result without a call"),
        ("/messages/1/content/0/signature", Value::Null, "invalid signature"),
        ("/messages/1/content/0/thinking", json!("Something else."), "changed thinking"),
        ("/system", json!("Be long."), "changed thinking"),
        ("/tools/0/description", json!("Finds."), "changed thinking"),
        ("/messages/0/content/0/text", json!("Find 2."), "changed thinking"),
        ("/messages/0/content/0/text", json!(" "), "blank text"),
        ("/messages/1/content/2/id", json!("find:0"), "illegal id"),
        ("/messages/1/content/2/name", json!("crm.find"), "illegal name"),
        ("/messages/1/content/2/input", json!("{}"), "not an object"),
        ("/tools/0/input_schema/properties/id/minimum", json!(1), "illegal tool"),
        ("/temperature", json!(0.5), "illegal setting"),
    ];
    rejects(Anthropic, &cases).await;
}
