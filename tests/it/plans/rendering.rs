use serde_json::json;
use tower_toolcall::plan::{Plan, Step};

use super::fixture::from;

#[test]
fn a_plan_prints_as_text_and_as_mermaid() {
    let plan = Plan::new([
        Step::new("t", "trip", json!({})).with_reason("It sets the price"),
        Step::new("p", "pay", json!({"cents": from("t/cents")})),
        Step::new("e", "echo", json!({})).after("p"),
    ]);
    assert_eq!(
        plan.to_string(),
        "t: trip({}) because \"It sets the price\"\np: pay({\"cents\":{\"$from\":\"t/cents\"}})\ne: echo({}) after p\n"
    );
    assert_eq!(
        plan.to_mermaid(),
        "flowchart TD\n    s0[\"t: trip\"]\n    s1[\"p: pay\"]\n    s2[\"e: echo\"]\n    s0 --> s1\n    s1 -.-> s2\n"
    );
}

#[test]
fn what_a_model_wrote_stays_text() {
    let hostile = "\"]\nclick s0 call x()\r<img src=x>`%%{init}\u{1b}[2J";
    let step = Step::new(hostile, hostile, json!({hostile: hostile})).after(hostile).with_reason(hostile);
    let plan = Plan::new([step, Step::new("end", "echo", tower_toolcall::Arguments::from_text(hostile))]);

    let text = plan.to_string();
    assert_eq!(text.matches(char::is_control).collect::<String>(), "\n\n", "{text}");

    let chart = plan.to_mermaid();
    assert_eq!((chart.lines().count(), chart.matches('"').count()), (4, 4), "{chart}");
    assert!(!chart.contains(['<', '`', '%', '(', '\r', '\u{1b}']), "{chart}");
}
