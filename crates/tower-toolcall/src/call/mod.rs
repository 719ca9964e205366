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

/// A request to one of this crate's services: an input and a [`CallContext`].
///
/// A clone is the same call, which is what a retry sends. [`CallContext::child`] makes a new, nested call. `Call`
/// dereferences to its context, so the context's methods can be used on it directly.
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
    /// Makes a call with no caller and no deadline.
    pub fn new(input: T) -> Self {
        Self { input, context: CallContext::new() }
    }

    /// Sets the call's id, such as the one that the model gave it. Without one, the id is random.
    #[must_use]
    pub fn with_id(mut self, id: impl Into<Box<str>>) -> Self {
        self.context.set_id(id.into());
        self
    }

    /// Sets the user on whose behalf the call is made.
    #[must_use]
    pub fn with_caller(mut self, caller: impl Into<Caller>) -> Self {
        self.context.set_caller(caller.into());
        self
    }

    /// Sets the time by which the call must end, unless it has an earlier one.
    #[must_use]
    pub fn with_deadline(mut self, deadline: impl Into<Instant>) -> Self {
        self.context.tighten_deadline(deadline.into());
        self
    }

    /// Removes the deadline. This is for a layer that shares one piece of work among callers, and enforces each
    /// caller's deadline itself.
    #[must_use]
    pub fn without_deadline(self) -> Self {
        Self { context: self.context.without_deadline(), ..self }
    }

    /// Attaches a value that functions and rules can read, and that the model never sees.
    #[must_use]
    pub fn with_extension<E: Clone + Send + Sync + 'static>(mut self, extension: E) -> Self {
        self.context.extensions_mut().insert(extension);
        self
    }

    /// Attaches all the extensions of an HTTP request. If a [`Caller`] is among them, it becomes the caller.
    ///
    /// ```
    /// use tower_toolcall::{Call, Caller};
    ///
    /// let request = http::Request::builder().extension(Caller::from("acme/ada")).body(())?;
    /// let call = Call::new(()).with_extensions(request.extensions().clone());
    /// assert_eq!(call.caller().map(Caller::as_str), Some("acme/ada"));
    /// # Ok::<_, http::Error>(())
    /// ```
    #[must_use]
    pub fn with_extensions(mut self, mut extensions: http::Extensions) -> Self {
        if let Some(caller) = extensions.remove() {
            self.context.set_caller(caller);
        }
        if !extensions.is_empty() {
            self.context.extensions_mut().extend(extensions);
        }
        self
    }

    /// Sets the key by which an idempotency layer recognises a repeat of this call.
    ///
    /// Each step of a plan or a run gets a key of its own, derived from this one.
    #[must_use]
    pub fn with_idempotency_key(mut self, key: impl Into<String>) -> Self {
        let own = self.context.own_mut();
        (own.idempotency_key, own.former_idempotency_key) = (Some(key.into()), None);
        self
    }

    /// Names an older key under which this call may already have been recorded.
    ///
    /// Use it when you change how keys are made, so that the stored records still stop repeats. Call it after
    /// [`with_idempotency_key`](Self::with_idempotency_key), which clears it.
    #[must_use]
    pub fn with_former_idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.context.own_mut().former_idempotency_key = Some(key.into());
        self
    }

    /// Records that a person has approved this call as it stands. For a turn or a plan, that covers all of its steps.
    #[must_use]
    pub fn with_approval(mut self, by: impl Into<String>) -> Self {
        self.context.own_mut().approved_by = Some(by.into());
        self
    }

    /// Declares the effect of a service that is not a [`Tool`](crate::Tool), for the layers around it.
    ///
    /// A tool declares its own, and the more cautious of the two holds.
    #[must_use]
    pub fn with_effect(self, effect: Effect) -> Self {
        self.context.ledger().declare(effect);
        self
    }

    /// Returns the call with a stream of its [events](crate::Event), which includes those of its nested calls.
    pub fn with_events(mut self) -> (Self, Events) {
        let (sink, events) = Events::channel();
        self.context.set_sink(Some(sink));
        (self, events)
    }

    /// The input, such as a function's arguments.
    pub fn input(&self) -> &T {
        &self.input
    }

    /// Takes the input.
    pub fn into_input(self) -> T {
        self.input
    }

    /// The context, which is everything but the input.
    pub fn context(&self) -> &CallContext {
        &self.context
    }

    /// Changes the input. The result is still the same call, with the same context.
    pub fn map<V>(self, f: impl FnOnce(T) -> V) -> Call<V> {
        Call { input: f(self.input), context: self.context }
    }

    /// Splits the call into its input and its context.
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
    /// The arguments as the function will get them, checked again if an outer layer has replaced them.
    ///
    /// A layer makes its [`CallKey`](crate::CallKey) from these. They are the [input](Self::input) itself if the call
    /// has not reached a [`Tool`](crate::Tool), or if that input fails the schema.
    ///
    /// ```
    /// use serde_json::json;
    /// use tower::{ServiceExt, util::MapRequestLayer};
    /// use tower_toolcall::{Call, Definition, Tool};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), tower_toolcall::Error> {
    /// let schema = json!({"properties": {"order": {"type": "integer"}}});
    /// let refund = Tool::from_fn(Definition::new("refund", "Refunds.", schema), |_, _| async { Ok(()) });
    /// let refund = refund.layer(MapRequestLayer::new(|call: Call| {
    ///     let call = call.map(|_| json!({"order": "8"}).into());
    ///     assert_eq!(call.checked_input().get("order"), Some(&json!(8)));
    ///     assert!(call.why_no_argument("/order").is_none());
    ///     assert!(call.why_no_argument("/ordre").is_some());
    ///     call
    /// }));
    /// refund.oneshot(Call::new(json!({"order": 7}).into())).await?;
    /// # Ok(()) }
    /// ```
    pub fn checked_input(&self) -> Arguments {
        let checked = self.binding().and_then(|binding| binding.parameters.accept(self.input.clone(), binding.reading));
        checked.unwrap_or_else(|| self.input.clone())
    }

    /// Explains why the function has no argument at a JSON Pointer, and suggests the nearest names.
    ///
    /// A layer that is configured with a pointer uses this to report a misspelt one. It returns `None` if there may be
    /// such an argument, or if the call has not reached a [`Tool`](crate::Tool). See
    /// [`checked_input`](Self::checked_input) for an example.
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

/// The identity on whose behalf a call is made.
///
/// Cached answers, idempotency keys and jobs are kept apart by caller. So use the narrowest identity that may see the
/// same data: the tenant and the user, and not the tenant alone.
///
/// ```
/// use tower_toolcall::{Call, Caller};
///
/// let (tenant, user) = ("acme", "ada");
/// let call = Call::new(()).with_caller(format!("{tenant}/{user}"));
/// assert_eq!(call.caller(), Some(&Caller::from("acme/ada")));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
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
