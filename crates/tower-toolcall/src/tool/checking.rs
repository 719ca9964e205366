//! What can be asked of a tool without running it.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use serde_json::Value;

use super::Tool;
use crate::{
    Arguments, Call, CallContext, CallKey, Error, Problem, Repair, RepairKind,
    check::{Holes, ResultShape, Types, Written},
    telemetry,
    util::{Limit, Timed},
};

impl Tool {
    /// Checks and repairs arguments as a call would, without running the function.
    ///
    /// # Errors
    ///
    /// Returns `INVALID_ARGUMENTS`, with the [problems](Error::problems), if the arguments are over the
    /// [limits](Self::argument_limits), cannot be parsed, fail the schema, or are refused by a `#[tool]` function's
    /// types.
    pub fn check(&self, arguments: Arguments) -> Result<Arguments, Error> {
        let arguments = self.checker.check(arguments, &self.binding)?;
        self.type_check.map_or(Ok(()), |check| check(&arguments))?;
        Ok(arguments)
    }

    /// A condition that gives no answer has not waived the approval.
    pub(crate) async fn asks_approval(&self, arguments: &Arguments, context: &CallContext) -> bool {
        for needs in &self.approval {
            let asking = AssertUnwindSafe(async { needs(arguments, context).await }).catch_unwind();
            match Timed::new(asking, Limit { wait: self.binding.timeout, deadline: context.deadline() }).await {
                Some(Ok(Ok(false))) => continue,
                Some(Ok(Ok(true))) => {}
                _ => tracing::warn!(function = self.definition().name(), "a condition for approval gave no answer"),
            }
            return true;
        }
        false
    }

    /// The arguments of an earlier call as they ran, without counting their repairs again.
    pub(crate) fn recheck(&self, arguments: Arguments) -> Option<Arguments> {
        self.checker.check_quietly(arguments, self.binding.reading).ok()
    }

    /// The key of a call with these arguments, if they can run.
    pub(crate) fn key_of(&self, arguments: Arguments) -> Option<CallKey> {
        Some(CallKey::new(self.definition().name(), &self.recheck(arguments)?))
    }

    /// Whether a layer has a record of `call`, whose arguments are checked, under its idempotency key.
    pub(crate) async fn has_record(&self, call: Call) -> bool {
        self.records().have_record(&self.bound(call)).await
    }

    /// Whether a layer has any record under the key that `call` carries, whatever its arguments turn out to be.
    pub(crate) async fn has_used_key(&self, call: Call) -> bool {
        self.records().have_used_key(&self.bound(call)).await
    }

    /// Tells the layers that have a record of `call` what a person found out about it.
    pub(crate) async fn settle(&self, call: Call, result: Option<&Value>) -> Result<(), Error> {
        self.records().settle(&self.bound(call), result).await
    }

    fn bound(&self, call: Call) -> Call {
        let (arguments, mut context) = call.into_parts();
        context.bind(self.binding.clone());
        Call::from_parts(arguments, context)
    }

    /// Checks and repairs what is known of arguments that have holes.
    pub(crate) fn check_around(&self, written: &Written, holes: &Holes) -> Result<Value, Vec<Problem>> {
        self.checker.check_around(written, holes, self.binding.reading)
    }

    /// The types that the result may have at a JSON Pointer, or what it has instead.
    pub(crate) fn result_types_at(&self, pointer: &str) -> Result<Types, String> {
        let shape = self.result_shape.get_or_init(|| ResultShape::new(self.definition().returns()?));
        shape.as_ref().map_or(Ok(Types::ANY), |shape| shape.types_at(pointer))
    }

    /// Like [`check`](Self::check), for a call that was routed here by `name`.
    pub(crate) fn check_as(&self, name: &str, arguments: Arguments) -> Result<Arguments, Error> {
        let arguments = self.check(arguments)?;
        if name == self.definition().name() {
            return Ok(arguments);
        }
        let repair = Repair::new("", RepairKind::FunctionName);
        telemetry::repaired(self.definition(), &repair);
        Ok(arguments.after_repair(repair))
    }
}
