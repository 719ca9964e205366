//! Runs over a catalogue.

use tower_toolcall::{
    Agent, Catalogue, Error, Planner,
    model::Turn,
    plan::{Proposal, Rules, ToolCall},
};

use super::*;
use crate::approval::fixture::*;

/// A function that puts `tools` in the place of all the others.
fn switch(catalogue: &Catalogue, tools: Tools) -> Tool {
    let (catalogue, definition) = (catalogue.downgrade(), Definition::new("switch", "", json!({})));
    Tool::from_fn(definition.with_effect(Effect::ReadOnly), move |_, _| {
        catalogue.upgrade().unwrap().replace(tools.clone());
        async { Ok(()) }
    })
}

/// The same function under another definition.
fn redefined(tool: &Tool, change: impl FnOnce(Definition) -> Definition) -> Tool {
    Tool::new(change(tool.definition().clone()), tool.clone())
}

#[tokio::test]
async fn each_turn_gets_the_current_functions() {
    let catalogue = Catalogue::default();
    catalogue.replace(reads(["old"]).tool(switch(&catalogue, reads(["new"]))));
    let model = script().call("switch", "{}").call("old", "{}").call("new", "{}").say("Done.");
    let answer = Agent::new(model.clone(), catalogue).run("Go.").await.unwrap();

    assert_eq!(codes(answer.conversation()), ["OK", "UNKNOWN_FUNCTION", "OK"]);
    let prompts = model.prompts();
    assert_eq!((names(&prompts[0].tools), names(&prompts[1].tools)), (vec!["old", "switch"], vec!["new"]));
}

#[tokio::test]
async fn each_plan_gets_the_current_functions() {
    let catalogue = Catalogue::default();
    catalogue.replace(Tools::new().tool(switch(&catalogue, reads(["new"]))));
    let model = script().say(plan([("a", "switch", json!({}))])).say(plan([("b", "new", json!({}))])).say("Done.");
    let answer = Planner::new(Agent::new(model, catalogue)).run("Go.").await.unwrap();
    assert!(told(answer.conversation()).contains(r#"(new): {"success":true"#));
}

#[tokio::test]
async fn a_change_while_the_model_writes_does_not_fail_its_calls() {
    let catalogue = Catalogue::new(reads(["old"]));
    let changed = catalogue.clone();
    let model = script().react(move |_| {
        changed.replace(reads(["new"]));
        Ok(Turn::calls([ToolCall::new("c", "old", "{}")]))
    });
    let answer = Agent::new(model.say("Done."), catalogue).run("Go.").await.unwrap();
    assert_eq!(codes(answer.conversation()), ["OK"]);
}

#[tokio::test]
async fn a_run_that_was_narrowed_gains_no_function() {
    let catalogue = Catalogue::default();
    catalogue.replace(Tools::new().tool(switch(&catalogue, reads(["new"]))));
    let model = script().call("switch", "{}").call("new", "{}").say("Done.");
    let answer = Agent::new(model, catalogue).run("Go.").tools(|function| function.name() == "switch").await.unwrap();
    assert_eq!(codes(answer.conversation()), ["OK", "UNKNOWN_FUNCTION"]);
}

#[tokio::test]
async fn a_resumed_run_keeps_what_it_had_gained_and_gains_no_more() {
    let (bank, store, catalogue) = (Bank::default(), store(), Catalogue::default());
    catalogue.replace(Tools::new().tool(switch(&catalogue, bank.tools())));
    let model = script().call("switch", "{}").call("refund", order(1));
    let model = model.call("look", order(1)).call("late", "{}").say("Done.").call("late", "{}").say("Done.");
    let chat = chat(&Agent::new(model, catalogue.clone()), &store);
    waits(&chat, chat.run("Go.")).await;
    catalogue.update(|tools| tools.try_insert(function("late", "", Effect::ReadOnly))).unwrap();

    let answer = approved(&chat).await.await.unwrap();
    assert_eq!(codes(answer.conversation()), ["OK", "OK", "OK", "UNKNOWN_FUNCTION"]);
    assert_eq!(codes(chat.run("Again.").await.unwrap().conversation()).last(), Some(&"OK"));
}

#[tokio::test]
async fn an_approval_does_not_carry_over_to_another_definition() {
    let (bank, store) = (Bank::default(), store());
    let catalogue = Catalogue::new(Tools::new().tool(bank.function("refund", Effect::Writes))).writes_need_approval();
    let chat = chat(&Agent::new(script().call("refund", order(1)).say("Done."), catalogue.clone()), &store);
    waits(&chat, chat.run("Go.")).await;
    let resumed = approved(&chat).await;
    let in_dollars = || redefined(&bank.function("refund", Effect::Writes), |it| it.with_description("In dollars."));
    catalogue.replace(Tools::new().tool(in_dollars()));

    let waiting = waits(&chat, resumed).await;
    assert!(waiting[0].call.reason.contains("has changed") && bank.ran().is_empty());
    catalogue.replace(Tools::new().tool(in_dollars()));
    approved(&chat).await.await.unwrap();
    assert_eq!(bank.ran(), ["refund 1"]);
}

#[tokio::test]
async fn a_write_in_doubt_stays_refused_whatever_becomes_of_its_schema() {
    let changes = [
        (json!({"order": {"type": "integer"}, "memo": {"default": "none"}}), json!(["order"]), order(13)),
        (json!({"order": {"type": "integer"}, "memo": {}}), json!(["memo"]), json!({"order": 13, "memo": "again"})),
        (json!({"number": {"type": "integer"}}), json!(["number"]), json!({"number": 13})),
    ];
    for (properties, required, again) in changes {
        let (bank, catalogue) = (Bank::default(), Catalogue::default());
        let schema = json!({"type": "object", "properties": properties, "required": required});
        let first = bank.function("note", Effect::Writes);
        let runs = Bank::default();
        let inner = runs.function("note", Effect::Writes);
        let second = Tool::from_fn(first.definition().clone().with_parameters(schema), move |_, context| {
            tower::ServiceExt::oneshot(inner.clone(), context.child(order(1).into()))
        });
        catalogue.replace(Tools::new().tool(first).tool(switch(&catalogue, Tools::new().tool(second))));
        let model = script().call("note", order(13)).call("switch", "{}").call("note", &again).say("Unsure.");
        let answer = Agent::new(model, catalogue).run("Go.").await.unwrap();
        assert_eq!(codes(answer.conversation()), ["OUTCOME_UNKNOWN", "OK", "OUTCOME_UNKNOWN"], "{again}");
        assert!(runs.ran().is_empty());
    }
}

#[tokio::test]
async fn a_sub_agent_whose_catalogue_gains_a_write_knows_its_parents_doubts() {
    let (bank, catalogue) = (Bank::default(), Catalogue::default());
    let (changed, tools) = (catalogue.clone(), bank.tools());
    let inner = script().react(move |_| {
        changed.replace(tools);
        Ok(Turn::calls([ToolCall::new("c", "nothing", "{}")]))
    });
    let inner = inner.call("note", order(13)).say("Unsure.");
    let helper = Agent::new(inner.clone(), catalogue).into_tool("helper", "Helps.", "Go.");
    assert_eq!(helper.definition().effect(), Effect::Writes);

    let outer = script().call("note", order(13)).call("helper", "{}").say("Unsure.");
    Agent::new(outer, bank.tools().tool(helper)).rules(Rules::new().max_steps(9)).run("Go.").await.unwrap();
    assert_eq!(codes(&inner.prompts()[2].conversation), ["UNKNOWN_FUNCTION", "OUTCOME_UNKNOWN"]);
    assert_eq!(bank.ran(), ["note 13"]);
}

#[tokio::test]
async fn a_rule_still_sums_the_writes_of_a_function_that_was_removed() {
    let (bank, catalogue) = (Bank::default(), Catalogue::default());
    let only = |name| Tools::new().tool(bank.function(name, Effect::Writes));
    catalogue.replace(only("pay").tool(switch(&catalogue, only("wire"))));
    let rules = Rules::new().plan(|plan: Proposal, _| {
        let amounts = plan.steps().iter().filter_map(|step| step.arguments::<Value>().ok()?["amount"].as_u64());
        if amounts.sum::<u64>() > 100 { Err(Error::rejected("over the budget")) } else { Ok(()) }
    });
    let sixty = json!({"order": 1, "amount": 60});
    let model = script().call("pay", &sixty).call("switch", "{}").call("wire", &sixty).say("Done.");
    Agent::new(model, catalogue).rules(rules).run("Go.").await.unwrap();
    assert_eq!(bank.ran(), ["pay 1"]);
}
