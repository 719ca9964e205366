use serde_json::json;
use tower_toolcall::{Error, ErrorKind, agent::Stop, plan::Rules};

use super::fixture::*;

fn note_then_refund() -> String {
    plan([("a", "note", order(1)), ("b", "refund", order_from("a"))])
}

#[tokio::test]
async fn nothing_of_a_plan_runs_until_it_is_approved_and_then_once() {
    let (bank, store) = (Bank::default(), store());
    let model = script().say(plan([("a", "note", order(1)), ("b", "refund", order("2"))])).say("Done.");
    let planner = bank.planner(model, Rules::new());
    let paused = approved(pause_of(planner.run("Refund.")).await);
    let by_agent = bank.agent(script()).proceed(paused.clone(), store.clone()).await.unwrap_err();
    assert_eq!(kind_of(&by_agent), ErrorKind::Misconfigured);
    assert!(bank.ran().is_empty());

    assert_eq!(planner.proceed(paused.clone(), store.clone()).await.unwrap().text(), "Done.");
    assert_eq!(kind_of(&planner.proceed(paused, store).await.unwrap_err()), ErrorKind::KeyConflict);
    assert_eq!(bank.ran(), ["note 1", "refund 2"]);
}

#[tokio::test]
async fn a_step_that_takes_its_arguments_from_another_pauses_once_it_has_them() {
    let bank = Bank::default();
    let planner = bank.planner(script().say(note_then_refund()).say("Done."), Rules::new().max_steps(2));
    let paused = pause_of(planner.run("Refund.")).await;
    assert_eq!((&paused.waiting()[0].arguments, bank.ran()), (&order(1), vec!["note 1".into()]));
    let told = told(planner.proceed(approved(paused), store()).await.unwrap().conversation());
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
    let planner = bank.planner(model, long_plans);
    let whole = pause_of(planner.run("Note.")).await;
    assert!(bank.ran().is_empty());
    let exact = pause_of(planner.proceed(approved(whole), store())).await;
    assert_eq!((&exact.waiting()[0].arguments, bank.ran()), (&order(1), vec!["look 1".into()]));
    planner.proceed(approved(exact), store()).await.unwrap();
    assert_eq!(bank.ran(), ["look 1", "note 1"]);
}

#[tokio::test]
async fn an_edit_covers_only_the_values_that_were_written() {
    let bank = Bank::default();
    let model = script().say(plan([("a", "look", order(7)), ("b", "refund", order(1))])).say("Done.");
    let planner = bank.planner(model, Rules::new());
    let mut paused = pause_of(planner.run("Refund.")).await;
    paused.edit("b", "support/7", json!({"order": 1, "memo": {"$from": "a/order"}})).unwrap();
    let mut paused = pause_of(planner.proceed(paused, store())).await;
    assert_eq!(paused.waiting()[0].arguments, json!({"order": 1, "memo": 7}));

    paused.edit("b", "support/7", order(2)).unwrap();
    let answer = planner.proceed(paused, store()).await.unwrap();
    assert_eq!(bank.ran(), ["look 7", "refund 2"]);
    assert!(told(answer.conversation()).contains(r#"changed the arguments of "b" (refund) to {"order":2}"#));
}

#[tokio::test]
async fn the_model_is_told_what_ran_before_the_rest_was_denied_or_refused() {
    for is_denied in [true, false] {
        let (bank, model) = (Bank::default(), script().say(note_then_refund()).say("Sorry."));
        let mut paused = approved(pause_of(bank.planner(model.clone(), Rules::new()).run("Refund.")).await);
        if is_denied {
            paused.deny("b", "support/7", "It was delivered.").unwrap();
        }
        let stricter = bank.planner(model, Rules::new().max_steps(1));
        let told = told(stricter.proceed(paused, store()).await.unwrap().conversation());
        assert!(told.contains(r#""a" (note): {"success":true"#), "{told}");
        assert_eq!(told.contains("It was delivered."), is_denied);
        assert_eq!(bank.ran(), ["note 1"]);
    }
}

#[tokio::test]
async fn two_identical_writes_of_one_plan_both_run_across_a_pause() {
    let bank = Bank::default();
    let model = script().say(plan([("a", "refund", order(1)), ("b", "refund", order_from("a"))])).say("Done.");
    let planner = bank.planner(model, Rules::new());
    let first = pause_of(planner.run("Refund twice.")).await;
    let second = pause_of(planner.proceed(approved(first), store())).await;
    planner.proceed(approved(second), store()).await.unwrap();
    assert_eq!(bank.ran(), ["refund 1", "refund 1"]);
}

#[tokio::test]
async fn a_broken_rule_on_results_still_stands_after_a_pause() {
    let bank = Bank::default();
    let model =
        script().say(plan([("a", "look", order(1))])).say(plan([("b", "refund", order(1))])).say("All is well.");
    let planner = bank.planner(model, Rules::new()).check_results(|_, _| Err(Error::rejected("not refunded")));
    let mut paused = pause_of(planner.run("Refund.")).await;
    paused.deny("b", "support/7", "No.").unwrap();
    assert!(matches!(planner.proceed(paused, store()).await.unwrap_err().stop(), Stop::Unmet(_)));
}

#[tokio::test]
async fn an_agent_that_took_over_pauses_too() {
    let bank = Bank::default();
    let model = script().say(plan([("a", "invented", order(1))])).call("refund", order(1)).say("Done.");
    let planner = bank.planner(model, Rules::new()).tries(1);
    let paused = pause_of(planner.run("Refund.")).await;
    assert!(bank.ran().is_empty());
    assert_eq!(planner.proceed(approved(paused), store()).await.unwrap().text(), "Done.");
    assert_eq!(bank.ran(), ["refund 1"]);
}
