//! Which replies are plans, and which are answers.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_broken_plan_is_corrected_and_never_given_as_the_answer() {
    for broken in [
        r#"{"steps": ["#,
        r#"{"steps": []}"#,
        r#"{"steps": ["look it up", "refund it"]}"#,
        r#"{"steps": [{"id": "b", "tool": "look", "args": {}}]}"#,
        "Next I will run {Steps: [{id: 'b', function: 'look'}]} for you.",
        r#"[{"id": "b", "function": "look"}]"#,
        r#"{"name": "look", "arguments": {"order": 2}}"#,
        r#""{\"steps\": [{\"id\": \"b\""#,
    ] {
        let planner = planner(&[&plan(&[("a", "look", 1)]), broken, "Done."], Shop::default().tools());
        let answer = planner.run("Look.").await.unwrap();
        assert_eq!(answer.text(), "Done.");
        assert!(feedback(answer.conversation())[1].contains("not acted on"), "{broken}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_may_speak_of_steps_and_functions() {
    for words in [
        "Steps: first look, then refund. Function: look. Use {order} as the number.",
        r#"{"steps": 9000}"#,
        r#"Her record is {"name": "Ada", "function": "engineer"}."#,
    ] {
        let planner = planner(&[&plan(&[("a", "look", 1)]), words], Shop::default().tools());
        assert_eq!(planner.run("Look.").await.unwrap().text(), words);
    }
}

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Recipe {
    steps: Vec<Stage>,
}

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Stage {
    id: String,
    function: String,
}

#[tokio::test(start_paused = true)]
async fn a_typed_answer_may_have_the_keys_of_a_plan() {
    for (reply, stages) in [(r#"{"steps": []}"#, ""), (r#"{"steps": [{"id": "1", "function": "boil"}]}"#, "1 boil")] {
        let shop = Shop::default();
        let planner = planner(&[&plan(&[("a", "look", 1)]), r#"{"steps": [7]}"#, reply], shop.tools());
        let answer = planner.run("Cook.").typed::<Recipe>().await.unwrap();
        let given: String = answer.value().steps.iter().map(|step| format!("{} {}", step.id, step.function)).collect();
        assert_eq!(given, stages);
        assert_eq!(shop.started(), ["look 1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn empty_plans_use_up_the_tries() {
    let empty = plan(&[]);
    let planner = planner(&[&plan(&[("a", "refund", 1)]), &empty, &empty, &empty], Shop::default().tools());
    assert_eq!(flaws(&planner.run("Refund.").await.unwrap_err()), [Flaw::Schema; 3]);
}
