//! Whatever a function can return is opened again once it is stored.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tower_toolcall::{
    Agent, Effect, Envelope, Tool,
    agent::Paused,
    layer::IdempotencyLayer,
    model::{Conversation, Entry},
    plan::Decision,
};

use super::fixture::*;
use crate::support::{call, definition, send};

const DEPTHS: [usize; 4] = [126, 127, 200, 500];

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!("]}\\\"[{"), |inner, _| Value::Object([("in".to_owned(), inner)].into_iter().collect()))
}

fn returning(depth: usize, effect: Effect) -> Tool {
    Tool::from_fn(definition(effect), move |_, _| async move { Ok(nested(depth)) })
}

#[track_caller]
fn reopened<T: Serialize + DeserializeOwned>(value: &T) -> T {
    let text = serde_json::to_string(value).unwrap();
    for opened in [serde_json::from_reader::<_, T>(text.as_bytes()), serde_json::from_value(json!(value))] {
        assert_eq!(serde_json::to_string(&opened.unwrap()).unwrap(), text);
    }
    serde_json::from_str(&text).unwrap()
}

/// As version 1 was first written, when results had no limit.
fn stored_with(depth: usize) -> String {
    let data = format!("{}0{}", r#"{"in":"#.repeat(depth), "}".repeat(depth));
    let result = format!(r#"{{"id":"1","name":"probe","envelope":{{"success":true,"data":{data}}}}}"#);
    format!(r#"{{"version":1,"entries":[{{"result":{result}}}]}}"#)
}

#[tokio::test]
async fn a_deep_result_opens_in_a_conversation_an_entry_and_a_store() {
    for depth in DEPTHS {
        let tools = Bank::default().tools().tool(returning(depth, Effect::ReadOnly));
        let model = script().call("probe", json!({})).call("refund", order(1)).say("Done.");
        let chat = chat(&Agent::new(model, tools), &store());
        waits(&chat, chat.run("Go.")).await;
        let answer = approved(&chat).await.await.unwrap();
        let conversation: Conversation = reopened(answer.conversation());
        conversation.entries().iter().for_each(|entry| drop(reopened::<Entry>(entry)));
        let envelope: Envelope = reopened(&conversation.results().next().unwrap().envelope);
        assert!(*envelope.result().unwrap().data() == nested(depth));
    }
}

#[tokio::test]
async fn a_key_that_serde_json_reserves_opens_as_any_other() {
    let data = json!([{"$serde_json::private::RawValue": "[1", "a": 1}, {"$serde_json::private::RawValue": "2"}]);
    let returned = data.clone();
    let probe = Tool::from_fn(definition(Effect::ReadOnly), move |_, _| std::future::ready(Ok(returned.clone())));
    let model = script().call("probe", json!({})).call("refund", order(1)).say("Done.");
    let chat = chat(&Agent::new(model, Bank::default().tools().tool(probe)), &store());
    waits(&chat, chat.run("Go.")).await;
    let answer = approved(&chat).await.await.unwrap();
    let conversation: Conversation = reopened(answer.conversation());
    assert_eq!(*conversation.results().next().unwrap().envelope.result().unwrap().data(), data);
}

#[tokio::test]
async fn an_edit_with_that_key_leaves_its_conversation_readable() {
    let chat = chat(&Bank::default().agent(script().call("refund", order(1)).say("Done.")), &store());
    let waiting = waits(&chat, chat.run("Go.")).await;
    let edit = json!({"order": 1, "memo": {"$serde_json::private::RawValue": "[1"}});
    let decision = Decision::edit("support/7", edit);
    chat.decide(&waiting[0].ticket, decision.clone()).await.unwrap();
    let is_it = |entry: &Entry| matches!(entry, Entry::Approval(call) if call.decision.as_ref() == Some(&decision));
    assert!(chat.transcript().await.unwrap().entries().iter().any(is_it));
}

#[tokio::test]
async fn a_repeat_gets_a_deep_result() {
    for depth in DEPTHS {
        let tool = returning(depth, Effect::Writes).layer(IdempotencyLayer::new().allow_anonymous());
        for _ in 0..2 {
            assert!(send(&tool, call(0).with_idempotency_key("k")).await.unwrap().into_data() == nested(depth));
        }
    }
}

#[tokio::test]
async fn a_result_that_is_too_deep_to_store_is_an_error() {
    let error = send(&returning(501, Effect::ReadOnly), call(0)).await.unwrap_err();
    assert!(error.message().contains("nested more than 500 levels"), "{error}");
}

#[test]
fn a_deeper_result_that_was_stored_earlier_opens() {
    let stored = stored_with(635);
    assert!(serde_json::to_string(&serde_json::from_str::<Conversation>(&stored).unwrap()).unwrap() == stored);
}

#[test]
fn endless_nesting_is_refused() {
    let stored = stored_with(1_000_000);
    for error in [
        serde_json::from_str::<Conversation>(&stored).unwrap_err(),
        serde_json::from_str::<Entry>(&stored).unwrap_err(),
        serde_json::from_str::<Paused>(&stored).unwrap_err(),
    ] {
        assert!(error.to_string().contains("nested more than 640 levels"), "{error}");
    }
}

#[test]
fn a_conversation_opens_inside_a_type_of_the_hosts() {
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Saved {
        Field { chat: Conversation },
        Flat(Flat),
    }
    #[derive(Serialize, Deserialize)]
    struct Flat {
        owner: String,
        #[serde(flatten)]
        chat: Conversation,
    }
    let chat: Conversation = serde_json::from_str(&stored_with(3)).unwrap();
    reopened(&Saved::Field { chat: chat.clone() });
    reopened(&Saved::Flat(Flat { owner: "ada".into(), chat }));
    reopened(&vec![serde_json::from_str::<Conversation>(&stored_with(200)).unwrap()]);
}
