//! What a write's function was when it started, as its repeat may be made under another definition.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Arguments, CallKey, Effect, arguments::agree_where_both_given, plan::CheckedStep};

/// It is stored, so every later release must read it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Terms {
    /// A digest of the function's schema.
    parameters: Arc<str>,
    /// The write is not to be repeated, even if its function is later said to be harmless.
    pub(super) is_unrepeatable: bool,
    /// The conversation may lack the reads that came before it, so any of them may have changed since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) lacks_reads: bool,
}

impl Terms {
    pub(crate) fn of(step: &CheckedStep) -> Self {
        let parameters = fingerprint(step.function().parameters()).into();
        Self { parameters, is_unrepeatable: step.is_unrepeatable(), lacks_reads: false }
    }

    /// The same for a copy of the write, in its parent's conversation or in one that has been cut.
    pub(crate) fn without_reads(self) -> Self {
        Self { lacks_reads: true, ..self }
    }

    pub(super) fn has_other_parameters_than(&self, other: &Self) -> bool {
        self.parameters != other.parameters
    }
}

impl CheckedStep {
    pub(in crate::plan) fn is_unrepeatable(&self) -> bool {
        self.function().effect() == Effect::Writes && !self.tool.binding().model_may_repeat
    }

    /// Whether this may be the call that had `arguments` under another schema.
    ///
    /// What that schema took a missing argument for is not known, so only one that both calls give can tell them apart.
    pub(super) fn may_restate(&self, arguments: &Arguments) -> bool {
        let earlier = self.tool.recheck(arguments.clone());
        earlier.as_ref().is_some_and(|earlier| CallKey::new(self.function().name(), earlier) == self.key())
            || Option::zip(earlier.as_ref().unwrap_or(arguments).as_value(), self.arguments.as_value())
                .is_none_or(|(earlier, now)| agree_where_both_given(earlier, now, may_mean_the_same))
    }
}

/// The schema may now ask for the same thing in another form, so another type or spelling is not known to differ.
fn may_mean_the_same(this: &Value, that: &Value) -> bool {
    match (this, that) {
        (Value::String(this), Value::String(that)) => has_same_letters(this, that),
        _ => std::mem::discriminant(this) != std::mem::discriminant(that) || fingerprint(this) == fingerprint(that),
    }
}

fn has_same_letters(this: &str, that: &str) -> bool {
    // A number keeps its sign and its point.
    let is_word = [this, that].iter().any(|text| text.parse::<f64>().is_err());
    let is_kept = |it: &char| !(matches!(it, '_' | ' ') || (is_word && matches!(it, '-' | '.')));
    let [these, those] = [this, that].map(|text| text.chars().filter(is_kept));
    these.flat_map(char::to_lowercase).eq(those.flat_map(char::to_lowercase))
}

fn fingerprint(value: &Value) -> String {
    Arguments::from(value.clone()).fingerprint().into_owned()
}
