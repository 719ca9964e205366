//! A step that may repeat a write though its key is another: its function has a default that is unknown or a new
//! schema, a read has given another value, or, under the guard, a reference has worded its text anew.

use std::cell::LazyCell;

use serde_json::Value;

use super::{Doubt, History, PastCall, Terms};
use crate::{Arguments, Error, ErrorKind, plan::CheckedStep, write::WriteState};

impl CheckedStep {
    /// Whether this is the call of its function that had `arguments`.
    pub(in crate::plan) fn has(&self, arguments: &Arguments) -> bool {
        self.tool.key_of(arguments.clone()) == Some(self.key())
    }

    /// Whether this is, or may be, the call of its function that had `arguments`.
    pub(super) fn may_be_same_as(&self, arguments: &Arguments) -> bool {
        self.arguments.outline().is_some()
            && self.tool.recheck(arguments.clone()).is_some_and(|earlier| self.arguments.may_be_same_as(&earlier))
    }

    /// Whether this is the call that had `arguments`, but for what references put in arguments that take untrusted
    /// text.
    ///
    /// A model step or a fresh read words that differently each time, so it does not tell two writes apart.
    pub(super) fn may_reword(&self, arguments: &Arguments) -> bool {
        self.differs_only_at(&[], arguments)
    }

    /// The same, and for the arguments at `pointers` too.
    pub(in crate::plan) fn differs_only_at(&self, pointers: &[String], arguments: &Arguments) -> bool {
        if pointers.is_empty() && self.marks.referenced_text.is_empty() {
            return false;
        }
        // Format version 1 has only the text of a write.
        let earlier =
            arguments.as_value().cloned().or_else(|| Some(self.tool.recheck(arguments.clone())?.into_value()));
        let (Some(mut earlier), Some(now)) = (earlier, self.arguments.as_value()) else {
            return false;
        };
        for pointer in pointers.iter().chain(&self.marks.referenced_text) {
            copy_at(pointer, now, &mut earlier);
        }
        let earlier = Arguments::from(earlier);
        self.may_be_same_as(&earlier) || self.has(&earlier)
    }
}

/// Makes `to` have what `from` has at `pointer`. Either may leave an optional argument out.
fn copy_at(pointer: &str, from: &Value, to: &mut Value) {
    let Some((parent, key)) = pointer.rsplit_once('/') else { return to.clone_from(from) };
    if let Some(members) = to.pointer_mut(parent).and_then(Value::as_object_mut) {
        let key = key.replace("~1", "/").replace("~0", "~");
        match from.pointer(pointer) {
            Some(value) => members.insert(key, value.clone()),
            None => members.remove(&key),
        };
    } else if let (Some(value), Some(item)) = (from.pointer(pointer), to.pointer_mut(pointer)) {
        item.clone_from(value);
    }
}

impl History {
    /// Refuses `step` if it may be a write that would not run again. It cannot be given that write's outcome either.
    pub(in crate::plan) fn ensure_unlike_earlier_writes(&self, step: &CheckedStep, is_turn: bool) -> Result<(), Error> {
        let is_harmless = !step.is_write() || step.tool.binding().model_may_repeat;
        let holds_back = |then: &Option<Terms>| !is_harmless || then.as_ref().is_some_and(|then| then.is_unrepeatable);
        let has_written = |call: &&PastCall| {
            let state = call.record.write_state;
            state == WriteState::Written || (state == WriteState::Repeatable && call.error().is_none())
        };
        let reach = if is_turn { 0 } else { self.plan_start.unwrap_or(usize::MAX) };
        let of_plans = self.calls.all.iter().take(reach).skip(self.reuse_start).filter(has_written);
        let calls = of_plans.chain(&self.unheard).filter(|call| step.calls(call.function()) && holds_back(&call.terms));
        let lost = self.doubts.iter().filter(|doubt| doubt.is_result_lost && step.calls(&doubt.function));
        // A lost write's own call, as it ran or as it was asked for, is held back as a doubt, which a person can release.
        let calls = calls.filter(|call| !(call.is_result_lost() && call.spellings().any(|it| step.has(it))));
        let lost = lost.filter(|doubt| holds_back(&doubt.terms) && !doubt.spellings().any(|it| step.has(it)));
        let now = LazyCell::new(|| Terms::of(step));
        let is_redefined =
            |then: &Option<Terms>| then.as_ref().is_some_and(|then| then.has_other_parameters_than(&now));
        let restates_call = |call: &PastCall| {
            is_redefined(&call.terms)
                && call.record.key != step.key()
                && call.spellings().any(|it| step.may_restate(it))
        };
        let restates_lost =
            |doubt: &Doubt| is_redefined(&doubt.terms) && doubt.spellings().any(|it| step.may_restate(it));
        if calls.clone().any(restates_call) || lost.clone().any(restates_lost) {
            return Err(may_repeat("The function's parameters have been changed since."));
        }
        let rewords = |call: &PastCall| {
            let had_references = call.record.template.is_some() || call.record.untrusted_from.is_some();
            had_references && call.record.key != step.key() && call.spellings().any(|it| step.may_reword(it))
        };
        // A lost result holds such a step back as a doubt, which a person can release.
        if calls.clone().filter(|call| !call.is_result_lost()).any(rewords) {
            return Err(may_repeat("The two differ only in text that comes from other steps."));
        }
        let mut earlier = calls.flat_map(PastCall::spellings).chain(lost.flat_map(Doubt::spellings));
        // The very same call is given the earlier one's outcome, or is meant to run again.
        if earlier.any(|earlier| step.may_be_same_as(earlier) && !step.has(earlier)) {
            return Err(may_repeat("The two differ only in optional arguments that one of them leaves out."));
        }
        Ok(())
    }
}

/// The refusal of a call that cannot be told from a write which took effect, and `why` it cannot.
pub(super) fn may_repeat(why: &str) -> Error {
    let message = format!(
        "This call did not run, as it may repeat one that took effect. {why} If it is meant as a second call, tell the user."
    );
    Error::new(ErrorKind::NotRun, message)
}
