//! Knows again a write from before this run whose outcome is unknown.

use serde_json::Value;

use super::reference::is_hole;
use crate::{Arguments, CallKey, Tool, check::Written};

/// A write from before this run that may or may not have happened.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum UnsettledWrite {
    Call(CallKey),
    /// A step of an interrupted plan, whose references may have stood for anything.
    Template {
        function: String,
        arguments: Value,
    },
}

impl UnsettledWrite {
    /// There is none if these arguments cannot have run.
    pub(crate) fn of_call(tool: &Tool, arguments: &str) -> Option<Self> {
        tool.key_of(Arguments::from_text(arguments)).map(Self::Call)
    }

    pub(crate) fn of_step(tool: &Tool, arguments: &str) -> Option<Self> {
        let written = Written::from_arguments(&Arguments::from_text(arguments), tool.binding().reading).ok()?;
        if super::reference::holes(&written.value).0.is_empty() {
            return Self::of_call(tool, arguments);
        }
        Some(Self::Template { function: tool.definition().name().into(), arguments: written.value })
    }

    pub(super) fn is_repeated_by(&self, tool: &Tool, checked: &Arguments) -> bool {
        let key = CallKey::new(tool.definition().name(), checked);
        match self {
            Self::Call(earlier) => *earlier == key,
            Self::Template { function, .. } if function != key.function() => false,
            Self::Template { arguments, .. } => {
                let filled = filled_from(arguments, checked.as_value().unwrap_or(&Value::Null));
                // If the two cannot be compared, they may be the same.
                tool.key_of(filled.into()).is_none_or(|earlier| earlier == key)
            }
        }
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
