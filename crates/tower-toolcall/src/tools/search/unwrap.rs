//! Takes the real call out of a call of `call_function`.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Search,
    functions::{CALL_READ, not_unwrapped},
};
use crate::{
    Arguments, CallContext, Effect, Error, Invocation, Tool, Tools, check::names::only_function_like,
    util::text::quoted,
};

/// The arguments stay as they were written, so that only the real function's check reads them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wrapped {
    name: String,
    arguments: Option<Box<RawValue>>,
}

impl Wrapped {
    fn read(given: &Arguments) -> Option<Invocation> {
        let text = given.to_string();
        // serde would also take an array for a struct.
        let Self { name, arguments } =
            serde_json::from_str(Some(&text).filter(|text| text.trim_start().starts_with('{'))?).ok()?;
        let text = arguments.as_deref().map_or("{}", RawValue::get);
        // Models often write an object that has no schema as a string.
        let arguments = match (serde_json::from_str::<String>(text), given.get("arguments").filter(|it| it.is_object()))
        {
            (Ok(unquoted), _) => Arguments::from_text(unquoted),
            (Err(_), Some(parsed)) => parsed.clone().into(),
            (Err(_), None) => Arguments::from_text(text),
        };
        Some(Invocation::new(name, arguments))
    }
}

impl Search {
    /// Extracts the real call from a call of `call_function` or `call_read_function`, and returns `None` for any other.
    ///
    /// Send the real call to `tools`, or to their dispatcher, which check it as usual. Use one snapshot for both steps,
    /// as a function's effect may change.
    ///
    /// ```
    /// use serde_json::json;
    /// use tower_toolcall::{Call, Error, Invocation, Search, Tools};
    ///
    /// let call = Invocation::new("call_function", json!({"name": "refund", "arguments": {"order": 7}}));
    /// let real = Search::new().unwrap_call(&Tools::new(), &call, &Call::new(()))?.expect("it is wrapped");
    /// assert_eq!(real.name(), "refund");
    /// # Ok::<_, Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Returns `INVALID_ARGUMENTS` if the wrapping call fails its own schema. Returns `REJECTED` if it asks
    /// `call_read_function` for a function that is not read-only, if no real call can be read from it, or if it needed
    /// a repair and the real function is [strict](Tool::strict).
    pub fn unwrap_call(
        &self,
        tools: &Tools,
        call: &Invocation,
        context: &CallContext,
    ) -> Result<Option<Invocation>, Error> {
        let Some(wrapper) = self.wrapper_named(call.name(), tools) else { return Ok(None) };
        let (real, is_repaired) = match Wrapped::read(call.arguments()) {
            Some(real) => (real, false),
            None => (Wrapped::read(&wrapper.check(call.arguments().clone())?).ok_or_else(not_unwrapped)?, true),
        };
        // If there is no such function, the check of the real call says so.
        let Ok(tool) = tools.resolve_for(real.name(), context) else { return Ok(Some(real)) };
        if is_repaired && tool.binding().reading.strict {
            return Err(not_unwrapped());
        }
        if wrapper.definition().name() == CALL_READ && tool.definition().effect() != Effect::ReadOnly {
            let message = format!("{} is not read-only, so it did not run. Use call_function.", quoted(real.name()));
            return Err(Error::rejected(message).nothing_written());
        }
        Ok(Some(real))
    }

    fn wrapper_named(&self, name: &str, tools: &Tools) -> Option<&'static Tool> {
        let names = self.wrappers().iter().map(|wrapper| wrapper.definition().name());
        let meant = only_function_like(name, names).filter(|meant| *meant == name || tools.get(name).is_none())?;
        self.wrappers().iter().find(|wrapper| wrapper.definition().name() == meant)
    }
}
