use serde_json::{Value, json};

use crate::Definition;

/// The form in which a provider's API takes function definitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// OpenAI's Chat Completions, and the servers that copy it.
    ChatCompletions,
}

impl Dialect {
    /// The `tools` of a request, for use with a client of your own.
    pub fn tools(self, manifest: &[Definition]) -> Vec<Value> {
        let tool = |tool: &Definition| {
            let function =
                json!({"name": tool.name(), "description": tool.description(), "parameters": tool.parameters()});
            json!({"type": "function", "function": function})
        };
        manifest.iter().map(tool).collect()
    }
}
