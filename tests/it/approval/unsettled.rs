use serde_json::json;
use tower_toolcall::{
    model::{Conversation, Entry, Turn},
    plan::Rules,
};

use super::fixture::*;
use crate::support::round_trip;

/// What had been saved when the process died, which was before the first entry that `is_lost`.
fn crashed(conversation: &Conversation, is_lost: impl Fn(&Entry) -> bool) -> Conversation {
    round_trip(&conversation.entries().iter().take_while(|entry| !is_lost(entry)).cloned().collect())
}

#[tokio::test]
async fn no_spelling_repeats_a_write_of_unknown_outcome() {
    let spellings = [
        r#"{"amount": 5, "order": 13}"#,
        "{Order: '13', amount: 5}",
        r#"{"order": 13.0, "amount": 5.0}"#,
        r#"{"order": 13}"#,
    ];
    for again in spellings {
        let bank = Bank::default();
        let model = script().call("note", json!({"order": 13, "amount": 5})).call("Note", again).say("Unsure.");
        let first = bank.agent(model).run("Note.").await.unwrap();
        let model = script().call("note", again).call("note", json!({"order": 13, "amount": 6})).say("Done.");
        let second = bank.agent(model).run("Again.").continuing(round_trip(first.conversation())).await.unwrap();
        let unknown = "OUTCOME_UNKNOWN";
        assert_eq!(codes(second.conversation()), [unknown, unknown, unknown, "OK"], "{again}");
        assert_eq!(bank.ran().len(), 2, "{again}");
    }
}

#[tokio::test]
async fn two_identical_writes_that_succeed_both_run() {
    let bank = Bank::default();
    bank.agent(script().call("note", order(1)).call("note", order(1)).say("Done.")).run("Twice.").await.unwrap();
    assert_eq!(bank.ran(), ["note 1", "note 1"]);
}

#[tokio::test]
async fn a_write_that_a_crash_left_without_a_result_is_not_repeated() {
    let bank = Bank::default();
    let agent = bank.agent(script().call("note", order(1)).say("Done.").call("note", order(1)).say("Unsure."));
    let saved = crashed(agent.run("Note.").await.unwrap().conversation(), |entry| matches!(entry, Entry::Result(_)));
    assert_eq!(codes(agent.resume(saved).await.unwrap().conversation()), ["OUTCOME_UNKNOWN"; 2]);
    assert_eq!(bank.ran(), ["note 1"]);
}

#[tokio::test]
async fn an_approved_repeat_runs_and_settles_the_write() {
    let bank = Bank::default();
    let model = script().call("note", order(13)).call("note", order(13)).say("Done.");
    let agent = bank.agent(model.call("note", order(13)).say("Done.")).rules(Rules::new().ask_before_repeating());
    let chat = chat(&agent, &store());
    let call = waits(&chat, chat.run("Note.")).await.remove(0).call;
    assert!(call.may_repeat && call.reason.contains("may already have taken effect"));
    assert_eq!(bank.ran().len(), 1);
    approved(&chat).await.await.unwrap();
    let answer = chat.run("One more.").await.unwrap();
    assert_eq!(codes(answer.conversation()), ["OUTCOME_UNKNOWN", "OK", "OK"]);
}

#[tokio::test]
async fn a_plans_write_is_repeated_in_a_later_run_only_if_approved() {
    let bank = Bank::default();
    let steps = plan([("a", "look", order(13)), ("b", "note", order_from("a"))]);
    let planner = |rules| bank.planner(script().say(&steps).say("Done."), rules);
    let first = round_trip(planner(Rules::new()).run("Note.").await.unwrap().conversation());
    planner(Rules::new()).run("Again.").continuing(first.clone()).await.unwrap();
    assert_eq!(bank.ran(), ["look 13", "note 13", "look 13"]);

    let asking = planned(&planner(Rules::new().ask_before_repeating()), &store());
    asking.import(first).await.unwrap();
    waits(&asking, asking.run("Again.")).await;
    approved(&asking).await.await.unwrap();
    assert_eq!(bank.ran()[3..], ["look 13", "note 13"]);
}

#[tokio::test]
async fn after_a_crash_in_format_1_a_plans_reference_may_have_stood_for_anything() {
    let bank = Bank::default();
    let note = json!({"order": {"$from": "a/order"}, "amount": "9"});
    let steps = Turn::text(plan([("a", "look", order(1)), ("b", "note", note)]));
    let saved = Conversation::from_iter([Entry::User("Note.".into()), Entry::Model(steps)]);
    let model = script().call("note", json!({"order": 1, "amount": 9})).call("note", json!({"order": 1, "amount": 8}));
    let answer = bank.agent(model.say("Done.")).resume(saved).await.unwrap();
    assert_eq!(codes(answer.conversation()), ["OUTCOME_UNKNOWN", "OK"]);
}

#[tokio::test]
async fn a_crash_in_an_approved_plan_of_format_1_leaves_its_writes_unsettled_as_edited() {
    let bank = Bank::default();
    let edit = json!({"edited": {"by": "support/7", "arguments": order(2)}});
    let saved = json!({"version": 1, "entries": [
        {"user": "Refund."},
        {"model": {"text": plan([("a", "note", order(1)), ("b", "refund", order(1))])}},
        {"approval": {"id": "b", "function": "refund", "arguments": order(1), "reason": "", "decision": edit}},
    ]});
    let agent = bank.agent(script().call("note", order(1)).call("refund", order(2)));
    let stopped = agent.run("Go on.").continuing(serde_json::from_value(saved).unwrap()).await.unwrap_err();
    assert!(stopped.waiting()[0].reason.contains("may already have taken effect"));
    assert!(bank.ran().is_empty());
}

#[tokio::test]
async fn a_plan_that_a_limit_stopped_is_not_taken_for_one_that_ran() {
    let (bank, steps) = (Bank::default(), plan([("a", "note", order(1))]));
    let limited = tower_toolcall::Planner::new(bank.agent(script().say(&steps)).max_calls(0));
    let stopped = limited.run("Note.").await.unwrap_err().into_conversation();
    bank.planner(script().say(steps).say("Done."), Rules::new()).run("Go on.").continuing(stopped).await.unwrap();
    assert_eq!(bank.ran(), ["note 1"]);
}
