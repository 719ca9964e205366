mod as_function;
mod hosting;
mod intent;
mod replanning;
mod results;
mod reviewer;
mod takeover;
mod typed;

use serde_json::{Value, json};
use tower_toolcall::{
    Agent, Planner, Tools,
    agent::{Flaw, RunError, Stop},
    model::{Conversation, Entry, Turn},
};
use tower_toolcall_test::ScriptedModel;

use crate::{
    agent::fixture::{Shop, call},
    plans::fixture::step,
};

fn saying(replies: &[&str]) -> ScriptedModel {
    ScriptedModel::saying(replies)
}

fn planner(replies: &[&str], tools: Tools) -> Planner {
    Planner::new(Agent::new(saying(replies), tools))
}

/// A plan of steps, each an id, a function and an order.
fn plan(steps: &[(&str, &str, i64)]) -> String {
    let steps = steps.iter().map(|(id, function, order)| step(id, function, json!({"order": order})));
    json!({"steps": Value::from_iter(steps)}).to_string()
}

fn feedback(conversation: &Conversation) -> Vec<&str> {
    let entries = conversation.entries().iter();
    entries.filter_map(|entry| if let Entry::Feedback(text) = entry { Some(&**text) } else { None }).collect()
}

fn flaws(error: &RunError) -> Vec<Flaw> {
    let Stop::Invalid(attempts) = error.stop() else { panic!("{error:?}") };
    attempts.iter().map(|attempt| attempt.flaw).collect()
}
