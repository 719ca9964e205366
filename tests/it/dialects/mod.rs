//! The schemas that each provider is sent.

mod gemini;
mod generated;
mod loose;
mod nullable;
mod rejections;
pub mod rules;
mod strict;

use serde_json::{Value, json};
use tower_toolcall::{Definition, Effect, Tool, model::Dialect};

const DIALECTS: [Dialect; 3] = [Dialect::ChatCompletions, Dialect::Responses, Dialect::Anthropic];

fn register(definition: Definition) -> Tool {
    Tool::from_fn(definition, |arguments, _| async { Ok(arguments) })
}

fn tool(schema: Value) -> Tool {
    register(Definition::new("f", "Does it.", schema).with_effect(Effect::ReadOnly))
}

/// Parameters with one required property, `x`.
fn with_x(x: Value) -> Value {
    json!({"type": "object", "properties": {"x": x}, "required": ["x"]})
}

struct Sent {
    is_strict: bool,
    description: String,
    schema: Value,
}

/// What the provider is sent, which it must accept.
#[track_caller]
fn send(dialect: Dialect, tool: &Tool) -> Sent {
    let tools = dialect.tools_with(std::slice::from_ref(tool.definition()), true, None);
    assert_eq!(rules::check(dialect, &tools, None), Ok(()), "{dialect:?}: {}", tool.definition().parameters());
    Sent {
        is_strict: rules::is_strict(dialect, &tools[0]),
        description: rules::function(dialect, &tools[0])["description"].as_str().unwrap().into(),
        schema: rules::schema(dialect, &tools[0]).clone(),
    }
}

/// Whether it is strict for OpenAI, and for Anthropic.
#[track_caller]
fn strictness(tool: &Tool) -> (bool, bool) {
    let [chat, responses, anthropic] = DIALECTS.map(|dialect| send(dialect, tool).is_strict);
    assert_eq!(chat, responses);
    (chat, anthropic)
}
