use std::{
    collections::HashMap,
    slice,
    sync::{Arc, PoisonError, RwLock},
};

use jsonschema::Validator;
use rmcp::model::Tool;
use serde_json::{Value, json};
use tower_toolcall::{Definition, Tools, model::Dialect};

use super::result::DEGRADED;

/// The listing of each function, worked out when it is first needed and again only if its definition changes.
#[derive(Default)]
pub(super) struct Listings(RwLock<HashMap<String, (Definition, Arc<Listing>)>>);

impl Listings {
    /// `function` is one of `tools`.
    pub(super) fn of(&self, function: &Definition, tools: &Tools) -> Arc<Listing> {
        if let Some((known, listing)) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(function.name())
            && known == function
        {
            return listing.clone();
        }
        let listing = Arc::new(Listing::new(function));
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if all.len() > 2 * tools.len() {
            all.retain(|name, _| tools.get(name).is_some());
        }
        all.insert(function.name().to_owned(), (function.clone(), listing.clone()));
        listing
    }
}

/// What clients are told of a function, and so what its results are held to.
pub(super) struct Listing {
    pub(super) tool: Tool,
    pub(super) input: Value,
    pub(super) output: Option<Validator>,
}

impl Listing {
    fn new(function: &Definition) -> Self {
        let listed = Dialect::Mcp.tools(slice::from_ref(function)).remove(0);
        let input = listed["inputSchema"].clone();
        let mut tool: Tool = serde_json::from_value(listed).expect("the dialect writes a tool as MCP defines it");
        let output = tool.output_schema.take().and_then(|schema| {
            let mut schema = Arc::unwrap_or_clone(schema);
            if schema.contains_key("additionalProperties")
                && let Value::Object(properties) = schema.entry("properties").or_insert(json!({}))
            {
                properties.insert(DEGRADED.into(), json!({"type": "object"}));
            }
            let validator = jsonschema::options()
                .offline()
                .build(&schema.clone().into())
                .inspect_err(|error| tracing::warn!(function = function.name(), %error, "unusable result schema"))
                .ok()?;
            tool.output_schema = Some(Arc::new(schema));
            Some(validator)
        });
        Self { tool, input, output }
    }
}
