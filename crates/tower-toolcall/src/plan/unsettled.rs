//! Knows a write of unknown outcome again, however it is spelt.

use serde_json::{Map, Value};

use super::reference::is_hole;
use crate::{Arguments, Tool, check::Written};

/// A write from before this run that may or may not have happened.
#[derive(Clone, Debug)]
pub(crate) struct UnsettledWrite {
    function: String,
    /// Checked, unless they hold references.
    arguments: Value,
    has_references: bool,
}

impl UnsettledWrite {
    /// There is none if these arguments cannot have run.
    pub(crate) fn of_call(tool: &Tool, arguments: &str) -> Option<Self> {
        let arguments = tool.recheck(Arguments::from_text(arguments))?.into_value();
        Some(Self { function: tool.definition().name().into(), arguments, has_references: false })
    }

    /// The same for a step of an interrupted plan, whose references may have stood for anything.
    pub(crate) fn of_step(tool: &Tool, arguments: &str) -> Option<Self> {
        let written = Written::from_arguments(&Arguments::from_text(arguments), tool.binding().reading).ok()?;
        if super::reference::holes(&written.value).0.is_empty() {
            return Self::of_call(tool, arguments);
        }
        Some(Self { function: tool.definition().name().into(), arguments: written.value, has_references: true })
    }

    pub(crate) fn is_repeated_by(&self, tool: &Tool, checked: &Value) -> bool {
        if self.function != tool.definition().name() {
            return false;
        }
        if !self.has_references {
            return mean_the_same(tool, &self.arguments, checked);
        }
        // If the two cannot be compared, they may be the same.
        let filled = tool.recheck(filled_from(&self.arguments, checked).into());
        filled.is_none_or(|filled| mean_the_same(tool, &filled.into_value(), checked))
    }

    /// Whether this is the very write that `other` is.
    pub(crate) fn is_settled_by(&self, tool: &Tool, other: &Self) -> bool {
        !self.has_references && self.is_repeated_by(tool, &other.arguments)
    }
}

/// `template`, with each reference replaced by what `values` has in its place.
fn filled_from(template: &Value, values: &Value) -> Value {
    match template {
        hole if is_hole(hole) => values.clone(),
        Value::Array(items) => items.iter().enumerate().map(|(at, item)| filled_from(item, &values[at])).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key.clone(), filled_from(member, &values[key]))).collect()
        }
        literal => literal.clone(),
    }
}

/// Whether two checked arguments differ in no more than `5` and `5.0`, or in leaving out a null or a default.
pub(super) fn mean_the_same(tool: &Tool, one: &Value, other: &Value) -> bool {
    let schema = tool.definition().parameters();
    is_alike(one, other, schema, schema)
}

fn is_alike(one: &Value, other: &Value, schema: &Value, root: &Value) -> bool {
    let target = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    let schema = target.unwrap_or(schema);
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => one.as_f64() == other.as_f64(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len()
                && one.iter().zip(other).all(|(one, other)| is_alike(one, other, &schema["items"], root))
        }
        (Value::Object(one), Value::Object(other)) => {
            let only_in_other = other.keys().filter(|key| !one.contains_key(*key));
            one.keys().chain(only_in_other).all(|key| {
                let schema = &schema["properties"][key];
                is_alike(member(one, key, schema), member(other, key, schema), schema, root)
            })
        }
        _ => one == other,
    }
}

fn member<'v>(object: &'v Map<String, Value>, key: &str, schema: &'v Value) -> &'v Value {
    object.get(key).unwrap_or(&schema["default"])
}
