//! The servers do reject a request that is spoilt, so passing them means something.

use serde_json::{Value, json};
use tower_toolcall::Agent;

use super::{
    Anthropic, Api, Chat, Crm, Gemini, Responses,
    failover::{camera, message, shoots},
    replies::{finds, says},
    server::Server,
};

/// Each case is a place in a good request, what to put there, and the complaint. In a list it is inserted, and
/// `null` removes an item.
type Cases<'a> = &'a [(&'a str, Value, &'a str)];

async fn rejects(api: Api, cases: Cases<'_>) {
    let server = Server::start(api, [finds("a", 1), says("Done.")]).await;
    Agent::new(server.client().strict(true), Crm::default().tools())
        .instructions("Be brief.")
        .run("Find 1.")
        .await
        .unwrap();
    spoil(&server, cases).await;
}

/// The same, where the message and the results of two calls each have an image and a PDF.
async fn rejects_with_media(api: Api, cases: Cases<'_>) {
    let server = Server::start(api, [shoots(["a", "b"]), says("Done.")]).await;
    Agent::new(server.client(), camera()).run(message()).await.unwrap();
    spoil(&server, cases).await;
}

async fn spoil(server: &Server, cases: Cases<'_>) {
    let good = server.last_body().await;
    assert_eq!(server.complaint(&good).await, None);

    for (pointer, value, expected) in cases {
        let (mut body, (parent, key)) = (good.clone(), pointer.rsplit_once('/').unwrap());
        match body.pointer_mut(parent).expect(pointer) {
            Value::Array(items) if value.is_null() => drop(items.remove(key.parse().unwrap())),
            Value::Array(items) => items.insert(key.parse().unwrap(), value.clone()),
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

#[tokio::test]
async fn gemini_rejects_a_spoilt_request() {
    let cases = [
        ("/contents/2", Value::Null, "call without a result"),
        ("/contents/1", Value::Null, "result without a call"),
        ("/contents/0", Value::Null, "does not follow the user"),
        ("/contents/3", json!({"role": "model", "parts": [{"text": "So"}]}), "the user is not last"),
        ("/contents/0/parts/0", Value::Null, "illegal message"),
        ("/contents/0/parts/0/text", json!(""), "blank text"),
        ("/contents/1/parts/2/thoughtSignature", Value::Null, "missing signature"),
        ("/contents/1/parts/2/thoughtSignature", json!("another's"), "invalid signature"),
        ("/contents/1/parts/2/functionCall/name", json!("3d"), "illegal name"),
        ("/contents/1/parts/2/functionCall/args", json!("{}"), "not an object"),
        ("/contents/2/parts/1", json!({"text": "And?"}), "among other parts"),
        ("/contents/2/parts/0/functionResponse/response", json!("Found."), "illegal response"),
        ("/contents/2/parts/0/functionResponse/response/output", json!([{"$ref": "#"}]), "illegal response"),
        ("/tools/0/functionDeclarations/0/name", json!("-find"), "illegal tool"),
        ("/tools/0/functionDeclarations/0/strict", json!(true), "illegal tool"),
        ("/tools/0/functionDeclarations/0/parametersJsonSchema/properties/id/const", json!(1), "illegal tool"),
        ("/stream", json!(true), "illegal setting"),
    ];
    rejects(Gemini, &cases).await;
}

#[tokio::test]
async fn each_api_rejects_media_in_a_wrong_form_or_place() {
    let (pdf_url, jpeg_url) = (json!("data:application/pdf;base64,JVBERi0x"), json!("data:image/png;base64,/9j/4AAQ"));
    let chat = [
        ("/messages/0/content/1/image_url/url", json!("iVBORw0KGgo="), "not a data URL"),
        ("/messages/0/content/1/image_url/url", pdf_url.clone(), "illegal media type"),
        ("/messages/0/content/1/image_url/url", jpeg_url.clone(), "illegal media data"),
        ("/messages/0/content/2/file/filename", Value::Null, "without a name"),
        ("/messages/2/content", json!([{"type": "image_url"}]), "illegal part"),
        ("/messages/3", json!({"role": "user", "content": "Attached:"}), "call without a result"),
    ];
    let responses = [
        ("/input/0/content/1/type", json!("image_url"), "illegal part"),
        ("/input/0/content/1/image_url", jpeg_url, "illegal media data"),
        ("/input/0/content/2/filename", Value::Null, "without a name"),
        ("/input/5/output/1/image_url", pdf_url, "illegal media type"),
        ("/input/5/output/2/file_data", json!("JVBERi0x"), "not a data URL"),
    ];
    let anthropic = [
        ("/messages/0/content/1/type", json!("image_url"), "illegal part"),
        ("/messages/0/content/2/type", json!("image"), "illegal media type"),
        ("/messages/2/content/0/content/1/source/media_type", json!("image/jpeg"), "illegal media data"),
        ("/messages/2/content/0/content/2/source/data", json!("%PDF-1.7"), "illegal media data"),
        ("/messages/2/content/1", json!({"type": "text", "text": "Attached:"}), "call without a result"),
    ];
    let gemini = [
        ("/contents/0/parts/1/inlineData", json!({"mimeType": "image/gif", "data": "R0lGODlh"}), "illegal media type"),
        ("/contents/0/parts/2/inlineData/data", json!("data:application/pdf;base64,JVBERi0x"), "illegal media data"),
        ("/contents/2/parts/0/functionResponse/parts/0/inlineData/mimeType", json!("png"), "illegal media type"),
        ("/contents/2/parts/1", Value::Null, "call without a result"),
    ];
    for (api, cases) in [(Chat, &chat[..]), (Responses, &responses), (Anthropic, &anthropic), (Gemini, &gemini)] {
        rejects_with_media(api, cases).await;
    }
}
