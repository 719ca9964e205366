//! Which calls are the same call.

mod bank;
mod generated;
mod hidden;
mod key;
mod orders;
mod replays;
mod schemas;
mod steps;
mod typed;
mod unknown;

use serde_json::Value;
use tower_toolcall::{Arguments, CallKey, Definition, Tool};

fn tool(definition: Definition) -> Tool {
    Tool::from_fn(definition, |_, _| async { Ok(()) })
}

fn taking(schema: Value) -> Tool {
    tool(Definition::new("act", "Acts.", schema))
}

#[track_caller]
fn checked(tool: &Tool, text: &str) -> Arguments {
    tool.check(Arguments::from_text(text)).unwrap_or_else(|error| panic!("{text} was refused: {:?}", error.problems()))
}

#[track_caller]
fn key(tool: &Tool, text: &str) -> CallKey {
    CallKey::new(tool.definition().name(), &checked(tool, text))
}

/// Asserts that the calls within each group are the same, and that those of different groups are not.
#[track_caller]
fn assert_groups(tool: &Tool, groups: &[&[&str]]) {
    let calls: Vec<_> = (0..groups.len()).flat_map(|at| groups[at].iter().map(move |text| (at, *text))).collect();
    for (group, text) in &calls {
        for (other_group, other) in &calls {
            assert_eq!(key(tool, text) == key(tool, other), group == other_group, "are {text} and {other} the same?");
        }
    }
}
