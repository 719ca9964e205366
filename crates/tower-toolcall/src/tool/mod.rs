//! One function as a tower service, and the types that appear in a function's signature.
//!
//! A [`Tool`] checks a model's arguments against the function's schema, passes the call through its layers, and runs
//! the function under a timeout.
//!
//! ```
//! use std::time::Duration;
//!
//! use tower::ServiceExt;
//! use tower_toolcall::{Arguments, Call, layer::RetryLayer, tool};
//!
//! /// Counts the words in a text.
//! #[tool(read_only)]
//! async fn count_words(text: String) -> usize {
//!     text.split_whitespace().count()
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), tower_toolcall::Error> {
//! let counter = count_words::tool().timeout(Duration::from_secs(2)).layer(RetryLayer::new());
//! let reply = counter.oneshot(Call::new(Arguments::from_text(r#"{"text": "rain again"}"#))).await?;
//! assert_eq!(reply.data(), 2);
//! # Ok(()) }
//! ```

mod checking;
mod extract;
mod function;
#[cfg(feature = "macros")]
#[doc(hidden)]
#[allow(missing_docs, missing_debug_implementations, clippy::return_self_not_must_use)]
pub mod generated;
mod into_reply;
mod items;
mod marks;
mod plugin;
pub(crate) mod schema;
mod settings;

use std::{
    fmt,
    sync::{Arc, OnceLock},
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use serde_json::Value;
use tower::{BoxError, Layer, Service};
use tracing::Instrument;

use self::function::Function;
pub use self::{
    extract::{Extension, State},
    into_reply::IntoReply,
    items::Items,
    plugin::Plugin,
};
use crate::{
    Arguments, Call, CallContext, Definition, DefinitionError, Error, ErrorKind, Reply, ResponseFuture,
    call::Binding,
    check::{Checker, ResultShape, as_parameters},
    definition::name::check_name,
    kit::Route,
    telemetry::Execution,
    util::or_panic,
    write::RecordKeepers,
};

/// A function and its definition, as a [`Service`] that is always ready. Clones share state.
///
/// It checks the arguments, hands the call to its [layers](Self::layer), and beneath them runs the
/// function under a timeout. Make one from a Rust function with `#[tool]`, or at run time:
///
/// ```
/// use serde_json::json;
/// use tower::ServiceExt;
/// use tower_toolcall::{Arguments, Call, Definition, Effect, Error, Tool};
///
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
/// let definition = Definition::new("echo", "Repeats a text.", schema).with_effect(Effect::ReadOnly);
/// let echo = Tool::from_fn(definition, |arguments, _context| async move { Ok(arguments["text"].clone()) });
///
/// let reply = echo.oneshot(Call::new(Arguments::from_text(r#"{"text": "hello"}"#))).await?;
/// assert_eq!(reply.data(), "hello");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Tool {
    binding: Arc<Binding>,
    checker: Arc<Checker>,
    /// Worked out when a plan first refers to the result.
    result_shape: Arc<OnceLock<Option<ResultShape>>>,
    /// Finds arguments that pass the schema and that the function's Rust types refuse.
    type_check: Option<TypeCheck>,
    /// A registry offers the function to a call only if all of these allow it.
    pub(crate) restrictions: Vec<Restriction>,
    /// A call needs a person if any of these says so.
    approval: Vec<Arc<AsksApproval>>,
    /// Is told of a call whose arguments are refused, which no layer sees.
    on_invalid: Option<Arc<OnInvalid>>,
    route: Route<Arguments, Value>,
}

type OnInvalid = dyn Fn(&CallContext, &Error) + Send + Sync;

type AsksApproval = dyn Fn(&Arguments, &CallContext) -> BoxFuture<'static, Result<bool, Error>> + Send + Sync;

pub(crate) type Restriction = Arc<dyn Fn(&CallContext, &Definition) -> bool + Send + Sync>;

type TypeCheck = fn(&Arguments) -> Result<(), Error>;

impl Tool {
    /// Makes a function from any service. To wrap an existing `Tool` in middleware, use [`layer`](Self::layer) instead.
    ///
    /// ```
    /// use tower_toolcall::{Call, Definition, Effect, Error, Reply, Tool, serde_json::json};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Shout {
    ///     text: String,
    /// }
    ///
    /// let definition = Definition::typed::<Shout>("shout", "Repeats a text in capitals.");
    /// let shout = Tool::new(definition.with_effect(Effect::ReadOnly), tower::service_fn(|call: Call| async move {
    ///     let Shout { text } = call.input().parse()?;
    ///     Ok::<_, Error>(Reply::new(json!(text.to_uppercase())))
    /// }));
    /// assert!(shout.check(json!({"text": "hello", "loud": true}).into()).is_err());
    /// ```
    ///
    /// # Panics
    ///
    /// If the name is illegal or the schema unusable. [`try_new`](Self::try_new) returns that instead.
    #[track_caller]
    pub fn new<S>(definition: Definition, service: S) -> Self
    where
        S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        or_panic(Self::try_new(definition, service))
    }

    /// Like [`new`](Self::new), for a definition that comes from outside the program.
    ///
    /// # Errors
    ///
    /// Returns [`DefinitionError::IllegalName`] unless the name is 1 to 64 ASCII letters, digits, `_` and `-`. Returns
    /// [`DefinitionError::Schema`] if the schema is invalid, is not for an object, refers outside itself or loops on
    /// itself, or if a pointer to [significant defaults](Definition::with_significant_defaults) leads to no argument.
    pub fn try_new<S>(definition: Definition, service: S) -> Result<Self, DefinitionError>
    where
        S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        Self::of(definition, service, true)
    }

    fn of<S>(definition: Definition, body: S, gets_context: bool) -> Result<Self, DefinitionError>
    where
        S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
    {
        let (binding, checker) = compile(definition)?;
        let function = Function { body, gets_context, checker: checker.clone(), binding: binding.clone() };
        Ok(Self {
            binding,
            checker,
            result_shape: Arc::default(),
            type_check: None,
            restrictions: Vec::new(),
            approval: Vec::new(),
            on_invalid: None,
            route: Route::to_function(function),
        })
    }

    /// Makes a function from a closure, which gets the checked arguments and the call's context.
    ///
    /// # Panics
    ///
    /// If the name is illegal or the schema unusable. [`try_new`](Self::try_new) returns that as an error.
    #[track_caller]
    pub fn from_fn<F, Fut, R>(definition: Definition, function: F) -> Self
    where
        F: Fn(Value, CallContext) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
        R: IntoReply,
    {
        let function = Arc::new(function);
        let service = tower::service_fn(move |call: Call| {
            let (arguments, context) = call.into_parts();
            let result = function(arguments.into_value(), context);
            async move { result.await?.into_reply() }
        });
        Self::new(definition, service)
    }

    /// Wraps the function in a layer, or in a whole [`ServiceBuilder`](tower::ServiceBuilder).
    ///
    /// The layer sees checked arguments, and its errors are converted to [`Error`]. Each use wraps the layers that were
    /// added before. The service must be `Clone`, so put tower's `buffer` outside its `rate_limit`.
    #[must_use]
    pub fn layer<L>(self, layer: L) -> Self
    where
        L: Layer<Inner>,
        L::Service: Service<Call, Response = Reply> + Clone + Send + Sync + 'static,
        <L::Service as Service<Call>>::Error: Into<BoxError>,
        <L::Service as Service<Call>>::Future: Send,
    {
        Self { route: Route::new(layer.layer(Inner(self.route))), ..self }
    }

    /// Calls `hook` for each call whose arguments fail the check, since such a call never reaches a layer.
    ///
    /// The hook is not called for a step that the check of a whole plan or turn has refused.
    #[must_use]
    pub fn on_invalid_arguments(self, hook: impl Fn(&CallContext, &Error) + Send + Sync + 'static) -> Self {
        Self { on_invalid: Some(Arc::new(hook)), ..self }
    }

    /// What the model is told about the function.
    pub fn definition(&self) -> &Definition {
        &self.binding.definition
    }

    /// Waits until none of this function's writes is running.
    ///
    /// A write that has started continues after its caller has left, so wait for this before the process exits.
    pub async fn writes_finished(&self) {
        self.binding.running_writes.wait().await;
    }

    /// Whether `other` is a clone of this tool, with no setting or layer added to either since.
    ///
    /// ```
    /// use tower_toolcall::{Definition, Tool, serde_json::json};
    ///
    /// let ping = Tool::from_fn(Definition::new("ping", "Pings.", json!({})), |_, _| async { Ok(()) });
    /// assert!(ping.clone().is_clone_of(&ping));
    /// assert!(!ping.clone().strict().is_clone_of(&ping));
    /// ```
    pub fn is_clone_of(&self, other: &Self) -> bool {
        fn are_same<T: ?Sized>(these: &[Arc<T>], those: &[Arc<T>]) -> bool {
            these.len() == those.len() && these.iter().zip(those).all(|(this, that)| Arc::ptr_eq(this, that))
        }
        let Self { binding, restrictions, approval, on_invalid, route, checker: _, result_shape: _, type_check: _ } =
            self;
        Arc::ptr_eq(binding, &other.binding)
            // A route's records lie in the allocation that its clones share.
            && std::ptr::eq(route.records(), other.route.records())
            && are_same(restrictions, &other.restrictions)
            && are_same(approval, &other.approval)
            && are_same(on_invalid.as_slice(), other.on_invalid.as_slice())
    }

    /// Whether the two have as many restrictions, as many reasons for approval, and the same marks and check on repeats.
    /// Closures cannot be compared.
    pub(crate) fn is_guarded_like(&self, other: &Self) -> bool {
        self.restrictions.len() == other.restrictions.len()
            && self.approval.len() == other.approval.len()
            && self.binding.model_may_repeat == other.binding.model_may_repeat
            && self.binding.marks == other.binding.marks
    }

    pub(crate) fn binding(&self) -> &Binding {
        &self.binding
    }

    pub(crate) fn records(&self) -> &RecordKeepers {
        self.route.records()
    }

    pub(crate) fn send(&self, mut call: Call) -> ResponseFuture {
        // This is asked first, as an agent's own mark is about to reach those who call it.
        if self.binding.marks.is_agent && call.has_untrusted_input() {
            call = call.with_untrusted_input();
        }
        let (arguments, mut context) = call.into_parts();
        context.bind(self.binding.clone());
        let call = Call::from_parts(arguments, context);
        let Some(execution) = Execution::start(&call) else { return self.check_and_send(call) };
        let reply = execution.span().in_scope(|| self.check_and_send(call)).instrument(execution.span().clone());
        ResponseFuture::new(async move {
            let result = reply.await;
            execution.end(&result);
            result
        })
    }

    fn check_and_send(&self, call: Call) -> ResponseFuture {
        let (arguments, context) = call.into_parts();
        let call = match self.checker.check(arguments, &self.binding) {
            Ok(arguments) => Call::from_parts(arguments, context),
            Err(error) => {
                self.on_invalid.iter().for_each(|hook| hook(&context, &error));
                return ResponseFuture::failed(context.pass_on(error));
            }
        };
        // The guard judged the function that was asked for, and this may be its fallback.
        if call.unjudged_arguments().iter().any(|pointer| self.guards(pointer)) && call.approved_by().is_none() {
            return ResponseFuture::failed(call.pass_on(Error::from(ErrorKind::ApprovalRequired).not_started()));
        }
        if self.approval.is_empty() || call.approved_by().is_some() {
            return self.send_checked(call);
        }
        let tool = self.clone();
        ResponseFuture::new(async move {
            if !tool.asks_approval(call.input(), &call).await {
                return tool.send_checked(call).await;
            }
            // A repeat of a keyed write only gets the first outcome, so it needs no second approval.
            if tool.records().have_record(&call).await {
                return tool.send_checked(call.only_to_replay()).await;
            }
            Err(call.pass_on(Error::from(ErrorKind::ApprovalRequired).not_started()))
        })
    }

    fn send_checked(&self, call: Call) -> ResponseFuture {
        if self.is_untrusted() {
            // The layers may answer in the function's place, or quote what it said.
            call.mark_outcome();
        }
        if call.input().repairs().is_empty() {
            return self.route.send(call);
        }
        let repairs = call.input().repairs().to_vec();
        let reply = self.route.send(call);
        ResponseFuture::new(async { Ok(reply.await?.with_repairs(repairs)) })
    }
}

fn compile(definition: Definition) -> Result<(Arc<Binding>, Arc<Checker>), DefinitionError> {
    check_name(definition.name())?;
    let unusable = |reason| DefinitionError::Schema { name: definition.name().into(), reason };
    let schema = as_parameters(definition.parameters()).map_err(unusable)?;
    let checker = Arc::new(Checker::of_parameters(&schema, definition.absence()).map_err(unusable)?);
    Ok((Arc::new(Binding::new(definition.with_parameters(schema), checker.clone())), checker))
}

impl Service<Call> for Tool {
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call) -> ResponseFuture {
        self.send(call)
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool").field(&self.definition().name()).finish()
    }
}

/// The service that [`Tool::layer`] wraps: the function, inside the layers that it already has.
#[derive(Clone, Debug)]
pub struct Inner(Route<Arguments, Value>);

impl Service<Call> for Inner {
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call) -> ResponseFuture {
        self.0.send(call)
    }
}
