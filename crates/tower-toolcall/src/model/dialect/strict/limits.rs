//! How much a provider takes in its strict mode.

use serde_json::Value;

use super::{Provider, Reason};
use crate::{
    model::dialect::{keywords::properties, unions::optional},
    util::items_of,
};

/// What is left of Anthropic's limits on one request.
#[derive(Clone, Copy, Debug)]
pub(in crate::model::dialect) struct Allowance {
    tools: usize,
    optional: usize,
    unions: usize,
}

impl Allowance {
    /// The allowance of a request that has this strict schema for its answer.
    pub(in crate::model::dialect) fn beside(output: Option<&Value>) -> Self {
        let used = output.map(Size::of).unwrap_or_default();
        Self {
            tools: 20,
            optional: 24_usize.saturating_sub(used.optional),
            unions: 16_usize.saturating_sub(used.unions),
        }
    }

    /// Whether the request has room for a schema that is strict by itself, which is then counted in.
    pub(in crate::model::dialect) fn takes(&mut self, schema: &Value, provider: Provider) -> bool {
        // OpenAI's limits are on each schema alone.
        matches!(provider, Provider::OpenAi) || self.admit(schema, provider).is_ok()
    }

    /// Counts a strict schema in, unless it is too much for the provider.
    pub(super) fn admit(&mut self, schema: &Value, provider: Provider) -> Result<(), Reason> {
        let size = Size::of(schema);
        let within = |count: usize, limit: usize, what| limit.checked_sub(count).ok_or(Reason::TooMany(what));
        match provider {
            Provider::OpenAi => {
                within(size.properties, 5000, "properties")?;
                within(size.levels, 10, "levels")?;
                within(size.enum_members, 1000, "enum members")?;
                within(size.long_enum_text, 15_000, "characters in a long enum")?;
                within(size.text, 120_000, "characters in names and enums")?;
            }
            Provider::Anthropic => {
                *self = Self {
                    tools: within(1, self.tools, "strict functions in the request")?,
                    optional: within(size.optional, self.optional, "optional properties in the request")?,
                    unions: within(size.unions, self.unions, "unions in the request")?,
                };
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Size {
    properties: usize,
    optional: usize,
    unions: usize,
    levels: usize,
    enum_members: usize,
    /// The most text in one enum of over 250 members.
    long_enum_text: usize,
    text: usize,
}

impl Size {
    fn of(schema: &Value) -> Self {
        let mut size = Self::default();
        size.add(schema, 1);
        for (name, definition) in schema["$defs"].as_object().into_iter().flatten() {
            size.text += name.len();
            size.add(definition, 1);
        }
        size
    }

    fn add(&mut self, schema: &Value, level: usize) {
        if schema["type"] == "object" || schema["type"] == "array" {
            self.levels = self.levels.max(level);
        }
        let listed = items_of(&schema["enum"]);
        let text = listed.iter().map(|member| member.to_string().len()).sum();
        self.enum_members += listed.len();
        self.text += text;
        if listed.len() > 250 {
            self.long_enum_text = self.long_enum_text.max(text);
        }
        self.optional += optional(schema).count();
        self.unions += usize::from(schema["anyOf"].is_array());
        for (name, property) in properties(schema) {
            self.properties += 1;
            self.text += name.len();
            self.add(property, level + 1);
        }
        schema.get("items").into_iter().for_each(|items| self.add(items, level + 1));
        items_of(&schema["anyOf"]).iter().for_each(|branch| self.add(branch, level));
    }
}
