use serde_json::json;
use tower_toolcall::{
    Call, Definition, Effect, Tool,
    plan::{Dispatcher, Plan, Rules, ToolCall},
};

use super::fixture::{Desk, bare, data, from, plan, step, trip_then_pay};
use crate::support::send;

fn paying(arguments: &str) -> Plan {
    format!("{{steps: [{{id: 't', function: 'trip'}}, {{id: 'p', function: 'pay', arguments: {arguments}}},]}}")
        .parse()
        .unwrap()
}

#[test]
fn an_unknown_property_is_a_problem() {
    let text = r#"{"steps": [{"id": "a", "function": "echo", "depends_on": ["b"]}], "goal": "x"}"#;
    let error = text.parse::<Plan>().unwrap_err();
    let told = json!(error.problems()).to_string();
    assert_eq!((error.kind().code(), error.problems().len()), ("INVALID_PLAN", 2));
    assert!(told.contains("depends_on") && told.contains("goal"), "{told}");
}

#[test]
fn what_is_no_plan_is_an_error() {
    let deep = "[".repeat(100_000);
    for text in
        ["", "Sure!", "null", "[]", "{}", r#"{"steps": 1}"#, r#"{"steps": [1, [], null]}"#, r#"{"steps": ["#, &deep]
    {
        assert!(!text.parse::<Plan>().unwrap_err().problems().is_empty());
    }
}

#[tokio::test]
async fn a_sloppy_plan_is_repaired_as_a_single_call_is() {
    let text = r#"```json
        {Steps: [
            {id: 1, function: 'functions.Trip', arguments: null, after: null}, // the first
            {id: 'p', function: 'pay', arguments: "{Cents: {$from: '1/cents'}, code: '7'}"},
        ]}
        ```"#;
    assert_eq!(data(&Desk::new().run(text.parse().unwrap()).await, "p"), &json!({"cents": 900, "code": 7}));
}

#[tokio::test]
async fn a_number_for_a_string_keeps_its_spelling() {
    for number in ["1.10", "1e3", "123456789012345678901234567890"] {
        for beside in ["", "cents: {$from: 't/cents'}", "to: {$text: ['A', 1]}"] {
            let arguments = format!("{{memo: {number}, {beside}}}");
            for arguments in [json!(arguments).to_string(), arguments] {
                assert_eq!(data(&Desk::new().run(paying(&arguments)).await, "p")["memo"], number, "{arguments}");
            }
        }
    }
}

#[tokio::test]
async fn a_long_integer_keeps_its_digits_through_references() {
    let code = from("t/code");
    let outcome =
        Desk::new().run(trip_then_pay(json!({"code": code, "memo": code, "to": {"$text": ["N", code]}}))).await;
    let digits = u64::MAX.to_string();
    assert_eq!(data(&outcome, "p"), &json!({"code": u64::MAX, "memo": digits, "to": format!("N{digits}")}));
}

#[tokio::test]
async fn a_rule_sees_the_spelling_that_will_run() {
    #[derive(serde::Deserialize)]
    struct Pay {
        memo: String,
    }
    let rules = Rules::new().arguments("pay", |pay: Pay, _| Err(tower_toolcall::Error::rejected(pay.memo)));
    let problems = Desk::new().refusal(rules, paying("{Memo: 1.10, cents: {$from: 't/cents'}}")).await;
    assert_eq!(problems[0].message(), "1.10");
}

#[tokio::test]
async fn a_reference_is_plain_data_in_a_call_a_turn_and_a_result() {
    let given = json!({"x": from("t/cents"), "y": {"$text": ["a"]}});
    let definition = Definition::new("page", "Quotes.", json!({"type": "object"})).with_effect(Effect::ReadOnly);
    let result = given.clone();
    let desk = Desk::new().with(Tool::from_fn(definition, move |_, _| std::future::ready(Ok(result.clone()))));

    let reply = send(desk.tools.get("echo").unwrap(), Call::new(given.clone().into())).await.unwrap();
    assert_eq!(reply.data(), &given);

    let turn = vec![ToolCall::new("t", "trip", "{}"), ToolCall::new("e", "echo", given.to_string())];
    let results = Dispatcher::new(desk.tools.clone()).dispatch(Call::new(turn)).await;
    assert_eq!(results[1].envelope.result().unwrap().data(), &given);

    let outcome = desk.run(plan([bare("t", "trip", &[]), bare("q", "page", &[]), step("e", "echo", from("q"))])).await;
    assert_eq!(data(&outcome, "e"), &given);
}
