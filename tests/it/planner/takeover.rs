use std::time::Duration;

use tower_toolcall::plan::Rules;

use super::*;
use crate::agent::fixture::codes;

/// Says `first`, then looks at order 1 by a direct call, then answers.
fn then_directly(first: &[&str]) -> ScriptedModel {
    let rest = [Turn::calls([call("c", "look", 1)]), Turn::text("Found.")];
    ScriptedModel::from_iter(first.iter().copied().map(Turn::text).chain(rest))
}

#[tokio::test(start_paused = true)]
async fn the_agent_takes_over_after_invalid_plans_a_plain_answer_or_by_predicate() {
    let invalid = plan(&[("a", "steal", 1)]);
    for (first, request) in [(&[&*invalid, &invalid][..], "Hard."), (&["Let me see."], "Hard."), (&[], "Easy.")] {
        let (shop, model) = (Shop::default(), then_directly(first));
        let planner =
            Planner::new(Agent::new(model.clone(), shop.tools())).attempts(2).simple_when(|text| text == "Easy.");
        assert_eq!(planner.run(request).await.unwrap().text(), "Found.");
        assert_eq!(shop.started(), ["look 1"]);
        assert_eq!(model.prompts().iter().position(|prompt| !prompt.tools.is_empty()), Some(first.len()));
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_refused_as_one_plan_does_not_pass_as_five_turns() {
    let steps = [("a", "refund", 1), ("b", "refund", 2), ("c", "refund", 3), ("d", "refund", 4), ("e", "refund", 5)];
    for rules in [Rules::new().max_steps(2), Rules::new().max_calls("refund", 2)] {
        let turns = steps.map(|(id, name, order)| Turn::calls([call(id, name, order)]));
        let model =
            ScriptedModel::from_iter([Turn::text(plan(&steps))].into_iter().chain(turns).chain([Turn::text("Two.")]));
        let shop = Shop::default();
        let answer = Planner::new(Agent::new(model, shop.tools()).rules(rules)).attempts(1).run("All.").await.unwrap();
        assert_eq!(shop.started(), ["refund 1", "refund 2"]);
        assert_eq!(codes(answer.conversation().results())[2..], ["INVALID_PLAN"; 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_agent_counts_the_steps_of_earlier_plans() {
    let shop = Shop::default();
    let model = then_directly(&[&plan(&[("a", "look", 5)]), &plan(&[("b", "steal", 1)])]);
    let agent = Agent::new(model, shop.tools()).rules(Rules::new().max_steps(1));
    let answer = Planner::new(agent).attempts(1).run("Look.").await.unwrap();
    assert_eq!(codes(answer.conversation().results()), ["INVALID_PLAN"]);
    assert_eq!(shop.started(), ["look 5"]);
}

#[tokio::test(start_paused = true)]
async fn it_never_takes_over_after_a_write_that_finished_or_may_have() {
    for timeout in [1000, 1] {
        let shop = Shop::default();
        let tools = shop.tools().map(|tool| tool.timeout(Duration::from_millis(timeout)));
        let model = then_directly(&[&plan(&[("a", "refund", 5)]), &plan(&[("b", "steal", 1)])]);
        let error = Planner::new(Agent::new(model, tools)).attempts(1).run("Refund.").await.unwrap_err();
        assert_eq!(flaws(&error), [Flaw::Schema]);
        assert_eq!(shop.started(), ["refund 5"]);
    }
}
