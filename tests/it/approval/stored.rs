//! The samples are format version 1, which every release must read. Never rewrite them.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tower_toolcall::{
    agent::Paused,
    model::{Conversation, Entry},
    plan::Rules,
};

use super::fixture::*;

const CONVERSATION: &str = include_str!("samples/conversation.json");
const PAUSED_TURN: &str = include_str!("samples/paused_turn.json");
const PAUSED_PLAN: &str = include_str!("samples/paused_plan.json");

#[track_caller]
fn open_whole<T: Serialize + DeserializeOwned>(sample: &str) -> T {
    let opened = serde_json::from_str(sample).unwrap();
    assert_eq!(serde_json::to_value(&opened).unwrap(), serde_json::from_str::<Value>(sample).unwrap());
    opened
}

#[tokio::test]
async fn a_stored_conversation_is_continued() {
    let (bank, conversation) = (Bank::default(), open_whole::<Conversation>(CONVERSATION));
    let kinds: std::collections::HashSet<_> = conversation.entries().iter().map(std::mem::discriminant).collect();
    assert_eq!(kinds.len(), 6);
    assert!(conversation.results().next().unwrap().text().contains("Only the start is shown"));
    let agent = bank.agent(script().call("note", order(4)).call("note", order(5)).say("Done."));
    agent.run("Note orders 4 and 5.").continuing(conversation).await.unwrap();
    assert_eq!(bank.ran(), ["note 5"]);
}

#[tokio::test]
async fn a_stored_turn_proceeds() {
    let (bank, paused) = (Bank::default(), approved(open_whole(PAUSED_TURN)));
    let agent = bank.agent(script().say("Done.")).rules(Rules::new().before("look", "refund"));
    let answer = agent.proceed(paused, store()).caller("shop/42").await.unwrap();
    assert_eq!((bank.ran(), answer.steps().len(), answer.usage().total()), (vec!["refund 1".into()], 2, 150));
    // An upstream that saw this key from an earlier release must see it again.
    assert_eq!(bank.contexts()[0].idempotency_key(), Some("e9ae4608a8af5d2dcaff3906c3350c36"));
}

#[tokio::test]
async fn a_stored_plan_proceeds() {
    let (bank, paused) = (Bank::default(), approved(open_whole(PAUSED_PLAN)));
    let answer = bank.planner(script().say("Done."), Rules::new()).proceed(paused, store()).await.unwrap();
    assert_eq!(bank.ran(), ["refund 1"]);
    assert!(told(answer.conversation()).contains(r#""a" (note): {"success":true"#));
}

#[test]
fn an_unknown_version_is_named() {
    let later = r#"{"version": 2, "something": "else"}"#;
    let errors = [
        ("paused run", serde_json::from_str::<Paused>(later).unwrap_err()),
        ("conversation", serde_json::from_str::<Conversation>(later).unwrap_err()),
        ("entry", serde_json::from_str::<Entry>(later).unwrap_err()),
    ];
    for (what, error) in errors {
        let expected = format!("this {what} has format version 2, and this release of tower-toolcall reads version 1");
        assert!(error.to_string().starts_with(&expected), "{error}");
    }
}
