//! A write that may or may not have happened, and how its repeat is known.

use serde_json::Value;

use super::{Likeness, PastCall, Terms};
use crate::{
    Arguments, CallKey, Effect,
    check::{Written, names::only_function_like},
    plan::{CheckedStep, reference::is_hole},
    util::Timestamp,
};

#[derive(Clone, Debug)]
pub(crate) struct Doubt {
    /// The id of the entry that started the write, or else that of its call.
    pub(crate) id: String,
    pub(crate) function: String,
    /// As they ran. Without a key they are as the model wrote them, and a reference may have stood for anything.
    pub(crate) arguments: Arguments,
    pub(crate) key: Option<CallKey>,
    /// The model's own arguments, if a person edited them.
    pub(crate) asked_as: Option<Arguments>,
    pub(crate) terms: Option<Terms>,
    /// It is known to have happened, but a model that has no result is as apt to send it again.
    pub(crate) is_result_lost: bool,
    /// The job that it goes on as.
    pub(crate) job: Option<String>,
    /// Until then it may still be running.
    pub(crate) may_run_until: Timestamp,
    /// It is from the current run, where it holds back a repeat even of an idempotent function.
    pub(super) is_recent: bool,
    /// The arguments of the approved calls of its function that have succeeded since.
    pub(super) released_for: Vec<Arguments>,
}

impl Doubt {
    pub(crate) fn of_call(id: &str, key: CallKey, arguments: Arguments) -> Self {
        Self { key: Some(key.clone()), is_recent: true, ..Self::as_written(id, key.function(), arguments) }
    }

    pub(super) fn of_past(call: &PastCall) -> Self {
        let doubt = Self::of_call(call.write_id(), call.record.key.clone(), call.record.arguments.clone());
        Self { asked_as: call.asked_as.clone(), terms: call.terms.clone(), ..doubt }
    }

    pub(crate) fn as_written(id: &str, function: &str, arguments: Arguments) -> Self {
        let (id, function, may_run_until) = (id.into(), function.into(), Timestamp::default());
        Self {
            id,
            function,
            arguments,
            key: None,
            asked_as: None,
            terms: None,
            is_result_lost: false,
            job: None,
            may_run_until,
            is_recent: false,
            released_for: Vec::new(),
        }
    }

    /// How `step` may repeat this write, if it may.
    pub(super) fn likeness_of(&self, step: &CheckedStep) -> Option<Likeness> {
        let is_unrepeatable = self.terms.as_ref().is_some_and(|terms| terms.is_unrepeatable)
            || ((self.is_recent || step.function().effect() == Effect::Writes)
                && !step.tool.binding().model_may_repeat);
        if !is_unrepeatable || !self.is_of(step.function().name()) || self.released_for.iter().any(|it| step.has(it)) {
            return None;
        }
        let lacks_reads = self.terms.as_ref().is_none_or(|terms| terms.lacks_reads);
        let is_reread =
            |earlier| step.differs_only_at(if lacks_reads { &step.reads.all } else { &step.reads.changed }, earlier);
        let is_same = match &self.key {
            // The schema may have changed since, and the key with it.
            Some(key) => *key == step.key() || self.may_restate(step, &self.arguments),
            None => self.may_have_meant(step),
        };
        if is_same {
            Some(Likeness::Same)
        } else if is_reread(&self.arguments) {
            Some(Likeness::Reread)
        } else {
            self.asked_as.as_ref().filter(|it| self.may_restate(step, it) || is_reread(it)).map(|_| Likeness::Edited)
        }
    }

    /// Whether `step` may be the call that had `arguments` when this write was made.
    fn may_restate(&self, step: &CheckedStep, arguments: &Arguments) -> bool {
        let is_redefined =
            || self.terms.as_ref().is_some_and(|terms| terms.has_other_parameters_than(&Terms::of(step)));
        step.has(arguments)
            || (!self.is_result_lost && step.may_be_same_as(arguments))
            || (!self.is_result_lost && is_redefined() && step.may_restate(arguments))
            // What no longer fits the schema cannot be told from any call that does. A lost result is never settled, so
            // it must not stop every call for good.
            || (step.tool.recheck(arguments.clone()).is_none() && (!self.is_result_lost || step.may_restate(arguments)))
    }

    /// Its arguments, and the model's own if a person edited them.
    pub(super) fn spellings(&self) -> impl Iterator<Item = &Arguments> {
        self.asked_as.iter().chain([&self.arguments])
    }

    /// Whether this doubt, from part of a conversation, holds back all that `whole` does.
    pub(crate) fn tells_all_of(&self, whole: &Self) -> bool {
        // Without a key, the id comes from a place in the conversation.
        (whole.key.is_none() || self.id == whole.id)
            && (&self.function, &self.arguments, &self.asked_as) == (&whole.function, &whole.arguments, &whole.asked_as)
            && self.terms.is_some() == whole.terms.is_some()
    }

    /// Whether a person has approved this very call since, and it succeeded.
    pub(crate) fn is_released(&self) -> bool {
        let key_of = |arguments: &Arguments| CallKey::new(&self.function, arguments);
        self.released_for.iter().any(|arguments| key_of(arguments) == key_of(&self.arguments))
    }

    pub(super) fn is_of(&self, function: &str) -> bool {
        self.function == function
            || (self.key.is_none() && only_function_like(&self.function, [function].into_iter()).is_some())
    }

    fn may_have_meant(&self, step: &CheckedStep) -> bool {
        let Ok(written) = Written::from_arguments(&self.arguments, step.tool.binding().reading) else { return false };
        let filled = filled_from(&written.value, step.arguments.as_value().unwrap_or(&Value::Null));
        if filled == written.value {
            return step.has(&self.arguments);
        }
        // If the two cannot be compared, they may be the same.
        step.tool.key_of(filled.into()).is_none_or(|earlier| earlier == step.key())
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
