//! Makes a server's list of tools a registry.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;
use tower_toolcall::{Definition, Tool, Tools};

use super::{
    Skipped,
    call::{RemoteTool, Target},
    connection::Connection,
    effects::{Effects, Repeatability},
    list::{List, name_of},
    names,
};

pub(super) struct Registrar {
    pub(super) connection: Arc<Connection>,
    pub(super) effects: Arc<Effects>,
    pub(super) namespace: Option<String>,
    /// What was made of the last list, by our name for each tool. One that has not changed keeps its layers' state.
    pub(super) made: HashMap<String, (Value, Result<Tool, String>)>,
}

impl Registrar {
    pub(super) fn register(&mut self, list: &List) -> (Tools, Vec<Skipped>) {
        let given: Vec<_> = list.tools().iter().map(name_of).collect();
        let named = self.made.iter().map(|(portable, (listed, _))| (name_of(listed), &**portable)).collect();
        let names = names::portable(&given, self.namespace.as_deref(), &named);
        let (mut tools, mut skipped, mut earlier) = (Tools::new(), Vec::new(), std::mem::take(&mut self.made));
        for (listed, portable) in list.tools().iter().zip(names) {
            let name = name_of(listed);
            let made = if self.made.contains_key(&portable) {
                Err("an earlier tool has the same name".to_owned())
            } else {
                let kept = earlier.remove(&portable).filter(|(before, _)| before == listed);
                let made = kept.unwrap_or_else(|| (listed.clone(), self.make(portable.clone(), listed)));
                self.made.entry(portable).or_insert(made).1.clone()
            };
            if let Err(reason) = made.and_then(|tool| tools.try_insert(tool).map_err(|error| error.to_string())) {
                tracing::warn!(name, ?reason, "an MCP tool was skipped");
                skipped.push(Skipped { name: name.to_owned(), reason });
            }
        }
        (tools, skipped)
    }

    fn make(&self, portable: String, listed: &Value) -> Result<Tool, String> {
        let (name, repeatability) = (name_of(listed).to_owned(), self.effects.repeatability(listed));
        if name.is_empty() {
            return Err("it has no name".to_owned());
        }
        let target = Target { connection: self.connection.clone(), effects: self.effects.clone(), name, repeatability };
        let definition = definition(portable, listed).with_effect(repeatability.effect());
        let tool = Tool::try_new(definition, RemoteTool::new(Arc::new(target))).map_err(|error| error.to_string())?;
        let is_closed = self.effects.is_trusted && listed["annotations"]["openWorldHint"] == false;
        let tool = if is_closed { tool } else { tool.sends_out() }.untrusted();
        Ok(if repeatability == Repeatability::ClaimsReadOnly { tool.model_may_repeat() } else { tool })
    }
}

fn definition(name: String, tool: &Value) -> Definition {
    let description = tool["description"].as_str().or(tool["title"].as_str()).unwrap_or_default();
    let definition = Definition::new(name, description, tool["inputSchema"].clone());
    match &tool["outputSchema"] {
        schema @ Value::Object(_) => definition.with_returns(schema.clone()),
        _ => definition,
    }
}
