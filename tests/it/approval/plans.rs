use serde_json::json;
use tower_toolcall::{
    Error, ErrorKind,
    agent::Stop,
    plan::{Decision, Rules},
};

use super::fixture::*;

fn note_then_refund() -> String {
    plan([("a", "note", order(1)), ("b", "refund", order_from("a"))])
}

#[tokio::test]
async fn nothing_of_a_plan_runs_until_it_is_approved_and_then_once() {
    let (bank, store) = (Bank::default(), store());
    let model = script().say(plan([("a", "note", order(1)), ("b", "refund", order("2"))])).say("Done.");
    let by_planner = planned(&bank.planner(model, Rules::new()), &store);
    waits(&by_planner, by_planner.run("Refund.")).await;
    let by_agent = approved(&chat(&bank.agent(script()), &store)).await.await.unwrap_err();
    assert_eq!(kind_of(&by_agent), ErrorKind::Misconfigured);
    assert!(bank.ran().is_empty());

    for _ in 0..2 {
        assert_eq!(by_planner.resume().await.unwrap().text(), "Done.");
    }
    assert_eq!(bank.ran(), ["note 1", "refund 2"]);
}

#[tokio::test]
async fn a_step_that_takes_its_arguments_from_another_waits_once_it_has_them() {
    let bank = Bank::default();
    let chat =
        planned(&bank.planner(script().say(note_then_refund()).say("Done."), Rules::new().max_steps(2)), &store());
    let waiting = waits(&chat, chat.run("Refund.")).await;
    assert_eq!((&waiting[0].call.arguments, bank.ran()), (&order(1), vec!["note 1".into()]));
    let told = told(approved(&chat).await.await.unwrap().conversation());
    assert_eq!(bank.ran(), ["note 1", "refund 1"]);
    assert_eq!(bank.contexts()[1].approved_by(), Some("support/7"));
    assert!(told.contains(r#""a" (note): {"success":true"#) && told.contains(r#""b" (refund): {"success":true"#));
}

#[tokio::test]
async fn approving_a_reference_does_not_approve_its_value() {
    let bank = Bank::default();
    let long_plans = Rules::new()
        .plan(|plan, _| if plan.new_steps().len() > 1 { Err(Error::needs_approval("a long plan")) } else { Ok(()) });
    let model = script().say(plan([("a", "look", order(1)), ("b", "note", order_from("a"))])).say("Done.");
    let chat = planned(&bank.planner(model, long_plans), &store());
    let whole = waits(&chat, chat.run("Note.")).await;
    assert!(bank.ran().is_empty());
    let exact = waits(&chat, approved(&chat).await).await;
    assert_eq!((&exact[0].call.arguments, bank.ran()), (&order(1), vec!["look 1".into()]));
    assert_eq!(chat.decide(&whole[0].ticket, approve()).await.unwrap_err().kind(), ErrorKind::Rejected);
    approved(&chat).await.await.unwrap();
    assert_eq!(bank.ran(), ["look 1", "note 1"]);
}

#[tokio::test]
async fn an_edit_covers_only_the_values_that_were_written() {
    for (decision, paid) in [(Decision::edit("support/7", order(2)), "refund 2"), (approve(), "refund 3")] {
        let bank = Bank::default();
        let model = script().say(plan([("a", "look", order(7)), ("b", "refund", order(1))])).say("Done.");
        let chat = planned(&bank.planner(model, Rules::new()), &store());
        let waiting = waits(&chat, chat.run("Refund.")).await;
        let edit = Decision::edit("support/7", json!({"order": 3, "memo": {"$from": "a/order"}}));
        chat.decide(&waiting[0].ticket, edit).await.unwrap();
        let waiting = waits(&chat, chat.resume()).await;
        assert_eq!(waiting[0].call.arguments, json!({"order": 3, "memo": 7}));

        chat.decide(&waiting[0].ticket, decision).await.unwrap();
        let told = told(chat.resume().await.unwrap().conversation());
        assert_eq!(bank.ran(), ["look 7", paid]);
        assert_eq!(told.contains(r#"changed the arguments of "b" (refund) to {"order":2}"#), paid == "refund 2");
    }
}

#[tokio::test]
async fn the_model_is_told_what_ran_before_the_rest_was_denied_or_refused() {
    for is_denied in [true, false] {
        let (bank, store, model) = (Bank::default(), store(), script().say(note_then_refund()).say("Sorry."));
        let chat = planned(&bank.planner(model.clone(), Rules::new()), &store);
        let waiting = waits(&chat, chat.run("Refund.")).await;
        let decision = if is_denied { Decision::deny("support/7", "It was delivered.") } else { approve() };
        chat.decide(&waiting[0].ticket, decision).await.unwrap();
        let stricter = planned(&bank.planner(model, Rules::new().max_steps(1)), &store);
        let told = told(stricter.resume().await.unwrap().conversation());
        assert!(told.contains(r#""a" (note): {"success":true"#), "{told}");
        assert_eq!(told.contains("It was delivered."), is_denied);
        assert_eq!(bank.ran(), ["note 1"]);
        assert!(chat.waiting().await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn two_identical_writes_of_one_plan_both_run_across_a_wait() {
    let bank = Bank::default();
    let model = script().say(plan([("a", "refund", order(1)), ("b", "refund", order_from("a"))])).say("Done.");
    let chat = planned(&bank.planner(model, Rules::new()), &store());
    waits(&chat, chat.run("Refund twice.")).await;
    waits(&chat, approved(&chat).await).await;
    approved(&chat).await.await.unwrap();
    assert_eq!(bank.ran(), ["refund 1", "refund 1"]);
}

#[tokio::test]
async fn a_broken_rule_on_results_still_stands_after_a_wait() {
    let bank = Bank::default();
    let model =
        script().say(plan([("a", "look", order(1))])).say(plan([("b", "refund", order(1))])).say("All is well.");
    let planner = bank.planner(model, Rules::new()).check_results(|_, _| Err(Error::rejected("not refunded")));
    let chat = planned(&planner, &store());
    let waiting = waits(&chat, chat.run("Refund.")).await;
    chat.decide(&waiting[0].ticket, Decision::deny("support/7", "No.")).await.unwrap();
    assert!(matches!(chat.resume().await.unwrap_err().stop(), Stop::Unmet(_)));
}

#[tokio::test]
async fn an_agent_that_took_over_waits_too() {
    let bank = Bank::default();
    let model = script().say(plan([("a", "invented", order(1))])).call("refund", order(1)).say("Done.");
    let chat = planned(&bank.planner(model, Rules::new()).attempts(1), &store());
    waits(&chat, chat.run("Refund.")).await;
    assert!(bank.ran().is_empty());
    assert_eq!(approved(&chat).await.await.unwrap().text(), "Done.");
    assert_eq!(bank.ran(), ["refund 1"]);
}

#[tokio::test]
async fn a_step_that_was_edited_is_done_under_its_id_and_may_repeat_under_another() {
    // The second edit ends in a timeout.
    for edited in [2, 13] {
        let bank = Bank::default();
        let model = script().say(plan([("a", "refund", order(1))])).say(plan([("b", "refund", order("1"))]));
        let chat = planned(&bank.planner(model, Rules::new()), &store());
        let first = waits(&chat, chat.run("Refund.")).await.remove(0);
        chat.decide(&first.ticket, Decision::edit("support/7", order(edited))).await.unwrap();
        let again = waits(&chat, chat.resume()).await.remove(0).call;
        assert!(!first.call.may_repeat && again.may_repeat && again.reason.contains("was edited"), "{again:?}");
    }
    let bank = Bank::default();
    let model = script().say(plan([("a", "refund", order(1))]));
    let model = model.say(plan([("a", "refund", order(1)), ("b", "look", order_from("a"))])).say("Done.");
    let chat = planned(&bank.planner(model, Rules::new()), &store());
    let first = waits(&chat, chat.run("Refund.")).await.remove(0);
    chat.decide(&first.ticket, Decision::edit("support/7", order(2))).await.unwrap();
    chat.resume().await.unwrap();
    assert_eq!(bank.ran(), ["refund 2", "look 2"]);
}
