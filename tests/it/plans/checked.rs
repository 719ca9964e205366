//! What a host learns from a plan or a turn, and the limits that it can set on one.

use serde_json::json;
use tokio::time::Instant;
use tower_toolcall::{
    Agent, Call, Effect, Error, RepairKind,
    plan::{Dispatcher, Plan, Rules, ToolCall, ToolResult, ValidatePlanLayer},
};
use tower_toolcall_test::ScriptedModel;

use super::fixture::{Desk, bare, from, plan, step};
use crate::support::{Act, Upstream, secs};

async fn echoed(dispatcher: Dispatcher, arguments: &str) -> ToolResult {
    dispatcher.dispatch(Call::new(vec![ToolCall::new("c", "echo", arguments)])).await.remove(0)
}

#[test]
fn the_schema_of_a_plan_takes_a_plan_and_refuses_a_step_without_a_function() {
    let schema = jsonschema::validator_for(&Plan::schema()).unwrap();
    assert!(
        schema
            .is_valid(&json!({"steps": [bare("a", "trip", &[]), step("b", "pay", json!({"cents": from("a/cents")}))]}))
    );
    assert!(!schema.is_valid(&json!({"steps": [{"id": "a"}]})));
}

#[tokio::test]
async fn a_checked_plan_has_the_notes_of_lenient_rules_and_knows_which_steps_are_untrusted() {
    let desk = Desk::new().with(Upstream::new([Act::Answer]).tool(Effect::ReadOnly).untrusted());
    let checks = ValidatePlanLayer::new(desk.tools).rules(Rules::new().max_steps(2).lenient());
    let steps =
        [bare("mail", "probe", &[]), step("quote", "echo", json!({"text": from("mail")})), bare("own", "trip", &[])];
    let checked = checks.check(Call::new(plan(steps))).await.unwrap();
    assert_eq!(checked.notes().len(), 1);
    let marks = Vec::from_iter(checked.proposal().steps().iter().map(|step| (step.id(), step.is_untrusted())));
    assert_eq!(marks, [("mail", true), ("quote", true), ("own", false)]);
}

#[test]
fn a_rule_that_names_no_function_is_an_error() {
    let tools = Desk::new().tools;
    for (name, fits) in [("pay", true), ("pya", false)] {
        let rules = || Rules::new().deny([name]);
        assert_eq!(ValidatePlanLayer::new(tools.clone()).try_rules(rules()).is_ok(), fits);
        assert_eq!(Agent::new(ScriptedModel::new(), tools.clone()).try_rules(rules()).is_ok(), fits);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_hangs_refuses_at_its_timeout() {
    let (rules, start) = (Rules::new().plan(|_, _| std::future::pending::<Result<(), Error>>()), Instant::now());
    let desk = Desk::new();
    desk.run_with(rules.timeout(secs(3)), plan([bare("a", "trip", &[])])).await.unwrap_err();
    assert_eq!((start.elapsed(), desk.calls()), (secs(3), vec![]));
}

#[tokio::test]
async fn a_result_in_a_conversation_has_the_repairs_of_its_call() {
    let model = ScriptedModel::new().call("echo", r#"{"a": 1}"#).call("echo", "{a: 2}").say("Done.");
    let conversation = Agent::new(model, Desk::new().tools).run("Go.").await.unwrap().into_conversation();
    let kinds = |result: &ToolResult| Vec::from_iter(result.repairs().iter().map(|repair| repair.kind()));
    assert_eq!(Vec::from_iter(conversation.results().map(kinds)), [vec![], vec![RepairKind::Syntax]]);
}

#[tokio::test]
async fn a_dispatcher_cuts_a_result_at_its_limit() {
    let (dispatcher, long) = (Dispatcher::new(Desk::new().tools), json!({"text": "x".repeat(5000)}).to_string());
    assert!(echoed(dispatcher.clone(), &long).await.text().len() > 5000);
    assert!(echoed(dispatcher.max_result_bytes(1000), &long).await.text().len() <= 1000);
}
