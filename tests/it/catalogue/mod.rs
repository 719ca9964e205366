//! Functions that change while they are in use, and the search for one among many.

mod agents;
mod changes;
mod composing;
mod mcp;
mod planning;
mod ranking;
mod redefined;
mod registry;
mod search;

use serde_json::{Value, json};
use tower_toolcall::{Definition, Effect, Tool, Tools};

/// A function that gives its name.
fn function(name: &str, description: &str, effect: Effect) -> Tool {
    let result = name.to_owned();
    let definition = Definition::new(name, description, json!({"type": "object"})).with_effect(effect);
    Tool::from_fn(definition, move |_, _| std::future::ready(Ok(result.clone())))
}

fn reads<'a>(names: impl IntoIterator<Item = &'a str>) -> Tools {
    names.into_iter().map(|name| function(name, "Reads.", Effect::ReadOnly)).collect()
}

fn names(definitions: &[Definition]) -> Vec<&str> {
    definitions.iter().map(Definition::name).collect()
}

/// The arguments of `call_function`.
fn wrapped(name: &str, arguments: Value) -> Value {
    json!({"name": name, "arguments": arguments})
}

/// Functions that have nothing to do with orders.
fn crowd(count: usize) -> Tools {
    let one = |at| function(&format!("sensor_{at}"), &format!("Reads the gauge in room {at}."), Effect::ReadOnly);
    (0..count).map(one).collect()
}
