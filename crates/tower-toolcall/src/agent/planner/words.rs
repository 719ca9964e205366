//! What a planning model is told.

use std::fmt::Write;

use crate::{
    Definition, Problem,
    plan::{Outcome, Plan, StepOutcome},
};

const EXAMPLE: &str = r#"{"steps": [{"id": "a", "function": "…", "arguments": {"x": 1}}, {"id": "b", "function": "…", "arguments": {"y": {"$from": "a/field"}}}]}"#;

pub(super) const TAKING_OVER: &str = "Write no more plans. Call the functions directly, and then answer.";

pub(super) fn instructions(manifest: &[Definition], needs_plan: bool) -> String {
    let mut text = String::from(
        "You meet the user's request by writing a plan of function calls. The plan is checked as a whole, then run, \
         and you are shown the results. Steps that do not depend on one another run together.\n\n\
         The functions, with the JSON Schemas of their parameters and results:\n",
    );
    for function in manifest {
        let _ = writeln!(text, "{}", serde_json::json!(function));
    }
    let _ = write!(
        text,
        "\nReply with the plan as JSON alone, with no other text, to fit this JSON Schema:\n{}\n\n\
         For example: {EXAMPLE}",
        Plan::schema(),
    );
    if !needs_plan {
        text.push_str("\n\nIf the request needs no function, answer it instead.");
    }
    text
}

pub(super) fn result(step: &StepOutcome, max_bytes: usize) -> String {
    let envelope = step.envelope().cut_to(max_bytes).unwrap_or_else(|| step.envelope().to_string());
    format!("- {:?} ({}): {envelope}\n", step.id(), step.function().name())
}

pub(super) fn results(outcome: &Outcome, unmet: &[Problem], may_plan: bool, max_bytes: usize) -> String {
    let mut text = String::from("The plan was run. What became of each step:\n");
    text.extend(outcome.steps().iter().map(|step| result(step, max_bytes)));
    if outcome.steps().is_empty() {
        text.push_str("All of them were done already, and none was run again.\n");
    }
    if !unmet.is_empty() {
        text.push_str("The results break a rule:\n");
        text.extend(unmet.iter().map(|problem| format!("- {problem}\n")));
    }
    text + match (may_plan, outcome.is_success() && unmet.is_empty()) {
        (false, _) => "No more plans can be run. Give your final answer, and say what could not be done.",
        (true, true) => "Give your final answer now, or send one more plan if there is still work to do.",
        (true, false) => {
            "Send a new plan for what remains, or give your final answer and say what could not be done. \
             Steps that succeeded are not run again: refer to their results by their ids, and give new steps new ids."
        }
    }
}
