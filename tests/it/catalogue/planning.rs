//! A planner that finds its functions.

use tower_toolcall::{Agent, Catalogue, Planner, Search, agent::Stop, model::Turn};
use tower_toolcall_test::ScriptedModel;

use super::*;
use crate::approval::fixture::*;

fn planner(bank: &Bank, model: ScriptedModel) -> Planner {
    Planner::new(bank.agent(model).search(Search::new()))
}

#[tokio::test]
async fn a_step_that_is_wrapped_is_checked_and_run_as_the_real_function() {
    let bank = Bank::default();
    let after_a_note = |arguments| plan([("a", "note", order(1)), ("b", "call_function", wrapped("note", arguments))]);
    let model = script().say(after_a_note(order("one"))).say(after_a_note(order_from("a"))).say("Done.");
    planner(&bank, model.clone()).max_plans(1).run("Go.").await.unwrap();
    model.assert_finished();
    assert_eq!(bank.ran(), ["note 1", "note 1"]);
}

#[tokio::test]
async fn a_plan_meets_the_functions_that_its_model_was_given() {
    let bank = Bank::default();
    let catalogue = Catalogue::new(bank.tools());
    let changed = catalogue.clone();
    let model = script().react(move |_| {
        changed.replace(reads(["new"]));
        Ok(Turn::text(plan([("a", "look", order(1))])))
    });
    Planner::new(Agent::new(model.say("Done."), catalogue)).run("Go.").await.unwrap();
    assert_eq!(bank.ran(), ["look 1"]);
}

#[tokio::test]
async fn a_search_is_not_the_plan_that_a_run_has_to_have() {
    let searched = || script().say(plan([("s", "find_functions", json!({"query": "note"}))])).say("It is noted.");
    let bank = Bank::default();
    let error = planner(&bank, searched()).plans_only().attempts(1).run("Go.").await.unwrap_err();
    assert!(matches!(error.stop(), Stop::Invalid(_)), "{error:?}");

    let model = searched().say(plan([("a", "note", order(1))])).say("Now it is.");
    assert_eq!(planner(&bank, model).plans_only().run("Go.").await.unwrap().text(), "Now it is.");
    assert_eq!(planner(&bank, searched()).run("Go.").await.unwrap().text(), "It is noted.");
}
