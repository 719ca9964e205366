//! The fixed few functions that a model is given.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::Search;
use crate::{Catalogue, Definition, Effect, Error, Tool, Tools};

const FIND: &str = "find_functions";
const CALL: &str = "call_function";
pub(super) const CALL_READ: &str = "call_read_function";

static WRAPPERS: LazyLock<[Tool; 2]> = LazyLock::new(|| {
    [
        wrapper(CALL, "Calls a function that find_functions has found.", Effect::Writes),
        wrapper(
            CALL_READ,
            "Calls a function that find_functions has found, if its effect is read_only.",
            Effect::ReadOnly,
        ),
    ]
});

/// It has a schema, so that a bad call is repaired or explained like any other. A good one is unwrapped, and never runs it.
fn wrapper(name: &str, description: &str, effect: Effect) -> Tool {
    let parameters = json!({"type": "object", "required": ["name"], "additionalProperties": false, "properties": {
        "name": {"type": "string", "description": "The function's name."},
        "arguments": {"type": "object", "additionalProperties": true, "description": "Its arguments, to fit its parameters."},
    }});
    Tool::from_fn(Definition::new(name, description, parameters).with_effect(effect), |_, _| async {
        Err::<(), _>(not_unwrapped())
    })
}

pub(super) fn not_unwrapped() -> Error {
    let message = "Nothing ran. Send plain JSON, with the name of a function that was found and its arguments as an \
        object. In a plan, name that function in the step itself.";
    Error::rejected(message).nothing_written()
}

impl Search {
    /// Makes the functions to give a model in place of those of `catalogue`, for a loop or a server of your own.
    ///
    /// Pass each of the model's calls through [`unwrap_call`](Self::unwrap_call) first. Send a call of `find_functions`
    /// to the registry that this method returns, and any other to the catalogue.
    pub fn tools(&self, catalogue: impl Into<Catalogue>) -> Tools {
        let catalogue = catalogue.into();
        self.tools_over(move || {
            let snapshot = catalogue.snapshot();
            (snapshot.clone(), snapshot)
        })
    }

    /// `functions` gives a registry, and the part of it that is offered.
    pub(crate) fn tools_over(&self, functions: impl Fn() -> (Tools, Tools) + Send + Sync + 'static) -> Tools {
        let description = "Finds functions by what they do, and gives their definitions. There are many more functions \
            than are listed, so search before you say that something cannot be done.";
        let parameters = json!({"type": "object", "required": ["query"], "properties": {
            "query": {"type": "string", "description": "What you need to do, in a few words, or a function's name."},
        }});
        let definition = Definition::new(FIND, description, parameters).with_effect(Effect::ReadOnly);
        let search = Arc::new(self.clone());
        let find = Tool::from_fn(definition, move |arguments, context| {
            let (search, (registry, offered)) = (search.clone(), functions());
            async move {
                let query = arguments["query"].as_str().unwrap_or_default();
                Ok(search.report(&search.find_among(&registry, &offered, query, &context).await?))
            }
        });
        self.wrappers().iter().cloned().chain([find]).collect()
    }

    fn report(&self, found: &[Definition]) -> Value {
        let entry = |function: &Definition| {
            let mut entry = json!(function);
            if self.separates_reads {
                entry["callWith"] = if function.effect() == Effect::ReadOnly { CALL_READ } else { CALL }.into();
            }
            entry
        };
        let mut report = json!({"functions": Vec::from_iter(found.iter().map(entry))});
        if found.is_empty() {
            report["hint"] = "No function fits. Try other words for the same thing.".into();
        }
        report
    }

    pub(super) fn wrappers(&self) -> &'static [Tool] {
        &WRAPPERS[..=usize::from(self.separates_reads)]
    }

    /// Whether `name` is one of the fixed few, which take the place of any other function of that name.
    pub(super) fn reserves(&self, name: &str) -> bool {
        Self::is_finder(name) || self.wraps(name)
    }

    /// Whether `name` is a function through which others are called.
    pub(crate) fn wraps(&self, name: &str) -> bool {
        name == CALL || (self.separates_reads && name == CALL_READ)
    }

    /// Whether `name` is the function that searches.
    pub(crate) fn is_finder(name: &str) -> bool {
        name == FIND
    }
}
