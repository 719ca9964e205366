//! Gives each provider a schema that it accepts.
//!
//! A schema is first put in a [`normal`] form, which keeps its meaning. From that comes its
//! [`strict`] form if it has one, and otherwise its [`loose`] form. Calls are checked against the original.

mod forms;
mod gemini;
mod inline;
mod keywords;
mod loose;
mod mcp;
mod merge;
mod normal;
mod patterns;
mod strict;
mod unions;
mod words;

use std::borrow::Cow;

use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use self::{
    forms::Forms,
    loose::loosen,
    normal::{normalise, normalise_parameters},
    strict::{Allowance, Nulls, Provider, tighten},
};
use crate::{Definition, Effect};

/// The form in which a provider's API takes function definitions.
///
/// In a provider's strict mode, a function is strict where its schema allows it. A bound that the
/// mode cannot express moves into the description, and is still enforced when the call is checked.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Definition, model::Dialect};
///
/// let days = json!({"type": "integer", "maximum": 14});
/// let schema = json!({"type": "object", "properties": {"days": days}, "required": ["days"]});
/// let tools = Dialect::Anthropic.tools_with(&[Definition::new("forecast", "The coming days.", schema)], true, None);
///
/// assert_eq!(tools[0]["strict"], true);
/// assert_eq!(tools[0]["input_schema"]["properties"]["days"], json!({"type": "integer", "description": "At most 14."}));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// OpenAI's Chat Completions, and the servers that copy it.
    ChatCompletions,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Anthropic,
    /// Gemini's `functionDeclarations`. It has no strict mode for one function.
    Gemini,
    /// The Model Context Protocol's `tools/list`, with annotations from effects. It has no strict mode.
    Mcp,
}

impl Dialect {
    /// Returns the `tools` field of a request, for use with a client of your own.
    ///
    /// Strict mode is used where it can be, except for Anthropic, which refuses some strict schemas as too complex.
    pub fn tools(self, manifest: &[Definition]) -> Vec<Value> {
        self.tools_with(manifest, self != Self::Anthropic, None)
    }

    /// Returns, for each function, why it cannot be sent in strict mode and what would help, or `None` if it can be.
    ///
    /// Gemini and MCP have no strict mode to fall short of, and give no reasons.
    pub fn why_not_strict(self, manifest: &[Definition]) -> Vec<Option<String>> {
        if matches!(self, Self::Gemini | Self::Mcp) {
            return vec![None; manifest.len()];
        }
        let mut allowance = Allowance::beside(None);
        let why = |definition: &Definition| {
            let normal = normalise_parameters(definition.parameters());
            let declined = tighten(&normal, self.provider(), nulls_in(definition), &mut allowance).err()?;
            Some(format!("{declined}; {}", declined.remedy()))
        };
        manifest.iter().map(why).collect()
    }

    /// Returns the `tools` field of a request, with strict mode on or off as `strict` says.
    ///
    /// Anthropic limits how much of one request is strict, and the earlier functions come first.
    /// `output` is what [`output_schema`](Self::output_schema) gave for the same request, and counts towards its limits.
    pub fn tools_with(self, manifest: &[Definition], strict: bool, output: Option<&Value>) -> Vec<Value> {
        let mut allowance = Allowance::beside(output);
        let tool = |definition| self.tool(definition, self.admit(definition, strict.then_some(&mut allowance)));
        manifest.iter().map(tool).collect()
    }

    /// Returns what [`tools_with`](Self::tools_with) does, as the text of a JSON array, or `None` if there are no
    /// functions.
    ///
    /// A definition keeps its text, so this is the cheap way to send the same functions with many requests.
    ///
    /// ```
    /// use serde_json::json;
    /// use tower_toolcall::{Definition, model::Dialect};
    ///
    /// let manifest = [Definition::new("now", "The time.", json!({"type": "object"}))];
    /// let text = Dialect::Responses.tools_as_text(&manifest, false, None).unwrap();
    /// assert_eq!(text.get(), json!(Dialect::Responses.tools_with(&manifest, false, None)).to_string());
    /// ```
    pub fn tools_as_text(self, manifest: &[Definition], strict: bool, output: Option<&Value>) -> Option<Box<RawValue>> {
        const IS_JSON: &str = "JSON can be written";
        let mut allowance = Allowance::beside(output);
        let texts = Vec::from_iter(manifest.iter().map(|definition| {
            let schema = self.admit(definition, strict.then_some(&mut allowance));
            let text = &Forms::of(definition, self).texts[usize::from(schema.is_some())];
            text.get_or_init(|| to_raw_value(&self.tool(definition, schema)).expect(IS_JSON))
        }));
        (!texts.is_empty()).then(|| to_raw_value(&texts).expect(IS_JSON))
    }

    /// Returns the strict form of a typed answer's schema, or `None` if it has none.
    pub fn output_schema(self, schema: &Value) -> Option<Value> {
        if self == Self::Gemini {
            return gemini::output_schema(schema);
        }
        tighten(&normalise(schema), self.provider(), Nulls::Harmless, &mut Allowance::beside(None))
            .inspect_err(|reason| tracing::debug!(%reason, "the answer's schema is not strict"))
            .ok()
    }

    /// Returns the name under which a function is sent. Gemini needs one that starts with a letter or `_`.
    ///
    /// ```
    /// # use tower_toolcall::model::Dialect;
    /// assert_eq!(Dialect::Gemini.function_name("3d_view"), "functions.3d_view");
    /// ```
    pub fn function_name(self, name: &str) -> Cow<'_, str> {
        if self == Self::Gemini { gemini::function_name(name) } else { name.into() }
    }

    /// The function's strict schema, if it has one and the request has room for it.
    fn admit<'d>(self, definition: &'d Definition, allowance: Option<&mut Allowance>) -> Option<&'d Value> {
        let allowance = allowance.filter(|_| !matches!(self, Self::Gemini | Self::Mcp))?;
        let schema = Forms::of(definition, self).strict_schema.get_or_init(|| self.strict_schema(definition));
        schema.as_ref().filter(|schema| allowance.takes(schema, self.provider()))
    }

    fn tool(self, definition: &Definition, strict_schema: Option<&Value>) -> Value {
        match strict_schema {
            Some(schema) => self.declaration(definition.name(), definition.description(), schema.clone(), true),
            None => Forms::of(definition, self).loose.get_or_init(|| self.loose_tool(definition)).clone(),
        }
    }

    fn strict_schema(self, definition: &Definition) -> Option<Value> {
        let normal = normalise_parameters(definition.parameters());
        tighten(&normal, self.provider(), nulls_in(definition), &mut Allowance::beside(None))
            .inspect_err(|reason| tracing::debug!(function = definition.name(), %reason, "the function is not strict"))
            .ok()
    }

    fn loose_tool(self, definition: &Definition) -> Value {
        match self {
            Self::Gemini => gemini::tool(definition),
            Self::Mcp => mcp::tool(definition),
            Self::ChatCompletions | Self::Responses | Self::Anthropic => {
                let mut description = definition.description().to_owned();
                let schema = loosen(normalise_parameters(definition.parameters()), &mut description);
                self.declaration(definition.name(), &description, schema, false)
            }
        }
    }

    fn declaration(self, name: &str, description: &str, schema: Value, is_strict: bool) -> Value {
        let schema_key = if self == Self::Anthropic { "input_schema" } else { "parameters" };
        let mut tool = json!({"name": name, "description": description, schema_key: schema});
        // Responses takes silence for `true`.
        if is_strict || self == Self::Responses {
            tool["strict"] = is_strict.into();
        }
        match self {
            Self::ChatCompletions => return json!({"type": "function", "function": tool}),
            Self::Responses => tool["type"] = "function".into(),
            Self::Anthropic | Self::Gemini | Self::Mcp => {}
        }
        tool
    }

    fn provider(self) -> Provider {
        match self {
            Self::ChatCompletions | Self::Responses | Self::Gemini | Self::Mcp => Provider::OpenAi,
            Self::Anthropic => Provider::Anthropic,
        }
    }
}

fn nulls_in(definition: &Definition) -> Nulls {
    match (definition.is_repaired(), definition.effect()) {
        (false, _) => Nulls::NotDropped,
        (true, Effect::ReadOnly) => Nulls::Harmless,
        (true, Effect::Idempotent | Effect::Writes) => Nulls::MayClear,
    }
}
