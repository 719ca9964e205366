use serde_json::{Value, json};

use crate::Definition;

/// The form in which a provider's API takes function definitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// OpenAI's Chat Completions, and the servers that copy it.
    ChatCompletions,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Anthropic,
}

impl Dialect {
    /// The `tools` of a request, for use with a client of your own.
    pub fn tools(self, manifest: &[Definition]) -> Vec<Value> {
        self.tools_in(manifest, true)
    }

    pub(crate) fn tools_in(self, manifest: &[Definition], _strict: bool) -> Vec<Value> {
        let tool = |tool: &Definition| {
            let (name, description, schema) = (tool.name(), tool.description(), tool.parameters());
            match self {
                Self::ChatCompletions => {
                    json!({"type": "function", "function": {"name": name, "description": description, "parameters": schema}})
                }
                Self::Responses => {
                    json!({"type": "function", "name": name, "description": description, "parameters": schema, "strict": false})
                }
                Self::Anthropic => json!({"name": name, "description": description, "input_schema": schema}),
            }
        };
        manifest.iter().map(tool).collect()
    }

    pub(crate) fn output_schema(self, _schema: &Value) -> Option<Value> {
        None
    }
}
