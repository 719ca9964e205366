//! A message that meets a call which waits, or a run that is under way.

use serde_json::json;
use tokio::{join, time::sleep};
use tower::ServiceExt;
use tower_toolcall::{
    Agent, Effect, Error, ErrorKind, Tools,
    agent::Stop,
    conversation::ConversationStore,
    model::Message,
    plan::{Decision, Rules},
};

use super::fixture::*;

#[tokio::test]
async fn the_model_is_told_that_a_call_waits_and_later_what_became_of_it() {
    for (decision, ran, outcome) in
        [(approve(), 1, r#""success":true"#), (Decision::deny("support/7", "Too late."), 0, "Too late.")]
    {
        let (bank, store) = (Bank::default(), store());
        let model =
            script().calls([("refund", order(7)), ("note", order(7))]).say("It waits.").say("Here is the news.");
        let chat = chat(&bank.agent(model.clone()), &store);
        waits(&chat, chat.run("Refund order 7.")).await;
        let answer = chat.run("Is anybody there?").await.unwrap();
        assert_eq!((codes(answer.conversation()), answer.waiting().len()), (vec!["APPROVAL_REQUIRED", "NOT_RUN"], 1));
        let before = last_prompt(&model);
        assert!(before.contains("waits for a person") && before.ends_with("Is anybody there?\n"), "{before}");

        chat.decide(&store.waiting().await.unwrap()[0].ticket, decision).await.unwrap();
        assert_eq!(chat.resume().await.unwrap().text(), "Here is the news.");
        let news = last_prompt(&model).strip_prefix(&before).expect("history is never edited").to_owned();
        assert!(news.contains(outcome) && !news.contains("OUTCOME_UNKNOWN"), "{news}");
        assert_eq!((bank.ran().len(), store.waiting().await.unwrap().len()), (ran, 0));
    }
}

#[tokio::test]
async fn without_a_store_a_call_that_waits_is_not_taken_for_unknown_either() {
    let (bank, model) = (Bank::default(), script().call("refund", order(7)).call("refund", order(7)).say("It waits."));
    let agent = bank.agent(model.clone());
    let stopped = agent.run("Refund order 7.").await.unwrap_err().into_conversation();
    let [.., Message::Model(_, results)] = &stopped.messages()[..] else { panic!() };
    assert!(results[0].text().contains("APPROVAL_REQUIRED"));
    assert!(matches!(agent.resume(stopped.clone()).await.unwrap_err().stop(), Stop::Waiting));
    let answer = agent.run("Is anybody there?").continuing(stopped).await.unwrap();
    assert_eq!((codes(answer.conversation()), answer.waiting().len()), (vec!["APPROVAL_REQUIRED"; 2], 1));
    assert!(bank.ran().is_empty());
}

#[tokio::test]
async fn a_call_that_is_asked_for_again_joins_the_approval_that_waits() {
    let (bank, store) = (Bank::default(), store());
    let again = [("Refund", json!({"amount": 5.0, "order": "7"})), ("refund", order(8)), ("note", order(7))];
    let chat = chat(&bank.agent(script().call("refund", order(7)).calls(again).say("They wait.").say("Done.")), &store);
    waits(&chat, chat.run("Refund order 7.")).await;
    assert_eq!(chat.run("Is anybody there? And order 8.").await.unwrap().text(), "They wait.");
    assert_eq!(store.waiting().await.unwrap().len(), 2);
    approved(&chat).await.await.unwrap();
    assert_eq!(bank.ran(), ["refund 7", "refund 8"]);
}

#[tokio::test]
async fn the_same_call_joins_even_if_it_would_now_need_no_approval() {
    let bank = Bank::default();
    let in_pairs = Rules::new()
        .plan(|plan, _| if plan.new_steps().len() > 1 { Err(Error::needs_approval("two")) } else { Ok(()) });
    let model =
        script().calls([("look", order(1)), ("note", order(1))]).call("note", order(1)).say("It waits.").say("Done.");
    let chat = chat(&bank.agent(model).rules(in_pairs), &store());
    waits(&chat, chat.run("Note.")).await;
    chat.run("Well?").await.unwrap();
    assert!(bank.ran().is_empty());
    approved(&chat).await.await.unwrap();
    assert_eq!(bank.ran(), ["note 1"]);
}

#[tokio::test]
async fn a_planner_that_sends_its_whole_plan_again_repeats_none_of_it() {
    let (bank, steps) = (Bank::default(), plan([("a", "note", order(7)), ("b", "refund", order_from("a"))]));
    let model = script().say(&steps).say(&steps).say("It waits.").say(&steps).say("It still waits.").say("Paid.");
    let chat = planned(&bank.planner(model, Rules::new()), &store());
    waits(&chat, chat.run("Refund order 7.")).await;
    for message in ["Is anybody there?", "Hello?"] {
        assert_eq!(chat.run(message).await.unwrap().waiting().len(), 1);
    }
    assert_eq!(approved(&chat).await.await.unwrap().text(), "Paid.");
    assert_eq!(bank.ran(), ["note 7", "refund 7"]);
}

#[tokio::test]
async fn a_step_does_not_go_on_waiting_without_the_steps_that_it_needs() {
    let bank = Bank::default();
    let steps = json!({"steps": [
        {"id": "a", "function": "note", "arguments": order(7)},
        {"id": "b", "function": "refund", "arguments": order(7), "after": ["a"]},
    ]});
    let chat = planned(&bank.planner(script().say(steps.to_string()).say("Nothing ran."), Rules::new()), &store());
    let ticket = waits(&chat, chat.run("Refund order 7.")).await.remove(0).ticket;
    assert!(chat.run("Is anybody there?").await.unwrap().waiting().is_empty());
    assert_eq!(chat.decide(&ticket, approve()).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn nothing_is_paid_until_the_approver_has_seen_the_last_message() {
    for is_approved_first in [false, true] {
        let (bank, store) = (Bank::default(), store());
        let chat =
            chat(&bank.agent(script().call("refund", order(7)).say("I will pass that on.").say("Paid.")), &store);
        let seen = waits(&chat, chat.run("Refund order 7.")).await.remove(0);
        if is_approved_first {
            chat.decide(&seen.ticket, approve()).await.unwrap();
        }
        chat.run("Never mind.").await.unwrap();
        assert_eq!(chat.decide(&seen.ticket, approve()).await.unwrap_err().kind(), ErrorKind::Rejected);
        let [now] = &waits(&chat, chat.resume()).await[..] else { panic!() };
        assert!(bank.ran().is_empty());
        let said = text_of(&tower_toolcall::model::Prompt::new(now.said.clone()));
        assert_eq!(said, "Refund order 7.\nNever mind.\nI will pass that on.");

        chat.decide(&now.ticket, approve()).await.unwrap();
        chat.resume().await.unwrap();
        assert_eq!(bank.ran(), ["refund 7"]);
    }
}

#[tokio::test]
async fn a_denial_counts_whatever_was_said_since() {
    let (bank, store) = (Bank::default(), store());
    let chat = chat(&bank.agent(script().call("refund", order(7)).say("It waits.").say("Refused.")), &store);
    let seen = waits(&chat, chat.run("Refund order 7.")).await.remove(0);
    chat.run("Please!").await.unwrap();
    chat.decide(&seen.ticket, Decision::deny("support/7", "No.")).await.unwrap();
    assert_eq!((chat.resume().await.unwrap().text(), bank.ran().len()), ("Refused.", 0));
}

#[tokio::test(start_paused = true)]
async fn a_message_between_the_check_and_the_start_of_an_approved_write_stops_it() {
    let bank = Bank::default();
    let slow_rule = Rules::new().step(|_, _| async {
        sleep(ms(100)).await;
        Ok(())
    });
    let chat = chat(&bank.agent(script().call("refund", order(7)).say("Noted.")).rules(slow_rule), &store());
    waits(&chat, chat.run("Refund order 7.")).await;
    let resumed = approved(&chat).await;
    let (first, second) = join!(resumed.into_future(), async {
        sleep(ms(50)).await;
        chat.run("Never mind.").await
    });
    assert_eq!((first.unwrap_err().stop().code(), second.unwrap().text()), ("WAITING", "Noted."));
    assert_eq!((bank.ran().len(), chat.waiting().await.unwrap().len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_run_under_way_reads_a_message_at_its_next_turn_and_starts_no_earlier_write() {
    let bank = Bank::default();
    let model = script().calls([("pay", order(1)), ("pay", order(2))]).say("Only the first was paid.");
    let chat = chat(&Agent::new(model.clone(), Tools::new().tool(bank.slow("pay", Effect::Writes, ms(300)))), &store());
    let (first, second) = join!(chat.run("Pay both.").into_future(), async {
        sleep(ms(100)).await;
        chat.run("Stop!").await
    });
    assert_eq!(first.unwrap().text(), second.as_ref().unwrap().text());
    assert_eq!((bank.ran(), codes(second.unwrap().conversation())), (vec!["pay 1".into()], vec!["OK", "NOT_RUN"]));
    assert!(last_prompt(&model).ends_with("Stop!\n"));
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_a_message_overtook_is_dropped_and_still_paid_for() {
    let bank = Bank::default();
    let mut paying =
        tower_toolcall::model::Turn::calls([tower_toolcall::plan::ToolCall::new("a", "note", order(1).to_string())]);
    paying.usage = tower_toolcall::model::Usage::new(10, 5);
    let model = script().turn(paying).say("I did nothing.").then(|reply| async move {
        sleep(ms(300)).await;
        reply
    });
    let chat = chat(&Agent::new(model, bank.tools()), &store());
    let (answer, _) = join!(chat.run("Note.").into_future(), async {
        sleep(ms(100)).await;
        chat.run("Do not.").await
    });
    let answer = answer.unwrap();
    assert_eq!((answer.text(), answer.usage().total(), bank.ran().len()), ("I did nothing.", 15, 0));
}

#[tokio::test]
async fn a_message_that_is_sent_again_under_its_id_is_answered_once() {
    let (bank, model) = (Bank::default(), script().call("note", order(1)).say("Noted.").say("Anything else?"));
    let chat = chat(&bank.agent(model.clone()), &store());
    for _ in 0..2 {
        assert_eq!(chat.run("Note.").id("message-1").await.unwrap().text(), "Noted.");
    }
    assert_eq!(chat.run("Note.").id("message-2").await.unwrap().text(), "Anything else?");
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn cancelling_withdraws_what_waits_and_stops_a_run_elsewhere() {
    let (bank, store) = (Bank::default(), store());
    let tools = bank.tools().tool(bank.slow("pay", Effect::Writes, secs(5))).tool(bank.slow(
        "read",
        Effect::ReadOnly,
        secs(25),
    ));
    let calls = [("read", order(1)), ("pay", order(1)), ("pay", order(2))];
    let model = script().call("refund", order(7)).calls(calls).say("Hello again.");
    let chat = chat(&Agent::new(model.clone(), tools), &store);
    let ticket = waits(&chat, chat.run("Refund.")).await.remove(0).ticket;
    let start = tokio::time::Instant::now();
    let (ended, cancelled) = join!(chat.run("And pay.").into_future(), async {
        sleep(ms(100)).await;
        chat.cancel().await
    });
    cancelled.unwrap();
    assert!(matches!(ended.unwrap_err().stop(), Stop::Cancelled) && start.elapsed() < secs(6));
    assert_eq!(chat.decide(&ticket, approve()).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert!(matches!(chat.resume().await.unwrap_err().stop(), Stop::Cancelled));
    assert_eq!(store.waiting().await.unwrap().len() + store.interrupted().await.unwrap().len(), 0);

    let answer = chat.run("Hello.").await.unwrap();
    assert_eq!(codes(answer.conversation()), ["APPROVAL_REQUIRED", "NOT_RUN", "OK", "NOT_RUN"]);
    assert!(last_prompt(&model).contains("cancelled while it waited"));
    assert_eq!(bank.ran(), ["read 1", "pay 1"]);
}

#[tokio::test]
async fn cancelling_a_conversation_that_waits_gives_its_calls_their_results() {
    let (bank, store) = (Bank::default(), store());
    let chat = chat(&bank.agent(script().calls([("refund", order(7)), ("note", order(7))])), &store);
    waits(&chat, chat.run("Refund.")).await;
    drop(approved(&chat).await);
    chat.cancel().await.unwrap();
    assert_eq!(codes(&chat.transcript().await.unwrap()), ["NOT_RUN"; 2]);
    assert_eq!((store.interrupted().await.unwrap().len(), bank.ran().len()), (0, 0));
}
