//! A model as a function, so that a plan can mix native steps and model steps.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{Agent, RunError, Stop, output::Output};
use crate::{Call, Definition, Effect, Error, ErrorKind, Reply, Tool};

impl Agent {
    /// Makes the agent a function that fills `template` from its arguments, runs, and gives the answer.
    ///
    /// Each `{name}` in the template is a parameter that takes a string; write `{{` and `}}` for
    /// braces. An agent with no functions makes this a prompt template. The function is read-only
    /// if all of the agent's are, unless they come from a catalogue, which may gain a write. Its timeout is
    /// 10 minutes. Its result is as degraded as anything that the run was given. It is untrusted, or a
    /// [sink](Tool::is_sink), if any of the agent's functions is.
    ///
    /// ```
    /// use tower_toolcall::{Agent, Tool, Tools, model::Model};
    ///
    /// fn translate(model: impl Model) -> Tool {
    ///     let agent = Agent::new(model, Tools::new());
    ///     agent.into_tool("translate", "Translates a text.", "Put this into {language}: {text}")
    /// }
    /// ```
    ///
    /// # Panics
    ///
    /// If the name is illegal, or a brace in the template belongs to no `{name}`.
    #[track_caller]
    pub fn into_tool(self, name: &str, description: &str, template: &str) -> Tool {
        self.tool_of(name, description, template, None)
    }

    /// Like [`into_tool`](Self::into_tool), with a [typed](super::Run::typed) result whose fields a plan can refer to.
    ///
    /// # Panics
    ///
    /// As `into_tool` does, and if the schema of `T` does not compile.
    #[track_caller]
    pub fn into_typed_tool<T>(self, name: &str, description: &str, template: &str) -> Tool
    where
        T: JsonSchema + DeserializeOwned + 'static,
    {
        self.tool_of(name, description, template, Some(Output::of::<T>()))
    }

    #[track_caller]
    fn tool_of(self, name: &str, description: &str, template: &str, output: Option<Output>) -> Tool {
        let pieces: Arc<[Piece]> = parse(template).into();
        let names =
            pieces.iter().filter_map(|piece| if let Piece::Parameter(name) = piece { Some(name) } else { None });
        let properties: Map<_, _> = names.map(|name| (name.clone(), json!({"type": "string"}))).collect();
        let parameters =
            json!({"type": "object", "required": properties.keys().collect::<Vec<_>>(), "properties": properties});
        let only_reads = self.dispatcher.catalogue().is_none()
            && self.dispatcher.offered().iter().all(|tool| tool.definition().effect() == Effect::ReadOnly);
        let effect = if only_reads { Effect::ReadOnly } else { Effect::Writes };
        let returns =
            output.as_ref().map_or_else(|| json!({"type": "string"}), |output| Value::clone(&output.schema()));
        let definition = Definition::new(name, description, parameters).with_returns(returns).with_effect(effect);
        let (is_typed, functions) = (output.is_some(), self.dispatcher.tools());
        let service = tower::service_fn(move |call: Call| {
            let (arguments, mut context) = call.with_what_layers_read().into_parts();
            context.set_inside_agent();
            let arguments = arguments.into_value();
            let filled = pieces.iter().map(|piece| match piece {
                Piece::Text(text) => text,
                Piece::Parameter(name) => arguments[name].as_str().unwrap_or_default(),
            });
            let run = self.run(filled.collect::<String>()).child_of(&context).answering::<Value>(output.clone());
            let run = run.keyed_as(&context);
            async move {
                // The agent writes only through its calls, and they are counted for it.
                let reply = run.await.map_err(|stopped| error_of(stopped).nothing_written())?.into_reply();
                // The inner model was told, but its words cannot be relied on to tell the outer one.
                if context.write_state().is_in_doubt() {
                    let message = "The agent ended while one of its writes may or may not have taken effect. \
                        Do not repeat it: check whether it did, or tell the user. The agent said:";
                    return Err(Error::new(ErrorKind::OutcomeUnknown, format!("{message} {}", reply.data().text())));
                }
                let attachments = reply.data().result().map_or(&[][..], Reply::attachments).to_vec();
                let reply = reply.with_attachments(attachments);
                Ok::<_, Error>(reply.map(|answer| if is_typed { answer.value } else { answer.end.text.into() }))
            }
        });
        Tool::new(definition, service).timeout(Duration::from_secs(600)).marked_as_agent_of(&functions)
    }
}

fn error_of(stopped: RunError) -> Error {
    // Its conversation ends with this call, so no inbox has the request.
    if matches!(stopped.stop(), Stop::Waiting) {
        let message = "The agent stopped at a call that needs a person's approval. That call did not run, and nobody \
            has been asked.";
        return Error::from(stopped).with_message(message);
    }
    stopped.into()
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
