//! A step that may repeat a write though its key is another, as its function has a default that is unknown.

use super::{History, PastCall};
use crate::{Arguments, Error, ErrorKind, plan::CheckedStep, write::WriteState};

impl CheckedStep {
    /// Whether this is, or may be, the call of its function that had `arguments`.
    pub(super) fn may_be_same_as(&self, arguments: &Arguments) -> bool {
        self.arguments.outline().is_some()
            && self.tool.recheck(arguments.clone()).is_some_and(|earlier| self.arguments.may_be_same_as(&earlier))
    }
}

impl History {
    /// Refuses `step` if it may be a write that would not run again. It cannot be given that write's outcome either.
    pub(in crate::plan) fn ensure_unlike_earlier_writes(&self, step: &CheckedStep, is_turn: bool) -> Result<(), Error> {
        if !step.is_write() || step.tool.binding().model_may_repeat || step.arguments.outline().is_none() {
            return Ok(());
        }
        let has_written = |call: &&PastCall| {
            let state = call.record.write_state;
            state == WriteState::Written || (state == WriteState::Repeatable && call.error().is_none())
        };
        let reach = if is_turn { 0 } else { self.plan_start.unwrap_or(usize::MAX) };
        let of_plans = self.calls.all.iter().take(reach).skip(self.reuse_start).filter(has_written);
        let calls = of_plans.chain(&self.unheard).filter(|call| step.calls(call.function()));
        let lost = self.doubts.iter().filter(|doubt| doubt.is_result_lost && step.calls(&doubt.function));
        let spellings = calls.flat_map(|call| call.asked_as.iter().chain([&call.record.arguments]));
        let mut earlier = spellings.chain(lost.map(|doubt| &doubt.arguments));
        // The very same call has been dealt with, and may have been released by a person.
        if earlier.any(|earlier| step.may_be_same_as(earlier) && step.tool.key_of(earlier.clone()) != Some(step.key()))
        {
            let message = "This call did not run, as it may repeat one that took effect. The two differ only in optional \
                arguments that one of them leaves out. If it is meant as a second call, tell the user.";
            return Err(Error::new(ErrorKind::NotRun, message));
        }
        Ok(())
    }
}
