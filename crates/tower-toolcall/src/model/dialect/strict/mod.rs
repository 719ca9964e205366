//! The form for a provider's strict mode, in which the model can write nothing else.
//!
//! So a schema has one only if the model can still write all that the schema describes, and it
//! still means the same.

mod limits;
mod provider;

use serde_json::{Value, json};

pub(super) use self::{limits::Allowance, provider::Provider};
use super::{
    keywords::{Object, is_annotation, names, properties},
    unions::{allows_null, alternatives, are_exclusive, optional},
    words::{describe, sentence},
};
use crate::util::{items_of, text::push_segment};

/// What comes of the `null` that OpenAI's strict mode has the model send for a property that it
/// would leave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Nulls {
    /// It is dropped where it is not allowed, and elsewhere says "none".
    Harmless,
    /// It is dropped where it is not allowed, and elsewhere may say "clear it".
    MayClear,
    /// Repairs are off.
    NotDropped,
}

/// Why a schema has no strict form.
#[derive(Debug, thiserror::Error)]
#[error("at `#{path}`: {reason}")]
pub(super) struct Declined {
    /// A JSON Pointer into the normal form.
    path: String,
    reason: Reason,
}

#[derive(Debug, thiserror::Error)]
enum Reason {
    #[error("the root is not a plain object")]
    Root,
    #[error("the value has no type")]
    Untyped,
    #[error("the object takes properties that it does not list")]
    Open,
    #[error("the schema is recursive, or too large to inline")]
    Reference,
    #[error("strict mode cannot say this `{0}`")]
    Keyword(String),
    #[error("`null` would not be the same as leaving out `{0}`")]
    Null(String),
    #[error("there are too many {0}")]
    TooMany(&'static str),
}

impl Declined {
    pub(super) fn remedy(&self) -> &'static str {
        match self.reason {
            Reason::Root => "move the alternatives into a parameter",
            Reason::Untyped => "give it one",
            Reason::Open => "list them and set `additionalProperties` to false, or take a list of pairs",
            Reason::Reference => "flatten it",
            Reason::Keyword(_) => "check that in the function instead",
            Reason::Null(_) => "make it required",
            Reason::TooMany(_) => "use fewer",
        }
    }
}

/// The strict form of a schema in normal form, which is then counted against `allowance`.
pub(super) fn tighten(
    normal: &Value,
    provider: Provider,
    nulls: Nulls,
    allowance: &mut Allowance,
) -> Result<Value, Declined> {
    let mut tightener = Tightener { root: normal, provider, nulls, path: String::new(), is_ambiguous: false };
    let strict = tightener.root().and_then(|strict| allowance.admit(&strict, provider).map(|()| strict));
    strict.map_err(|reason| Declined { path: tightener.path, reason })
}

struct Tightener<'a> {
    root: &'a Value,
    provider: Provider,
    nulls: Nulls,
    /// Where the work is, or where it stopped.
    path: String,
    /// Whether this is inside a branch of a union whose values might fit another branch too.
    is_ambiguous: bool,
}

impl Tightener<'_> {
    fn root(&mut self) -> Result<Value, Reason> {
        let root = self.root;
        if root["type"] != "object" || root["anyOf"].is_array() {
            return Err(Reason::Root);
        }
        let mut strict = Value::from(self.schema(root)?);
        for (name, definition) in root["$defs"].as_object().into_iter().flatten() {
            if alternatives(definition, root).is_empty() {
                return Err(Reason::Untyped);
            }
            strict["$defs"][name] = self.at(&["$defs", name], definition)?.into();
        }
        Ok(strict)
    }

    fn at(&mut self, segments: &[&str], schema: &Value) -> Result<Object, Reason> {
        let length = self.path.len();
        segments.iter().for_each(|segment| push_segment(&mut self.path, segment));
        let strict = self.schema(schema)?;
        self.path.truncate(length);
        Ok(strict)
    }

    fn schema(&mut self, schema: &Value) -> Result<Object, Reason> {
        let (mut strict, done): (_, &[&str]) = match schema["type"].as_str() {
            _ if schema["$ref"].is_string() => (self.reference(schema)?, &["$ref"]),
            _ if schema["anyOf"].is_array() => (self.union(schema)?, &["anyOf"]),
            Some("object") => (self.object(schema)?, &["properties", "required", "additionalProperties"]),
            Some("array") => (json!({"items": self.at(&["items"], &schema["items"])?}), &["items"]),
            Some(_) => (self.scalar(schema)?, &["enum"]),
            None if schema["oneOf"].is_array() => return Err(Reason::Keyword("oneOf".into())),
            None => return Err(Reason::Untyped),
        };
        let stands_alone = matches!(done, ["$ref" | "anyOf"]);
        let mut said = Vec::new();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let unsayable = || Reason::Keyword(keyword.clone());
            if done.contains(&keyword.as_str()) || keyword == "$defs" {
                continue;
            } else if stands_alone && !is_annotation(keyword) {
                return Err(unsayable());
            } else if self.provider.takes(keyword, value) {
                strict[keyword] = value.clone();
            } else {
                said.push((keyword, sentence(keyword, value).ok_or_else(unsayable)?));
            }
        }
        let mut strict = strict.as_object_mut().map(std::mem::take).unwrap_or_default();
        said.sort_by_key(|(keyword, _)| (is_annotation(keyword), keyword.to_lowercase().contains("max")));
        said.iter().for_each(|(_, sentence)| describe(&mut strict, sentence));
        Ok(strict)
    }

    fn reference(&self, schema: &Value) -> Result<Value, Reason> {
        if self.provider == Provider::Anthropic || self.is_ambiguous {
            return Err(Reason::Reference);
        }
        let reference = json!({"$ref": schema["$ref"]});
        // Nothing may stand beside a reference.
        Ok(if *schema == reference { reference } else { json!({"anyOf": [reference]}) })
    }

    fn union(&mut self, schema: &Value) -> Result<Value, Reason> {
        let (mut branches, was_ambiguous) = (Vec::new(), self.is_ambiguous);
        let mut nested = alternatives(schema, self.root);
        nested.retain(|one| one["type"] == "object" || one["type"] == "array");
        self.is_ambiguous |= !are_exclusive(&nested);
        for (index, branch) in items_of(&schema["anyOf"]).iter().enumerate() {
            branches.push(self.at(&["anyOf", &index.to_string()], branch)?);
        }
        self.is_ambiguous = was_ambiguous;
        Ok(json!({"anyOf": branches}))
    }

    fn scalar(&self, schema: &Value) -> Result<Value, Reason> {
        if !names(&schema["enum"]).iter().all(|member| self.provider.takes_literal(member)) {
            return Err(Reason::Keyword("enum".into()));
        }
        Ok(schema.get("enum").map_or(json!({}), |listed| json!({"enum": listed})))
    }

    fn object(&mut self, schema: &Value) -> Result<Value, Reason> {
        let mut required = names(&schema["required"]);
        // Silence beside a list of properties is taken to mean that the list is whole.
        let is_closed =
            schema.get("additionalProperties").map_or(properties(schema).next().is_some(), |rest| rest == false);
        if !is_closed || required.iter().any(|name| schema["properties"].get(name).is_none()) {
            return Err(Reason::Open);
        }
        let mut listed = Object::new();
        for (name, property) in properties(schema) {
            if !self.provider.takes_literal(name) {
                return Err(Reason::Keyword("properties".into()));
            }
            listed.insert(name.clone(), self.at(&["properties", name], property)?.into());
        }
        if self.provider == Provider::OpenAi {
            for (name, property) in optional(schema) {
                self.let_null_stand_in(name, property, &mut listed[name])?;
                required.push(name);
            }
        }
        Ok(json!({"properties": listed, "required": required, "additionalProperties": false}))
    }

    fn let_null_stand_in(&self, name: &str, property: &Value, strict: &mut Value) -> Result<(), Reason> {
        let is_nullable = allows_null(property, self.root);
        let is_same = match self.nulls {
            Nulls::Harmless => !is_nullable || property["default"].is_null(),
            Nulls::MayClear => !is_nullable,
            Nulls::NotDropped => false,
        };
        // In an ambiguous union, a null could choose the branch.
        if !is_same || self.is_ambiguous {
            return Err(Reason::Null(name.into()));
        }
        if let Value::Object(strict) = strict
            && !is_nullable
        {
            let (annotations, mut rest): (Object, Object) =
                std::mem::take(strict).into_iter().partition(|(keyword, _)| is_annotation(keyword));
            let branches = rest.remove("anyOf").unwrap_or_else(|| json!([rest]));
            *strict = annotations;
            strict
                .insert("anyOf".into(), items_of(&branches).iter().cloned().chain([json!({"type": "null"})]).collect());
            describe(strict, "Optional: null leaves it out.");
        }
        Ok(())
    }
}
