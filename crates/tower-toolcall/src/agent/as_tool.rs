//! A model as a function, so that a plan can mix native steps and model steps.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{Agent, Run};
use crate::{Definition, Effect, Error, Tool, tool::schema::schema_for_input};

impl Agent {
    /// Makes the agent a function that fills `template` from its arguments, runs, and gives the answer.
    ///
    /// Each `{name}` in the template is a parameter that takes a string; write `{{` and `}}` for
    /// braces. An agent with no functions makes this a prompt template. The function is read-only
    /// if all of the agent's are, and its timeout is 10 minutes.
    ///
    /// ```
    /// use tower_toolcall::{Agent, Tool, Tools, model::Model};
    ///
    /// fn translate(model: impl Model) -> Tool {
    ///     Agent::new(model, Tools::new()).into_tool("translate", "Translates a text.", "Put this into {language}: {text}")
    /// }
    /// ```
    ///
    /// # Panics
    ///
    /// If the name is illegal, or a brace in the template belongs to no `{name}`.
    #[track_caller]
    pub fn into_tool(self, name: &str, description: &str, template: &str) -> Tool {
        self.tool_of(name, description, template, json!({"type": "string"}), answer_in_words)
    }

    /// Like [`into_tool`](Self::into_tool), with a [typed](Run::typed) result whose fields a plan can refer to.
    #[track_caller]
    pub fn into_typed_tool<T>(self, name: &str, description: &str, template: &str) -> Tool
    where
        T: JsonSchema + DeserializeOwned + 'static,
    {
        self.tool_of(name, description, template, schema_for_input::<T>(), |run| async {
            Ok(run.typed::<T>().erased().await?.into_value())
        })
    }

    #[track_caller]
    fn tool_of<F>(self, name: &str, description: &str, template: &str, returns: Value, finish: fn(Run) -> F) -> Tool
    where
        F: Future<Output = Result<Value, Error>> + Send + 'static,
    {
        let pieces: Arc<[Piece]> = parse(template).into();
        let names =
            pieces.iter().filter_map(|piece| if let Piece::Parameter(name) = piece { Some(name) } else { None });
        let properties: Map<_, _> = names.map(|name| (name.clone(), json!({"type": "string"}))).collect();
        let parameters =
            json!({"type": "object", "required": properties.keys().collect::<Vec<_>>(), "properties": properties});
        let only_reads =
            self.dispatcher.tools().manifest().iter().all(|function| function.effect() == Effect::ReadOnly);
        let effect = if only_reads { Effect::ReadOnly } else { Effect::Writes };
        let definition = Definition::new(name, description, parameters).with_returns(returns).with_effect(effect);
        let tool = Tool::from_fn(definition, move |arguments, context| {
            let filled = pieces.iter().map(|piece| match piece {
                Piece::Text(text) => text,
                Piece::Parameter(name) => arguments[name].as_str().unwrap_or_default(),
            });
            let answer = finish(self.run(filled.collect::<String>()).child_of(&context));
            // The agent writes only through its calls, and they are counted for it.
            async { answer.await.map_err(Error::nothing_written) }
        });
        tool.timeout(Duration::from_secs(600))
    }
}

async fn answer_in_words(run: Run) -> Result<Value, Error> {
    Ok(run.await?.text().into())
}

enum Piece {
    Text(String),
    Parameter(String),
}

#[track_caller]
fn parse(template: &str) -> Vec<Piece> {
    let (mut pieces, mut rest) = (Vec::new(), template);
    while let Some(at) = rest.find(['{', '}']) {
        let (text, from_brace) = rest.split_at(at);
        pieces.push(Piece::Text(text.to_owned()));
        if from_brace.starts_with("{{") || from_brace.starts_with("}}") {
            pieces.push(Piece::Text(from_brace[..1].to_owned()));
            rest = &from_brace[2..];
            continue;
        }
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let parameter = from_brace.strip_prefix('{').and_then(|inside| inside.split_once('}'));
        let Some((name, after)) = parameter.filter(|(name, _)| is_name(name)) else {
            panic!(
                "the brace at {from_brace:?} belongs to no parameter: write `{{name}}`, or `{{{{` and `}}}}` for a brace"
            );
        };
        pieces.push(Piece::Parameter(name.to_owned()));
        rest = after;
    }
    pieces.push(Piece::Text(rest.to_owned()));
    pieces
}
