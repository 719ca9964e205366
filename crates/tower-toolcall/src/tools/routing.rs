//! Finds the function that a call means, among those that its caller may use.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Tools;
use crate::{
    Call, CallContext, Error, ErrorKind, Invocation, ResponseFuture, Tool,
    check::names::{nearest_listed, only_function_like},
    telemetry,
    tool::Restriction,
    util::text::quoted,
};

impl Tools {
    /// Finds the function with exactly this name, among those that the caller of `context` may use.
    ///
    /// A call repairs a loosely spelt name. A server uses this method first, because another spelling would get past a
    /// proxy's rule about that name.
    ///
    /// # Errors
    ///
    /// Returns `UNKNOWN_FUNCTION`, with the nearest names, if there is no such function or the caller may not use it.
    /// This is logged and counted as a refused call.
    pub fn get_for(&self, name: &str, context: &CallContext) -> Result<&Tool, Error> {
        self.get(name).filter(|tool| is_for(tool, context)).ok_or_else(|| {
            let error = self.resolve_for(name, context).map(|meant| {
                let (name, meant) = (quoted(name), quoted(meant.definition().name()));
                let message = format!("There is no function named {name}. The nearest name is {meant}.");
                Error::new(ErrorKind::UnknownFunction, message)
            });
            counted(None, error.unwrap_or_else(|unknown| unknown))
        })
    }

    pub(crate) fn send(&self, call: Call<Invocation>) -> ResponseFuture {
        call.ledger().declare_registry();
        self.records.show_to(&call);
        let (Invocation { name, arguments }, context) = call.into_parts();
        if let Some(tool) = self.get(&name).filter(|tool| is_for(tool, &context)) {
            return tool.send(Call::from_parts(arguments, context));
        }
        let tool = match self.resolve_for(&name, &context) {
            Ok(tool) => tool,
            Err(unknown) => return ResponseFuture::failed(counted(None, unknown)),
        };
        match tool.check_as(&name, arguments) {
            Ok(arguments) => tool.send(Call::from_parts(arguments, context)),
            Err(error) => ResponseFuture::failed(counted(Some(tool), error)),
        }
    }

    /// Counts a call to `name` that did not get as far as its tool.
    pub(crate) fn refused(&self, name: &str, error: Error) -> Error {
        counted((error.kind() != ErrorKind::UnknownFunction).then(|| self.resolve(name).ok()).flatten(), error)
    }

    /// The function that `name` means, though it may be spelt loosely.
    pub(crate) fn resolve(&self, name: &str) -> Result<&Tool, Error> {
        self.resolve_among(name, |_| true)
    }

    /// The same, as if there were only the functions that the caller of `context` may use.
    pub(crate) fn resolve_for(&self, name: &str, context: &CallContext) -> Result<&Tool, Error> {
        self.resolve_among(name, |tool| is_for(tool, context))
    }

    fn resolve_among(&self, name: &str, exists: impl Fn(&Tool) -> bool) -> Result<&Tool, Error> {
        if let Some(tool) = self.get(name).filter(|tool| exists(tool)) {
            return Ok(tool);
        }
        let existing = self.table.by_name.iter().filter(|(_, tool)| exists(tool));
        let names: Vec<_> = existing.map(|(name, _)| name.as_str()).collect();
        let meant = only_function_like(name, names.iter().copied()).and_then(|name| self.get(name));
        meant.filter(|tool| !tool.binding().reading.strict).ok_or_else(|| {
            let others = match nearest_listed(name, names) {
                Some(names) => format!("The nearest names are {names}."),
                None => "No functions are available.".to_owned(),
            };
            Error::new(ErrorKind::UnknownFunction, format!("There is no function named {}. {others}", quoted(name)))
        })
    }
}

fn counted(tool: Option<&Tool>, refusal: Error) -> Error {
    telemetry::refused(tool.map(|tool| tool.definition().name()), refusal.kind());
    refusal.nested()
}

/// A predicate that panics has not let the call in.
pub(super) fn is_for(tool: &Tool, context: &CallContext) -> bool {
    let allows = |may_use: &Restriction| catch_unwind(AssertUnwindSafe(|| may_use(context, tool.definition())));
    tool.restrictions.iter().all(|may_use| allows(may_use).unwrap_or(false))
}
