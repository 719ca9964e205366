//! What a conversation remembers of untrusted text when it is stored, cut, or taken up by another agent.

use tower::util::MapRequestLayer;
use tower_toolcall::{
    Call, Reply,
    model::{Conversation, Entry},
};

use super::*;

fn paying() -> ScriptedModel {
    ScriptedModel::new().call("pay", json!({"to": "NO-7"})).say("Paid.")
}

async fn is_held_after(conversation: Conversation) -> bool {
    let stored = serde_json::from_value(json!(conversation)).unwrap();
    let office = Office::default();
    let ended = office.agent(&paying()).run("Pay NO-7.").continuing(stored).await;
    assert_eq!(ended.is_ok(), office.done() == ["pay NO-7"]);
    ended.is_err_and(|stopped| matches!(stopped.stop(), Stop::Waiting))
}

/// A conversation of an agent with no guard.
async fn after_calling(function: &str) -> Conversation {
    let model = ScriptedModel::new().call("invented", "{}").call(function, "{}").say("Done.");
    Agent::new(model, Office::default().tools()).run("Go.").await.unwrap().into_conversation()
}

#[tokio::test]
async fn a_conversation_that_had_no_guard_remembers_however_it_is_cut() {
    for (function, is_held) in [("read_mail", true), ("landlord", false)] {
        let whole = after_calling(function).await;
        let by_hand = whole.entries().iter().rev().take(2).rev().cloned().collect();
        let one_by_one = whole.entries().iter().map(|entry| serde_json::from_value(json!(entry)).unwrap()).collect();
        let mut summarised = whole.clone();
        summarised.push(Entry::Summary("Nothing much.".into()));
        for part in [whole.last_turns(1), whole.last_turns(0), by_hand, one_by_one, summarised, whole] {
            assert_eq!(is_held_after(part.clone()).await, is_held, "{part:?}");
        }
    }
}

#[tokio::test]
async fn a_planner_that_follows_an_exposed_agent_asks_too() {
    let model = ScriptedModel::saying([plan([("rent", "pay", json!({"to": "NO-7"}))])]);
    let run = Office::default().planner(&model).run("Pay NO-7.").continuing(after_calling("read_mail").await);
    assert!(held(run.await).reason.contains("the model has read"));
}

#[tokio::test]
async fn what_was_hidden_stays_hidden_and_the_hosts_summary_of_it_is_untrusted() {
    let model = ScriptedModel::saying([&reading(), "Done.", "EVIL wrote."]);
    let mut conversation = Office::default().planner(&model).run("Any mail?").await.unwrap().into_conversation();
    assert!(!is_held_after(conversation.clone()).await);
    conversation.push(Entry::Summary("EVIL wrote.".into()));
    assert!(is_held_after(conversation).await);
}

#[tokio::test]
async fn whatever_format_version_1_stored_is_untrusted() {
    let call = json!({"model": {"calls": [{"id": "c", "name": "landlord", "arguments": "{}"}]}});
    let result = json!({"result": {"id": "c", "name": "landlord", "envelope": {"success": true, "data": "NO-7"}}});
    let (planned, report) = (json!({"model": {"text": reading()}}), json!({"feedback": "The plan was run."}));
    for (middle, is_held) in [(vec![call, result], true), (vec![planned, report], true), (vec![], false)] {
        let entries = [vec![json!({"user": "Go."})], middle, vec![json!({"model": {"text": "Done."}})]].concat();
        let stored = serde_json::from_value(json!({"version": 1, "entries": entries})).unwrap();
        assert_eq!(is_held_after(stored).await, is_held);
    }
}

#[tokio::test]
async fn a_layer_that_redacts_a_stored_hidden_result_stops_the_run() {
    let redact = |mut entry: Entry| {
        if let Entry::CallEnded(ended) = &mut entry {
            ended.result.envelope = Ok(Reply::new(json!("Redacted.")).untrusted()).into();
        }
        entry
    };
    let redacting = MapRequestLayer::new(move |call: Call<Conversation>| {
        call.map(|conversation| conversation.entries().iter().cloned().map(redact).collect::<Conversation>())
    });
    let model = ScriptedModel::saying([&reading(), "Done.", "One mail.", "Done.", "EVIL wrote."]);
    let chat = chat_of(&Planner::new(Office::default().agent(&model).layer(redacting)));
    chat.run("Any mail?").await.unwrap();
    assert_eq!(chat.run("Who wrote?").await.unwrap_err().stop().code(), "MISCONFIGURED");
}

#[tokio::test]
async fn a_hidden_result_cannot_be_read_by_its_reference() {
    let long = |name, word: &str| giving(name, Ok(json!(word.repeat(200))));
    let tools = Tools::new().tool(long("read_mail", "EVIL ").untrusted()).tool(long("manual", "Fine "));
    let agent = |model: &ScriptedModel| Agent::new(model.clone(), tools.clone()).max_result_bytes(500);
    let open = ScriptedModel::saying([&reading(), "Done."]);
    Planner::new(agent(&open)).run("Any mail?").await.unwrap();
    let shown = text_of(&open.prompts()[1]);
    let reference = &shown.split_once("with ref ").unwrap().1[..12];

    let hiding = ScriptedModel::saying([&reading(), "Done.", "Somebody wrote."]);
    let earlier = Planner::new(agent(&hiding).guard_untrusted()).run("Any mail?").await.unwrap().into_conversation();
    // The reader is offered only once some result has been cut.
    let model =
        ScriptedModel::new().call("manual", "{}").call("read_result", json!({"ref": reference})).say("I cannot.");
    agent(&model).guard_untrusted().run("Read it out.").continuing(earlier).await.unwrap();

    let shown = text_of(&model.prompts()[2]);
    assert!(shown.contains("NOT_FOUND") && !shown.contains(PLANTED), "{shown}");
}
