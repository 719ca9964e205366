//! Rules on what a plan came to.

use tower_toolcall::Error;

use super::*;

/// Holds it against a plan that it found order 13.
fn wary(model: ScriptedModel, shop: &Shop) -> Planner {
    Planner::new(Agent::new(model, shop.tools())).check_results(|outcome, _| {
        let mut results = outcome.steps().iter().filter_map(|step| step.envelope().result().ok());
        if results.any(|reply| reply.data()["look"] == 13) { Err(Error::rejected("13 is closed")) } else { Ok(()) }
    })
}

#[tokio::test(start_paused = true)]
async fn the_model_is_told_and_plans_again() {
    let model = saying(&[&plan(&[("a", "look", 13)]), &plan(&[("b", "look", 14)]), "It is 14."]);
    let answer = wary(model, &Shop::default()).run("Find one.").await.unwrap();
    let told = feedback(answer.conversation());
    assert!(told[0].contains("13 is closed") && !told[1].contains("13 is closed"));
}

#[tokio::test(start_paused = true)]
async fn a_problem_stands_until_a_new_result_passes() {
    let (bad, failing) = (plan(&[("a", "look", 13)]), plan(&[("b", "look", 0)]));
    for replies in
        [[&bad, "It is 13.", ""], [&bad, &bad, "It is 13."], [&bad, &failing, "It is 13."], [&bad, &bad, &bad]]
    {
        let error = wary(saying(&replies), &Shop::default()).run("Find one.").await.unwrap_err();
        assert!(matches!(error.stop(), Stop::Unmet(problems) if problems[0].message() == "13 is closed"));
    }
}

#[tokio::test(start_paused = true)]
async fn calling_directly_is_no_way_around_them() {
    let shop = Shop::default();
    let model = ScriptedModel::from_iter(["a", "b", "c"].map(|id| Turn::calls([call(id, "look", 13)])));
    let error = wary(model, &shop).simple_when(|_| true).run("Find one.").await.unwrap_err();
    assert_eq!(flaws(&error), [Flaw::Format; 3]);
    assert!(shop.started().is_empty());
}

#[tokio::test]
async fn a_request_that_needs_no_function_is_still_answered() {
    assert_eq!(wary(saying(&["Hello."]), &Shop::default()).run("Hi.").await.unwrap().text(), "Hello.");
}
