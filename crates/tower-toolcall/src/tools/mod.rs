use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    task::{Context, Poll},
};

use foldhash::HashMap;
use serde::{Serialize, de::DeserializeOwned};
use tower::{BoxError, Layer, Service};

use crate::{
    Arguments, Call, CallContext, CallKey, Definition, DefinitionError, Effect, Error, ErrorKind, Reply,
    ResponseFuture, Tool,
    check::names::{nearest_listed, only_function_like},
    definition::check_name,
    kit::Question,
    tool::{Audience, Inner, or_panic},
    util::text::quoted,
    write::RecordKeepers,
};

/// A function's name and its arguments: the input of [`Tools`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Invocation {
    name: String,
    arguments: Arguments,
}

impl Invocation {
    /// Asks for the function `name`.
    pub fn new(name: impl Into<String>, arguments: impl Into<Arguments>) -> Self {
        Self { name: name.into(), arguments: arguments.into() }
    }

    /// The name, as it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments, as they were given.
    pub fn arguments(&self) -> &Arguments {
        &self.arguments
    }
}

impl Question for Invocation {
    fn key(&self, _: &str) -> Option<CallKey> {
        Some(CallKey::new(&self.name, &self.arguments))
    }
}

/// The registry: a [`Service`] that routes a call by name. Clones are cheap and share state.
///
/// It is always ready, so one saturated function blocks no other.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Definition, Effect, Error, Tool, Tools};
///
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// let definition = Definition::new("today", "Today's high.", json!({"type": "object"}));
/// let today = Tool::from_fn(definition.with_effect(Effect::ReadOnly), |_, _| async { Ok(14) });
/// let tools = Tools::new().nest("weather", Tools::new().tool(today));
///
/// let high = tools.invoke::<i32>("weather-today", json!({})).await?;
/// assert_eq!(*high.data(), 14);
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct Tools {
    by_name: Arc<HashMap<String, Tool>>,
    /// Some function is not for every call.
    is_restricted: bool,
    /// Those of all the functions, for the layers around the registry to find.
    records: RecordKeepers,
}

impl Tools {
    /// A registry with no functions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a function.
    ///
    /// # Panics
    ///
    /// If its name is taken.
    #[track_caller]
    pub fn tool(mut self, tool: Tool) -> Self {
        or_panic(self.try_insert(tool));
        self
    }

    /// Adds a function whose name comes from outside the program, unless the name is taken.
    pub fn try_insert(&mut self, tool: Tool) -> Result<(), DefinitionError> {
        let name = tool.definition().name().to_owned();
        if self.by_name.contains_key(&name) {
            return Err(DefinitionError::DuplicateName(name));
        }
        self.is_restricted |= !tool.audience.is_empty();
        self.records.add(tool.records(), tool.definition().effect());
        Arc::make_mut(&mut self.by_name).insert(name, tool);
        Ok(())
    }

    /// Adds the functions of another registry.
    ///
    /// # Panics
    ///
    /// If a name is taken.
    #[track_caller]
    pub fn merge(mut self, other: Tools) -> Self {
        for tool in other.iter() {
            self = self.tool(tool.clone());
        }
        self
    }

    /// Adds the functions of another registry, each named `{namespace}-{name}`.
    ///
    /// # Panics
    ///
    /// If a name is taken or illegal.
    #[track_caller]
    pub fn nest(mut self, namespace: &str, other: Tools) -> Self {
        or_panic(check_name(namespace));
        for tool in other.iter() {
            self = self.tool(tool.clone().named(format!("{namespace}-{}", tool.definition().name())));
        }
        self
    }

    /// Applies a layer once to each function that is here now, so each has state of its own.
    pub fn layer<L>(self, layer: L) -> Self
    where
        L: Layer<Inner>,
        L::Service: Service<Call, Response = Reply> + Clone + Send + Sync + 'static,
        <L::Service as Service<Call>>::Error: Into<BoxError>,
        <L::Service as Service<Call>>::Future: Send,
    {
        self.map(|tool| tool.layer(&layer))
    }

    /// Changes each function, for instance to give one of a plugin's its own timeout.
    ///
    /// # Panics
    ///
    /// If two end up with one name.
    #[track_caller]
    pub fn map(self, f: impl FnMut(Tool) -> Tool) -> Self {
        self.iter().cloned().map(f).collect()
    }

    /// The functions that `keep` picks, such as those for one caller. They share their state with
    /// the originals, and the rest can be neither called nor suggested.
    pub fn filter(&self, mut keep: impl FnMut(&Definition) -> bool) -> Self {
        self.iter().filter(|tool| keep(tool.definition())).cloned().collect()
    }

    /// Lets a call see and use each function that is here now only if `may_use` says so, such as
    /// by its caller or its extensions. To any other call the function does not exist.
    ///
    /// It holds for direct calls, agents, plans, HTTP and MCP.
    pub fn restrict(self, may_use: impl Fn(&CallContext, &Definition) -> bool + Send + Sync + 'static) -> Self {
        let may_use: Audience = Arc::new(may_use);
        self.map(|mut tool| {
            tool.audience.push(may_use.clone());
            tool
        })
    }

    /// Makes each function that is here now, and is not read-only, [need approval](Tool::needs_approval).
    pub fn writes_need_approval(self) -> Self {
        self.map(|tool| if tool.definition().effect() == Effect::ReadOnly { tool } else { tool.needs_approval() })
    }

    /// The functions that [`restrict`](Self::restrict) leaves to this call.
    pub fn visible_to(&self, context: &CallContext) -> Self {
        if !self.is_restricted {
            return self.clone();
        }
        self.by_name.values().filter(|tool| is_for(tool, context)).cloned().collect()
    }

    /// The function of exactly this name.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.by_name.get(name)
    }

    /// The tool with exactly this name that the caller of `context` may use, or else an error with the nearest names.
    ///
    /// A call repairs a loosely spelt name. A server asks this first, as another spelling would get past
    /// a proxy's rule about that name.
    pub fn get_for(&self, name: &str, context: &CallContext) -> Result<&Tool, Error> {
        self.get(name).filter(|tool| is_for(tool, context)).ok_or_else(|| {
            let visible = self.visible_to(context);
            let error = visible.resolve(name).map(|meant| {
                let (name, meant) = (quoted(name), quoted(meant.definition().name()));
                let message = format!("There is no function named {name}. The nearest name is {meant}.");
                Error::new(ErrorKind::UnknownFunction, message)
            });
            visible.refused(name, error.unwrap_or_else(|unknown| unknown))
        })
    }

    /// The definitions, sorted by name, so that a provider's prompt cache stays warm.
    pub fn manifest(&self) -> Vec<Definition> {
        self.iter().map(|tool| tool.definition().clone()).collect()
    }

    /// Calls a function through its checks and layers, and reads its result as a `T`. If a write's is no `T`, the
    /// error is `RESULT_LOST`.
    ///
    /// To give the call a caller, a deadline or extensions, use the registry as a [`Service`] and
    /// [`Reply::parse`] what it gives.
    pub async fn invoke<T: DeserializeOwned>(&self, name: &str, arguments: impl Serialize) -> Result<Reply<T>, Error> {
        let arguments = crate::json::to_value(&arguments).map_err(|fault| self.refused(name, fault.in_arguments()))?;
        let call = Call::new(Invocation::new(name, arguments));
        let context = call.context().clone();
        self.send(call).await?.parse().map_err(|error| context.pass_on(error.after_write()))
    }

    /// Waits until no write that came through these functions is running, for a graceful shutdown.
    pub async fn writes_finished(&self) {
        while let Some(busy) = self.by_name.values().find(|tool| !tool.binding().running_writes.is_empty()) {
            busy.writes_finished().await;
        }
    }

    /// Makes [`writes_finished`](Self::writes_finished) wait until what this gives is dropped.
    pub(crate) fn keep_writes_running(&self) -> impl Send + use<> {
        Vec::from_iter(self.by_name.values().map(|tool| tool.binding().running_writes.token()))
    }

    pub(crate) fn send(&self, call: Call<Invocation>) -> ResponseFuture {
        call.ledger().declare_registry();
        self.records.show_to(&call);
        let (Invocation { name, arguments }, context) = call.into_parts();
        if let Some(tool) = self.get(&name).filter(|tool| is_for(tool, &context)) {
            return tool.send(Call::from_parts(arguments, context));
        }
        let visible = self.visible_to(&context);
        match visible.resolve(&name).and_then(|tool| Ok((tool, tool.check_as(&name, arguments)?))) {
            Ok((tool, arguments)) => tool.send(Call::from_parts(arguments, context)),
            Err(error) => ResponseFuture::failed(visible.refused(&name, error)),
        }
    }

    /// Counts a call to `name` that did not get as far as its tool.
    pub(crate) fn refused(&self, name: &str, error: Error) -> Error {
        let known = (error.kind() != ErrorKind::UnknownFunction).then(|| self.resolve(name).ok()).flatten();
        crate::telemetry::refused(known.map(|tool| tool.definition().name()), error.kind());
        error.nested()
    }

    /// The function that `name` means, though it may be spelt loosely.
    pub(crate) fn resolve(&self, name: &str) -> Result<&Tool, Error> {
        let loosely = || self.get(only_function_like(name, self.by_name.keys().map(String::as_str))?);
        self.get(name).or_else(|| loosely().filter(|tool| !tool.binding().reading.strict)).ok_or_else(|| {
            let others = match nearest_listed(name, self.by_name.keys().map(String::as_str)) {
                Some(names) => format!("The nearest names are {names}."),
                None => "No functions are available.".to_owned(),
            };
            Error::new(ErrorKind::UnknownFunction, format!("There is no function named {}. {others}", quoted(name)))
        })
    }

    fn iter(&self) -> impl Iterator<Item = &Tool> {
        let mut tools: Vec<_> = self.by_name.values().collect();
        tools.sort_unstable_by_key(|tool| tool.definition().name());
        tools.into_iter()
    }
}

/// A predicate that panics has not let the call in.
fn is_for(tool: &Tool, context: &CallContext) -> bool {
    let allows = |may_use: &Audience| catch_unwind(AssertUnwindSafe(|| may_use(context, tool.definition())));
    tool.audience.iter().all(|may_use| allows(may_use).unwrap_or(false))
}

impl FromIterator<Tool> for Tools {
    #[track_caller]
    fn from_iter<I: IntoIterator<Item = Tool>>(tools: I) -> Self {
        let mut registry = Self::new();
        for tool in tools {
            registry = registry.tool(tool);
        }
        registry
    }
}

impl Service<Call<Invocation>> for Tools {
    type Response = Reply;
    type Error = Error;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<Invocation>) -> ResponseFuture {
        self.send(call)
    }
}

impl fmt::Debug for Tools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
