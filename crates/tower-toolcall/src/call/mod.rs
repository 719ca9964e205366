mod binding;
mod context;

use std::{fmt, ops::Deref, sync::Arc};

use tokio::time::Instant;

pub use self::context::CallContext;
pub(crate) use self::{
    binding::{Binding, Marks, Parameters, Reading},
    context::new_call_id,
};
use crate::{Arguments, Effect, Events};

/// A request to one of this crate's services: an input, and a [`CallContext`] that clones cheaply.
///
/// A clone is the same call, as in a second attempt. [`CallContext::child`] makes a new one.
/// The context's methods can be used directly on the call.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Arguments, Call};
///
/// let call = Call::new(Arguments::from(json!({"city": "Oslo"}))).with_caller("acme/ada");
/// let child = call.child("another input");
/// assert_eq!(child.caller(), call.caller());
/// assert_ne!(child.id(), call.id());
/// ```
#[derive(Debug)]
pub struct Call<T = Arguments> {
    input: T,
    context: CallContext,
}

impl<T: Clone> Clone for Call<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self::from_parts(self.input.clone(), self.context.clone())
    }
}

impl<T> Call<T> {
    /// A call with no caller and no deadline.
    pub fn new(input: T) -> Self {
        Self { input, context: CallContext::new() }
    }

    /// Sets the id, such as the one that the model gave it.
    pub fn with_id(mut self, id: impl Into<Box<str>>) -> Self {
        self.context.set_id(id.into());
        self
    }

    /// Says on whose behalf the call is made.
    pub fn with_caller(mut self, caller: impl Into<Caller>) -> Self {
        self.context.set_caller(caller.into());
        self
    }

    /// Sets the time by which the call must end, unless it has an earlier one.
    pub fn with_deadline(mut self, deadline: impl Into<Instant>) -> Self {
        self.context.tighten_deadline(deadline.into());
        self
    }

    /// Takes the deadline off, for a layer that keeps it itself while others wait for the same work.
    #[must_use]
    pub fn without_deadline(self) -> Self {
        Self { context: self.context.without_deadline(), ..self }
    }

    /// Attaches a value that functions and rules can read, and that the model never sees.
    pub fn with_extension<E: Clone + Send + Sync + 'static>(mut self, extension: E) -> Self {
        self.context.extensions_mut().insert(extension);
        self
    }

    /// Attaches a request's extensions. If a [`Caller`] is among them, it becomes the caller.
    pub fn with_extensions(mut self, mut extensions: http::Extensions) -> Self {
        if let Some(caller) = extensions.remove() {
            self.context.set_caller(caller);
        }
        if !extensions.is_empty() {
            self.context.extensions_mut().extend(extensions);
        }
        self
    }

    /// Gives the call a key, by which an idempotency layer knows it again.
    ///
    /// Each step of a plan or a run gets a key of its own from this one.
    pub fn with_idempotency_key(mut self, key: impl Into<String>) -> Self {
        let own = self.context.own_mut();
        (own.idempotency_key, own.former_idempotency_key) = (Some(key.into()), None);
        self
    }

    /// Says that the call's record may be under an earlier key than [its own](Self::with_idempotency_key), which is
    /// set first. This keeps stored records in force when the way that keys are made changes.
    pub fn with_former_idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.context.own_mut().former_idempotency_key = Some(key.into());
        self
    }

    /// Says that a person has approved this call as it stands. For a turn or a plan, that is all of its steps.
    pub fn with_approval(mut self, by: impl Into<String>) -> Self {
        self.context.own_mut().approved_by = Some(by.into());
        self
    }

    /// Declares the effect of a service that is not a [`Tool`](crate::Tool), for the layers around it.
    ///
    /// A tool declares its own, and the more cautious of the two holds.
    pub fn with_effect(self, effect: Effect) -> Self {
        self.context.ledger().declare(effect);
        self
    }

    /// Gives the call a reader for its [events](crate::Event), and those of its children.
    pub fn with_events(mut self) -> (Self, Events) {
        let (sink, events) = Events::channel();
        self.context.set_sink(Some(sink));
        (self, events)
    }

    /// What the service works on.
    pub fn input(&self) -> &T {
        &self.input
    }

    /// Takes the input.
    pub fn into_input(self) -> T {
        self.input
    }

    /// Everything but the input.
    pub fn context(&self) -> &CallContext {
        &self.context
    }

    /// The same call with another input.
    pub fn map<V>(self, f: impl FnOnce(T) -> V) -> Call<V> {
        Call { input: f(self.input), context: self.context }
    }

    /// Splits the call.
    pub fn into_parts(self) -> (T, CallContext) {
        (self.input, self.context)
    }

    /// Puts a call together again. It is the same call as the one that `context` came from.
    ///
    /// This is for a layer. A function that makes a call of its own uses [`CallContext::child`].
    #[inline]
    pub fn from_parts(input: T, context: CallContext) -> Self {
        Self { input, context: context.with_own_text() }
    }
}

impl Call {
    /// The arguments as the function will get them, even if a layer further out has replaced the checked ones.
    ///
    /// Make a [`CallKey`](crate::CallKey) from these. They are the [input](Self::input) itself if the call has not
    /// reached a tool, or if that input fails the schema.
    pub fn checked_input(&self) -> Arguments {
        let checked = self.binding().and_then(|binding| binding.parameters.accept(self.input.clone(), binding.reading));
        checked.unwrap_or_else(|| self.input.clone())
    }

    /// Why the function's schema has no argument at a JSON Pointer, with the nearest names, for a layer that was given one.
    ///
    /// It is `None` if there may be such an argument, or if the call has not reached a tool.
    pub fn why_no_argument(&self, pointer: &str) -> Option<String> {
        let Binding { definition, parameters, .. } = self.binding()?;
        Some(format!("the schema of {:?} {}", definition.name(), parameters.instead_of(pointer)?))
    }
}

impl<T> Deref for Call<T> {
    type Target = CallContext;

    fn deref(&self) -> &CallContext {
        &self.context
    }
}

/// The narrowest identity that may see the same data: tenant and user, not the tenant alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Caller(Arc<str>);

impl Caller {
    /// The identity as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Caller {
    fn from(identity: &str) -> Self {
        Self(identity.into())
    }
}

impl From<String> for Caller {
    fn from(identity: String) -> Self {
        Self(identity.into())
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
