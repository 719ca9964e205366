//! The marks that tell the guard how a function handles untrusted text.

use std::sync::Arc;

use super::Tool;
use crate::{
    DefinitionError, Effect, Tools,
    call::Marks,
    check::{ResultShape, Types},
    util::or_panic,
};

/// The schema of an array may have itself for its items.
const MOST_NESTED_ARRAYS: usize = 16;

impl Tool {
    /// Marks the function's results and error messages as untrusted, because they may hold text that others wrote, such
    /// as a mail or a web page.
    ///
    /// Without a [guard](crate::Agent::guard_untrusted), no mark changes what runs or what a model is told.
    ///
    /// ```
    /// use tower_toolcall::{Tool, Tools};
    ///
    /// fn marked(read_mail: Tool, fetch: Tool, mail_to_owner: Tool) -> Tools {
    ///     Tools::new()
    ///         .tool(read_mail.untrusted())
    ///         .tool(fetch.untrusted().sends_out())
    ///         .tool(mail_to_owner.takes_untrusted(["/subject", "/text"]))
    /// }
    /// ```
    #[must_use]
    pub fn untrusted(mut self) -> Self {
        let marks = self.marks_mut();
        (marks.is_untrusted, marks.is_inherited) = (true, false);
        self
    }

    /// Removes the [`untrusted`](Self::untrusted) mark, such as from an MCP tool whose results only you write.
    ///
    /// A result is still untrusted if the function marks it, or makes it by calling an untrusted function.
    #[must_use]
    pub fn trusted(mut self) -> Self {
        self.marks_mut().is_untrusted = false;
        self
    }

    /// Marks a read whose arguments leave the system, such as one that fetches a URL. The guard treats it like a write.
    #[must_use]
    pub fn sends_out(mut self) -> Self {
        self.marks_mut().sends_out = true;
        self
    }

    /// Removes the [`sends_out`](Self::sends_out) mark, such as from a read on a local MCP server. A write stays a
    /// sink.
    #[must_use]
    pub fn sends_nothing_out(mut self) -> Self {
        self.marks_mut().sends_out = false;
        self
    }

    /// Lets the arguments at these JSON Pointers hold untrusted text, like the text of a mail to a fixed recipient.
    ///
    /// Each use adds pointers. One that names an array covers its items.
    ///
    /// # Panics
    ///
    /// If a pointer leads to no argument, or to one that may be an object or a list of them, whose fields have to be
    /// named one by one. [`try_takes_untrusted`](Self::try_takes_untrusted) returns that instead.
    #[must_use]
    #[track_caller]
    pub fn takes_untrusted(self, pointers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        or_panic(self.try_takes_untrusted(pointers))
    }

    /// Like [`takes_untrusted`](Self::takes_untrusted), for pointers that come from outside the program.
    ///
    /// # Errors
    ///
    /// Returns [`DefinitionError::UntrustedArgument`] if a pointer does not start with `/`, leads to no argument, or
    /// leads to one that may be an object or a list of objects.
    pub fn try_takes_untrusted(
        mut self,
        pointers: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, DefinitionError> {
        let shape = ResultShape::new(self.definition().parameters());
        let types_at = |pointer: &str| shape.as_ref().map_or(Ok(Types::ANY), |shape| shape.types_at(pointer));
        let lists_objects = |pointer: &str| {
            let mut items =
                (1..=MOST_NESTED_ARRAYS).map_while(|depth| types_at(&(pointer.to_owned() + &"/0".repeat(depth))).ok());
            items.any(|types| types.meets(Types::OBJECT))
        };
        for pointer in pointers.into_iter().map(Into::<String>::into) {
            let reason = match types_at(&pointer) {
                _ if !pointer.starts_with('/') => "the JSON Pointer to an argument starts with `/`".into(),
                Err(instead) => format!("the schema {instead}"),
                Ok(types) if types.meets(Types::OBJECT) => "it may be an object, so name its fields".into(),
                Ok(_) if lists_objects(&pointer) => "its items may be objects, so name their fields".into(),
                Ok(_) => {
                    self.marks_mut().takes_untrusted.push(pointer);
                    continue;
                }
            };
            return Err(DefinitionError::UntrustedArgument { name: self.definition().name().into(), pointer, reason });
        }
        Ok(self)
    }

    /// Whether the function is marked [`untrusted`](Self::untrusted).
    #[inline]
    pub fn is_untrusted(&self) -> bool {
        self.binding.marks.is_untrusted
    }

    /// Whether the function is a sink: it writes, or [sends its arguments out](Self::sends_out).
    pub fn is_sink(&self) -> bool {
        self.binding.marks.sends_out || self.definition().effect() != Effect::ReadOnly
    }

    /// The JSON Pointers to the arguments that [take untrusted text](Self::takes_untrusted).
    pub fn untrusted_arguments(&self) -> &[String] {
        &self.binding.marks.takes_untrusted
    }

    /// Whether it is a sink whose argument at `pointer` may not hold untrusted text.
    pub(crate) fn guards(&self, pointer: &str) -> bool {
        let mut rests = self.untrusted_arguments().iter().filter_map(|allowed| pointer.strip_prefix(allowed));
        self.is_sink() && !rests.any(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Gives the function that an agent has become the marks of that agent's `functions`.
    pub(crate) fn marked_as_agent_of(mut self, functions: &Tools) -> Self {
        *self.marks_mut() = Marks {
            is_untrusted: functions.iter().any(Self::is_untrusted),
            sends_out: functions.iter().any(|tool| tool.binding.marks.sends_out),
            is_agent: true,
            is_inherited: true,
            takes_untrusted: Vec::new(),
        };
        self
    }

    fn marks_mut(&mut self) -> &mut Marks {
        &mut Arc::make_mut(&mut self.binding).marks
    }
}
