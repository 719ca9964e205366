//! What is known of a reference before its step has run, and how it is filled afterwards.

use serde_json::{Value, json};
use tower_toolcall::{
    Call, Definition, Effect, Tool, Tools,
    plan::{Rules, Status, ValidatePlanLayer},
};

use super::fixture::{Desk, bare, data, from, lines, plan, step, trip_then_pay};

fn function(name: &str, parameters: Value, returns: Value) -> Tool {
    let definition = Definition::new(name, "Does nothing.", parameters).with_effect(Effect::ReadOnly);
    Tool::from_fn(definition.with_returns(returns), |_, _| async { Ok(()) })
}

fn taking(wanted: &str) -> Tool {
    function("take", json!({"properties": {"x": {"type": wanted}}}), json!({}))
}

/// The problems of a plan that hands `taker` a value made from the step `g`, whose result fits `returns`.
async fn problems(returns: &Value, x: Value, taker: Tool) -> String {
    let tools = Tools::new().tool(function("give", json!({}), returns.clone())).tool(taker);
    let call = Call::new(plan([bare("g", "give", &[]), step("t", "take", json!({"x": x}))]));
    ValidatePlanLayer::new(tools).check(call).await.err().map(|error| lines(error.problems())).unwrap_or_default()
}

#[tokio::test]
async fn a_result_fits_a_parameter_only_if_a_repair_could_make_it() {
    let types = ["null", "boolean", "number", "string", "array", "object"];
    for (given, wanted) in types.into_iter().flat_map(|given| types.map(|wanted| (given, wanted))) {
        let is_repairable = matches!(
            (given, wanted),
            ("string", "boolean" | "number" | "array" | "object") | ("boolean" | "number", "string")
        );
        for (taker, fits) in [(taking(wanted), is_repairable), (taking(wanted).strict(), false)] {
            let told = problems(&json!({"type": given}), from("g"), taker).await;
            assert_eq!(told.starts_with("type_mismatch"), !fits && given != wanted, "{given} as {wanted}: {told}");
        }
    }
}

#[tokio::test]
async fn a_result_of_several_types_fits_where_one_of_them_does() {
    for returns in [
        json!({"type": ["string", "number", "boolean", "array", "object"]}),
        json!({"anyOf": [{"type": "array"}, {}, {"type": "array"}]}),
    ] {
        for wanted in ["boolean", "number", "string", "array", "object"] {
            assert_eq!(problems(&returns, from("g"), taking(wanted)).await, "", "{returns} as {wanted}");
        }
    }
}

#[tokio::test]
async fn a_pointer_is_followed_only_where_the_result_could_have_it() {
    let listing = json!({"properties": {"a/b": {}, "never": false}});
    let either = json!({"type": ["array", "object"], "properties": {"a": {}}});
    for (returns, reference, told) in [
        (&listing, "g/a~1b", ""),
        (&listing, "g/never", r#"has no "never""#),
        (&listing, "g/0", r#"has no "0"; the nearest fields"#),
        (&either, "g/0", ""),
        (&json!({}), "g/0/any", ""),
        (&json!({"items": {"type": "string"}, "additionalProperties": false}), "g/0", ""),
        (&json!({"type": "array"}), "g/01", "give an index such as /0"),
        (&json!({"type": "object"}), "g/any", ""),
        (&json!({"type": "string"}), "g/0", "it is a string there"),
        (
            &json!({"anyOf": [{"type": "string", "minLength": 1}, {"type": "string", "maxLength": 0}]}),
            "g/a",
            "it is a string there",
        ),
    ] {
        let found = problems(returns, from(reference), taking("string")).await;
        assert!(found.contains(told) && found.is_empty() == told.is_empty(), "{reference} in {returns}: {found}");
    }
}

#[tokio::test]
async fn text_is_joined_from_words_integers_and_results() {
    let memo = json!({"$text": ["To ", from("t/legs/0/city"), -1, " ", u64::MAX, " ", from("t/legs")]});
    let outcome = Desk::new().run(trip_then_pay(json!({"memo": memo}))).await;
    assert_eq!(data(&outcome, "p")["memo"], r#"To Oslo-1 18446744073709551615 [{"city":"Oslo"}]"#);
}

#[tokio::test]
async fn text_with_no_reference_is_joined_and_checked_before_anything_runs() {
    let to = |first| trip_then_pay(json!({"to": {"$text": [first, "slo"]}}));
    assert_eq!(data(&Desk::new().run(to("O")).await, "p"), &json!({"to": "Oslo"}));
    assert_eq!(Desk::new().refusal(Rules::new(), to("o")).await[0].path(), "/to");
}

#[tokio::test]
async fn a_malformed_reference_is_one_problem() {
    for memo in
        [json!({"$text": "words"}), json!({"$text": [1.5]}), json!({"$text": [null, from("t")]}), json!({"$from": 1})]
    {
        let problems = Desk::new().refusal(Rules::new(), trip_then_pay(json!({"memo": memo}))).await;
        assert!(problems.len() == 1 && problems[0].message().starts_with("write a reference as"), "{problems:?}");
    }
    let tags = json!({"tags": [{"$from": 1}, {"$from": 2}], "cents": {"$text": 1}});
    assert_eq!(Desk::new().refusal(Rules::new(), trip_then_pay(tags)).await.len(), 3);
}

#[tokio::test]
async fn joining_text_stops_at_a_null_or_at_the_size_limit_whichever_is_first() {
    let parts = json!({"long": "a".repeat(300_000), "none": null});
    for (copies, told) in [(1, "has no text"), (4, "bytes")] {
        let memo = json!({"$text": Vec::from_iter(vec![from("e/long"); copies].into_iter().chain([from("e/none")]))});
        let desk = Desk::new();
        let outcome = desk.run(plan([step("e", "echo", parts.clone()), step("p", "pay", json!({"memo": memo}))])).await;
        let failed = outcome.step("p").unwrap();
        assert_eq!((failed.status(), desk.calls()), (Status::Failed, vec!["echo"]));
        assert!(failed.envelope().to_string().contains(told), "{}", failed.envelope());
    }
}
