//! The samples are format version 2, which every later release must read. Never rewrite them.

use std::collections::HashSet;

use serde_json::{Value, json};
use tower_toolcall::{
    conversation::{Append, ConversationStore},
    layer::idempotency::Settlement,
    model::{Conversation, Entry, Usage},
};

use super::fixture::*;

const CONVERSATION: &str = include_str!("samples/conversation.json");
const ENTRIES: &str = include_str!("samples/entries.jsonl");
/// Each form of compaction, attachments in a message and in a result, and every count of tokens.
const COMPACTED: &str = include_str!("samples/compacted.jsonl");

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
async fn a_write_that_was_cut_away_opens_whole_and_cannot_be_settled_while_it_may_run() {
    let stored: Value = serde_json::from_str(include_str!("samples/cut_away.json")).unwrap();
    let entry: Entry = serde_json::from_value(stored.clone()).unwrap();
    let cut = Conversation::from_iter([entry]);
    assert_eq!(json!(cut.entries()), json!([stored]));

    let bank = Bank::default();
    let model = script().call("note", order(13)).call("note", order(4)).say("Unsure.");
    let chat = chat(&bank.agent(model), &store());
    chat.import(cut_again(&bank, cut).await).await.unwrap();
    chat.run("Note it.").await.unwrap();
    assert!(bank.ran().is_empty());
    let refusal = chat.settle("w1", "bo", Settlement::DidNotHappen).await.unwrap_err();
    assert!(refusal.retry_after().is_some(), "{refusal}");
}

/// Cuts `conversation` once more, after a turn.
async fn cut_again(bank: &Bank, conversation: Conversation) -> Conversation {
    bank.agent(script().say("Hello.")).run("Hi.").continuing(conversation).await.unwrap().conversation().last_turns(0)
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

#[tokio::test]
async fn a_compacted_conversation_with_attachments_opens_whole_and_goes_on() {
    let entries: Vec<Entry> = COMPACTED.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let stored: Vec<Value> = COMPACTED.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(json!(entries), json!(stored));
    let usage = Usage::new(20, 5).with_cache(8, 4).with_reasoning(3);
    assert!(entries.iter().any(|entry| matches!(entry, Entry::Model(turn) if turn.usage == usage)));

    let read = json!({"ref": "6014a0c2e16b", "pointer": "/rows/13/row"});
    let (bank, model) = (Bank::default(), script().call("read_result", read).call("note", order(13)).say("Done."));
    bank.agent(model.clone()).run("Go on.").continuing(Conversation::from_iter(entries)).await.unwrap();
    assert!(bank.ran().is_empty());

    let sent = last_prompt(&model);
    let parts = [
        "The customer chatted about the weather.",
        r#"- note {"order":13} may or may not have taken effect"#,
        "the limit is 500. For more, call read_result with ref 6014a0c2e16b",
        "What is this?\n[The attachment image/png (14 bytes) was left out",
        "And this?\n[image/png (13 bytes)]\nIt is new.",
        r#"{"success":true,"data":13}"#,
    ];
    assert!(parts.iter().all(|part| sent.contains(part)) && !sent.contains("How was the weather?"), "{sent}");
    let attached: Vec<_> = model.prompts()[0].conversation.results().flat_map(|result| result.attachments()).collect();
    assert_eq!(Vec::from_iter(attached.iter().map(|pdf| pdf.bytes())), [b"%PDF-1.7"]);
}
