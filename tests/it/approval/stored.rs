//! The samples are format version 1, which every release must read. Never rewrite them.

use std::time::UNIX_EPOCH;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tower::BoxError;
use tower_toolcall::{
    Error, ErrorKind,
    agent::{Chat, ClaimOnce, Paused},
    conversation::{Append, ConversationId, ConversationStore, MemoryStore, Query, StoredEntry},
    layer::idempotency::{MemoryStore as Claims, Settlement},
    model::{Conversation, Entry},
    plan::Rules,
};

use super::fixture::*;
use crate::support::secs;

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
async fn a_stored_conversation_is_imported_and_its_unknown_write_can_be_settled() {
    let bank = Bank::default();
    let chat =
        chat(&bank.agent(script().call("note", order(4)).say("Unsure.").call("note", order(4)).say("Done.")), &store());
    chat.import(open_whole(CONVERSATION)).await.unwrap();
    assert_eq!(json!(chat.transcript().await.unwrap()), serde_json::from_str::<Value>(CONVERSATION).unwrap());
    assert_eq!(chat.import(open_whole(CONVERSATION)).await.unwrap_err().kind(), ErrorKind::KeyConflict);
    assert_eq!(chat.resume().await.unwrap().text(), "I cannot tell whether it was noted.");
    chat.run("Note order 4.").await.unwrap();
    assert!(bank.ran().is_empty());

    let [unknown] = &chat.unknown_writes().await.unwrap()[..] else { panic!() };
    chat.settle(&unknown.id, "support/7", Settlement::DidNotHappen).await.unwrap();
    chat.run("Try again.").await.unwrap();
    assert_eq!(bank.ran(), ["note 4"]);
}

#[tokio::test]
async fn a_paused_turn_is_imported_as_a_conversation_that_waits() {
    let (bank, store) = (Bank::default(), store());
    let chat = chat(&bank.agent(script().say("Done.")).rules(Rules::new().before("look", "refund")), &store);
    chat.import_paused(open_whole(PAUSED_TURN), Claims::new()).await.unwrap();
    assert_eq!(store.waiting().await.unwrap()[0].call.arguments, order(1));
    waits(&chat, chat.resume()).await;
    let answer = approved(&chat).await.await.unwrap();
    assert_eq!((bank.ran(), answer.steps().len(), answer.usage().total()), (vec!["refund 1".into()], 2, 150));
    // A record that an earlier release made under this key must still stop the write.
    assert_eq!(bank.contexts()[0].former_idempotency_key(), Some("e9ae4608a8af5d2dcaff3906c3350c36"));
}

#[tokio::test]
async fn a_paused_plan_is_imported_with_the_steps_that_ran_and_its_decisions() {
    let mut decided: Value = serde_json::from_str(PAUSED_PLAN).unwrap();
    decided["approvals"][0]["decision"] = json!({"approved": {"by": "support/7"}});
    for (paused, waiting) in [(open_whole(PAUSED_PLAN), 1), (serde_json::from_value(decided).unwrap(), 0)] {
        let bank = Bank::default();
        let chat = planned(&bank.planner(script().say("Done."), Rules::new()), &store());
        chat.import_paused(paused, Claims::new()).await.unwrap();
        assert_eq!(chat.waiting().await.unwrap().len(), waiting);
        let answer = approved(&chat).await.await.unwrap();
        assert_eq!(bank.ran(), ["refund 1"]);
        assert!(told(answer.conversation()).contains(r#""a" (note): {"success":true"#));
    }
}

#[tokio::test]
async fn a_pause_that_has_proceeded_or_been_imported_cannot_be_imported() {
    struct Proceeded;
    impl ClaimOnce for Proceeded {
        async fn claim_once(&self, key: &str, _: std::time::Duration) -> Result<bool, Error> {
            Ok(key != "49a3fd8ed9c601426e5662341d91a2fa")
        }
    }
    let (agent, store, claims) = (Bank::default().agent(script()), store(), Claims::new());
    let import = async |caller: &str, name: &str, sample| {
        let imported = agent.conversation(&store, caller, name).import_paused(open_whole(sample), claims.clone()).await;
        imported.map_err(|error| error.kind())
    };
    let proceeded = chat(&agent, &store).import_paused(open_whole(PAUSED_TURN), Proceeded).await;
    assert_eq!(proceeded.unwrap_err().kind(), ErrorKind::KeyConflict);
    assert_eq!(import("shop/43", "a", PAUSED_TURN).await, Err(ErrorKind::Denied));
    assert_eq!(import(CUSTOMER, "a", PAUSED_PLAN).await, Err(ErrorKind::Misconfigured));
    assert_eq!(import(CUSTOMER, "a", PAUSED_TURN).await, Ok(()));
    assert_eq!(import(CUSTOMER, "b", PAUSED_TURN).await, Err(ErrorKind::KeyConflict));
    assert_eq!(store.waiting().await.unwrap().len(), 1);
}

#[tokio::test]
async fn an_import_that_its_store_failed_can_be_made_again_into_that_conversation_and_only_once() {
    #[derive(Clone)]
    struct ReadOnly(MemoryStore);
    impl ConversationStore for ReadOnly {
        async fn read(&self, id: &ConversationId, from: u64) -> Result<Vec<StoredEntry>, BoxError> {
            self.0.read(id, from).await
        }
        async fn append(&self, _: &ConversationId, _: Append<'_>) -> Result<bool, BoxError> {
            Err(Error::from(ErrorKind::Misconfigured).into())
        }
        async fn lease(&self, _: &ConversationId, _: &str, _: std::time::Duration) -> Result<bool, BoxError> {
            Ok(false)
        }
        async fn list(&self, query: Query<'_>) -> Result<Vec<ConversationId>, BoxError> {
            self.0.list(query).await
        }
        async fn delete(&self, _: &ConversationId) -> Result<bool, BoxError> {
            Ok(false)
        }
    }
    let (agent, store, claims) = (Bank::default().agent(script()), store(), Claims::new());
    let import = async |chat: Chat| {
        chat.import_paused(open_whole(PAUSED_TURN), claims.clone()).await.map_err(|error| error.kind())
    };
    let failing = agent.conversation(&ReadOnly(store.clone()), CUSTOMER, "ticket");
    assert_eq!(import(failing).await, Err(ErrorKind::Misconfigured));
    assert_eq!(import(agent.conversation(&store, CUSTOMER, "other")).await, Err(ErrorKind::KeyConflict));
    assert_eq!(import(chat(&agent, &store)).await, Ok(()));
    assert!(store.delete(&store.waiting().await.unwrap()[0].conversation).await.unwrap());
    assert_eq!(import(chat(&agent, &store)).await, Err(ErrorKind::KeyConflict));
}

#[test]
fn an_unknown_version_is_named() {
    let later = r#"{"version": 3, "something": "else"}"#;
    let errors = [
        ("paused run", 1, serde_json::from_str::<Paused>(later).unwrap_err()),
        ("conversation", 2, serde_json::from_str::<Conversation>(later).unwrap_err()),
        ("entry", 2, serde_json::from_str::<Entry>(later).unwrap_err()),
    ];
    for (what, known, error) in errors {
        let expected =
            format!("this {what} has format version 3, and this release of tower-toolcall reads up to version {known}");
        assert!(error.to_string().starts_with(&expected), "{error}");
    }
}

#[test]
fn a_stored_pause_says_whose_it_is_and_when_it_expires() {
    let paused: Paused = open_whole(PAUSED_TURN);
    assert_eq!((paused.id(), paused.caller()), ("pause_fe8cf65dc8f287f40a94f42cbeaa7829", Some(&"shop/42".into())));
    assert_eq!(paused.expires_at().duration_since(UNIX_EPOCH).unwrap().as_secs(), 253_402_300_799);
}

#[tokio::test]
async fn a_claim_is_its_claimants_until_the_work_has_succeeded() {
    let claims = Claims::new();
    let claim = async |claimant, work| claims.claim_for("key", claimant, secs(60), std::future::ready(work)).await;
    assert_eq!(claim("first", Err(ErrorKind::Transient.into())).await.unwrap_err().kind(), ErrorKind::Transient);
    assert!(!claim("second", Ok(())).await.unwrap());
    assert!(claim("first", Ok(())).await.unwrap());
    assert!(!claim("first", Ok(())).await.unwrap());
}
