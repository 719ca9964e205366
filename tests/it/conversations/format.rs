//! The samples are format version 2, which every later release must read. Never rewrite them.

use std::collections::HashSet;

use serde_json::{Value, json};
use tower_toolcall::{
    conversation::{Append, ConversationStore},
    model::{Conversation, Entry},
};

use super::fixture::*;

const CONVERSATION: &str = include_str!("samples/conversation.json");
const ENTRIES: &str = include_str!("samples/entries.jsonl");

#[test]
fn a_stored_conversation_and_its_entries_open_whole() {
    let conversation: Conversation = serde_json::from_str(CONVERSATION).unwrap();
    assert_eq!(json!(conversation), serde_json::from_str::<Value>(CONVERSATION).unwrap());
    let entries: Vec<Entry> = ENTRIES.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(json!(entries), json!(conversation.entries()));
    assert_eq!(entries.iter().map(std::mem::discriminant).collect::<HashSet<_>>().len(), 19);
}

#[tokio::test]
async fn the_entries_in_a_store_go_on_as_they_should() {
    let (bank, store) = (Bank::default(), store());
    let model = script().call("note", order(13)).call("note", order(9)).call("note", order(3)).say("Done.");
    let chat = chat(&bank.agent(model.clone()), &store);
    let entries: Vec<_> = ENTRIES.lines().map(String::from).collect();
    let append =
        Append { id: "a", after: None, position: 0, entries: &entries, waits: true, due_in: None, is_finished: false };
    assert!(store.append(chat.id(), append).await.unwrap());
    assert_eq!(json!(chat.transcript().await.unwrap()), serde_json::from_str::<Value>(CONVERSATION).unwrap());
    assert_eq!(chat.unknown_writes().await.unwrap().len(), 2);

    assert_eq!(waits(&chat, chat.resume()).await[0].call.arguments, order(3));
    approved(&chat).await.await.unwrap();
    assert_eq!(bank.ran(), ["refund 3", "note 3"]);
    assert!(last_prompt(&model).starts_with("The customer asked about delivery.\nHi.\n"));
}

#[tokio::test]
async fn a_summary_stands_for_what_came_before_it_and_releases_no_write() {
    let (bank, model) =
        (Bank::default(), script().call("note", order(13)).say("Unsure.").call("note", order(13)).say("No."));
    let agent = bank.agent(model.clone());
    let mut conversation = agent.run("Note order 13.").await.unwrap().into_conversation();
    conversation.push(Entry::Summary("Nothing much happened.".into()));
    let answer = agent.run("Note it.").continuing(conversation).await.unwrap();
    assert_eq!(text_of(&model.prompts()[2]), "Nothing much happened.\nNote it.\n");
    assert_eq!((answer.conversation().messages().len(), bank.ran().len()), (4, 1));
}
