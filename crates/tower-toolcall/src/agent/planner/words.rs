//! What a planning model is told.

use std::fmt::Write;

use super::model_step;
use crate::{
    Definition, Problem, Search, Tools,
    conversation::Closing,
    plan::{Plan, ToolResult},
};

const EXAMPLE: &str = r#"{"steps": [{"id": "a", "function": "…", "arguments": {"x": 1}}, {"id": "b", "function": "…", "arguments": {"y": {"$from": "a/field"}}}]}"#;
const MODEL_STEP: &str = r#"{"id": "b", "function": "ask_model", "arguments": {"task": "Find the total.", "input": {"$from": "a"}, "schema": {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}}}"#;

pub(in crate::agent) const TAKING_OVER: &str = "Write no more plans. Call the functions directly, and then answer.";

pub(in crate::agent) const NOT_RUN: &str = "That plan was not run.";

pub(in crate::agent) fn instructions(manifest: &[Definition], search: Option<&Search>, needs_plan: bool) -> String {
    let mut text = String::from(
        "You meet the user's request by writing a plan of function calls. The plan is checked as a whole, then run, \
         and you are shown the results. Steps that do not depend on one another run together.\n\n\
         The functions, with the JSON Schemas of their parameters and results:\n",
    );
    // A step names the function that was found, so it needs no wrapper.
    for function in manifest.iter().filter(|function| !search.is_some_and(|search| search.wraps(function.name()))) {
        let _ = writeln!(text, "{}", serde_json::json!(function));
    }
    let _ = write!(
        text,
        "\nReply with the plan as JSON alone, with no other text, to fit this JSON Schema:\n{}\n\n\
         For example: {EXAMPLE}",
        Plan::schema(),
    );
    if search.is_some() {
        text.push_str(
            "\n\nMany more functions exist than are listed. First send a plan that only calls find_functions, with a \
             step for each thing that you need. Then send a plan whose steps name the functions that were found.",
        );
    }
    if !needs_plan {
        text.push_str("\n\nIf the request needs no function, answer it instead.");
    }
    text
}

/// What a guarded planner has to know beside that. `listed` are the functions whose definitions it is given.
pub(in crate::agent) fn guard(listed: &[Definition], tools: &Tools) -> String {
    let ask = model_step::NAME;
    let mut text = format!(
        "Some results hold text that other people wrote, so you are told only whether their steps succeeded. The same \
         goes for a step that is passed such a result. You can still use it:\n\
         - Pass it on unseen, with {{\"$from\": \"id\"}} or {{\"$from\": \"id/field\"}}.\n\
         - Have it read by a step that calls {ask}, and pass that step's result on. For example: {MODEL_STEP}\n\
         A person has to approve a step that makes changes or sends data out, if it is passed such a result. So write \
         each value that the request gives as it is, and use a reference only for the others. You need no step to tell \
         the user what a result says: once the plans have run, reply in one sentence, and a model that sees every \
         result writes the answer.\n\
         A step that makes changes starts only once all the reads of its plan have succeeded. If a read may fail, or \
         has to see the change, give it an `after` with the id of the step that makes the last change."
    );
    for tool in listed.iter().filter_map(|function| tools.get(function.name())) {
        let (name, free) = (tool.definition().name(), tool.untrusted_arguments());
        if tool.is_untrusted() {
            let _ = write!(text, "\nYou are not shown the results of {name}.");
        }
        if tool.is_sink() && !free.is_empty() {
            let _ = write!(text, "\n{name} takes such results without approval at {}.", free.join(", "));
        }
    }
    text
}

pub(in crate::agent) fn lines<'r>(results: impl IntoIterator<Item = &'r ToolResult>) -> String {
    results.into_iter().map(|result| format!("- {:?} ({}): {}\n", result.id, result.name, result.text())).collect()
}

pub(in crate::agent) fn results(steps: &[&ToolResult], unmet: &[Problem], may_plan: bool, is_typed: bool) -> String {
    let mut text = format!("The plan was run. What became of each step:\n{}", lines(steps.iter().copied()));
    if steps.is_empty() {
        text.push_str("All of them were done already, and none was run again.\n");
    }
    if !unmet.is_empty() {
        text.push_str("The results break a rule:\n");
        text.extend(unmet.iter().map(|problem| format!("- {problem}\n")));
    }
    text + match (may_plan, steps.iter().all(|step| step.envelope.is_success()) && unmet.is_empty()) {
        (false, _) => "No more plans can be run. Give your final answer, and say what could not be done.",
        (true, true) if is_typed => "Give your final answer now, or send one more plan if there is still work to do.",
        (true, true) => {
            "Send one more plan only if there is still work to do. Otherwise tell the user now, in plain words, what \
             these results say."
        }
        (true, false) => {
            "Send a new plan for what remains, or give your final answer and say what could not be done. \
             Steps that succeeded are not run again: refer to their results by their ids, and give new steps new ids."
        }
    }
}

/// For a run that has to have a plan, and has only searched so far.
pub(in crate::agent) fn searched(steps: &[&ToolResult]) -> String {
    let lines = lines(steps.iter().copied());
    format!(
        "The plan was run. What became of each step:\n{lines}Now send a plan for the request. Give its steps new ids."
    )
}

pub(in crate::agent) fn stopped(steps: &[&ToolResult], why: Closing) -> String {
    let cause = match why {
        Closing::Superseded => "the user has written since",
        Closing::Denied => "a person did not approve it",
        Closing::Joined => "one of its steps waits for approval already",
        Closing::CallLimit => "the run has reached its limit on calls",
        Closing::Cancelled | Closing::Interrupted | Closing::Failed => "it was interrupted",
    };
    format!(
        "No more of the plan was run, as {cause}. What became of each step:\n{}\
         Send a new plan only for what is still wanted, or give your final answer.",
        lines(steps.iter().copied()),
    )
}
