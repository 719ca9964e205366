use serde_json::{from_value, json};
use tower_toolcall::{
    Agent,
    model::{Conversation, Entry, Message, Turn},
};
use tower_toolcall_test::ScriptedModel;

use super::fixture::{Shop, asking, assert_paired, call, codes};

/// Two requests, each answered after a turn of calls.
async fn chat() -> Conversation {
    let turns = [asking(&[("look", 1), ("look", 0)]), Turn::text("One."), asking(&[("lok", 2)]), Turn::text("Two.")];
    let agent = Agent::new(ScriptedModel::from_iter(turns), Shop::default().tools());
    let first = agent.run("first").await.unwrap().into_conversation();
    agent.run("second").continuing(first).await.unwrap().into_conversation()
}

#[tokio::test(start_paused = true)]
async fn a_conversation_and_each_entry_come_back_as_they_were_stored() {
    let mut said = chat().await;
    said.push(Entry::Feedback("Again.".into()));
    let whole: Conversation = serde_json::from_str(&json!(said).to_string()).unwrap();
    let by_entry: Conversation = said.entries().iter().map(|entry| from_value(json!(entry)).unwrap()).collect();
    assert!(whole.times().eq(said.times()) && said.times().all(|time| time.is_some()));
    for loaded in [whole, by_entry] {
        assert_eq!(json!(loaded.entries()), json!(said.entries()));
        assert!(loaded.results().map(|result| result.text()).eq(said.results().map(|result| result.text())));
    }
}

#[test]
fn the_first_version_is_read_and_an_unknown_one_is_named() {
    let stored = json!({"version": 1, "entries": [
        {"user": "Hi"},
        {"model": {"calls": [{"id": "a", "name": "look", "arguments": "{}"}]}},
        {"result": {"id": "a", "name": "look", "envelope": {"success": true, "data": null}}},
    ]});
    assert_eq!(codes(from_value::<Conversation>(stored).unwrap().results()), ["OK"]);
    let later = json!({"version": 3, "image": []});
    assert!(from_value::<Conversation>(later.clone()).unwrap_err().to_string().contains("version 3"));
    assert!(from_value::<Entry>(later).unwrap_err().to_string().contains("version 3"));
    assert!(from_value::<Entry>(json!({"user": "Hi"})).unwrap_err().to_string().contains("no `version`"));
}

#[tokio::test(start_paused = true)]
async fn the_last_turns_start_with_a_request_and_keep_calls_with_their_results() {
    let said = chat().await;
    for (turns, request) in [(0, "second"), (1, "second"), (2, "second"), (3, "first"), (4, "first"), (9, "first")] {
        let short = said.last_turns(turns);
        assert_paired(&short);
        assert!(matches!(&short.entries()[0], Entry::User(text) if text == request));
        assert_eq!(
            short.messages().iter().filter(|message| matches!(message, Message::Model(..))).count(),
            turns.min(4)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn shortening_changes_what_is_sent_and_not_the_transcript() {
    let model = ScriptedModel::from_iter([asking(&[("look", 1)]), asking(&[("look", 2)]), Turn::text("Done.")]);
    let agent = Agent::new(model.clone(), Shop::default().tools()).shorten(|said| said.last_turns(1));
    assert_eq!(agent.run("Go").await.unwrap().conversation().calls().count(), 2);
    assert_eq!(model.prompts()[2].conversation.calls().count(), 1);
}

#[tokio::test(start_paused = true)]
async fn missing_and_repeated_ids_are_made_distinct() {
    let turn = || Turn::calls([call("", "look", 1), call("a", "look", 2), call("a", "look", 3)]);
    let agent = Agent::new(ScriptedModel::from_iter([turn(), turn(), Turn::text("Done.")]), Shop::default().tools());
    let said = agent.run("Go").await.unwrap().into_conversation();
    assert_paired(&said);
    let ids: std::collections::HashSet<_> = said.calls().map(|call| &call.id).filter(|id| !id.is_empty()).collect();
    assert_eq!(ids.len(), 6);
}
