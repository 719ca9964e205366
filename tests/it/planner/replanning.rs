use std::time::Duration;

use tower_toolcall::{Definition, Effect, Tool};

use super::*;

#[tokio::test(start_paused = true)]
async fn a_later_plan_refers_to_a_finished_step() {
    let shop = Shop::default();
    let second = r#"{"steps": [{"id": "c", "function": "refund", "arguments": {"order": {"$from": "a/look"}}}]}"#;
    let planner = planner(&[&plan(&[("a", "look", 7), ("b", "look", 0)]), second, "Done."], shop.tools());
    let answer = planner.run("Refund.").await.unwrap();
    assert_eq!(shop.started(), ["look 7", "look 0", "refund 7"]);
    assert!(feedback(answer.conversation())[0].contains("NOT_FOUND"));
    assert_eq!(answer.steps().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_finished_or_may_have_is_never_run_again() {
    let loose = "```json\n{Steps: [{id: 'a', function: 'functions.Refund', arguments: {Order: '1',}}]}\n```";
    let (same, renamed) = (plan(&[("a", "refund", 1)]), plan(&[("z", "refund", 1)]));
    let whole = plan(&[("a", "refund", 1), ("b", "look", 2)]);
    let by_reference = r#"{"steps": [{"id": "b", "function": "look", "arguments": {"order": 1}},
        {"id": "c", "function": "refund", "arguments": {"order": {"$from": "b/look"}}}]}"#;
    let spellings = [&*same, &renamed, &whole, loose, by_reference];
    for (timeout, first_result) in [(1000, r#""success":true"#), (1, "OUTCOME_UNKNOWN")] {
        for (first, again) in spellings.into_iter().flat_map(|first| spellings.map(|again| (first, again))) {
            let shop = Shop::default();
            let tools = Tools::new()
                .tool(shop.function("refund", Effect::Writes).timeout(Duration::from_millis(timeout)))
                .tool(shop.function("look", Effect::ReadOnly));
            let answer = planner(&[first, again, "Done."], tools).run("Refund 1.").await.unwrap();
            let told = feedback(answer.conversation());
            assert!(told[0].contains(first_result));
            assert!(first != again || told[1].starts_with("The plan was run"), "{}", told[1]);
            assert_eq!(shop.started().iter().filter(|line| *line == "refund 1").count(), 1, "{first} {again}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_plan_past_the_limit_ends_the_run_whether_or_not_it_is_valid() {
    for extra in [&*plan(&[("b", "look", 2)]), r#"{"steps": [{"#] {
        let shop = Shop::default();
        let planner = planner(&[&plan(&[("a", "look", 1)]), extra], shop.tools()).max_plans(1).attempts(1);
        assert!(matches!(planner.run("Look.").await.unwrap_err().stop(), Stop::PlanLimit));
        assert_eq!(shop.started(), ["look 1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_function_ends_the_run_only_if_no_step_failed() {
    for (order, text) in [(2, r#"{"look":1}"#), (0, "The refund failed.")] {
        let shop = Shop::default();
        let tools = shop.tools().map(|tool| if tool.definition().name() == "look" { tool.ends_run() } else { tool });
        let planner = planner(&[&plan(&[("a", "look", 1), ("b", "refund", order)]), "The refund failed."], tools);
        assert_eq!(planner.run("Refund.").await.unwrap().text(), text);
    }
}

#[tokio::test]
async fn a_long_result_is_cut_short_for_the_model() {
    let definition = Definition::new("dump", "Gives a lot.", json!({"type": "object"}));
    let tools = Tools::new().tool(Tool::from_fn(definition, |_, _| async { Ok("é".repeat(50_000)) }));
    let answer = planner(&[&plan(&[("a", "dump", 1)]), "Done."], tools).run("Dump.").await.unwrap();
    let told = feedback(answer.conversation())[0];
    assert!(told.len() < 33 << 10 && told.contains("Only the start is shown: this was 100026 bytes"));
}
