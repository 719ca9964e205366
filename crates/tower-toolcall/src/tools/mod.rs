//! The registry, the catalogue that keeps it current, and the search for a function in it.

pub mod catalogue;
mod routing;
pub mod search;

use std::{
    fmt,
    sync::{Arc, OnceLock},
    task::{Context, Poll},
};

use foldhash::HashMap;
use serde::{Serialize, de::DeserializeOwned};
use tower::{BoxError, Layer, Service};

use self::routing::is_for;
use crate::{
    Call, CallContext, CallKey, Definition, DefinitionError, Effect, Error, Invocation, Reply, ResponseFuture, Tool,
    definition::name::check_name,
    kit::ToCallKey,
    tool::{Inner, Restriction},
    util::or_panic,
    write::RecordKeepers,
};

impl ToCallKey for Invocation {
    fn key(&self, _: &str) -> Option<CallKey> {
        Some(CallKey::new(&self.name, &self.arguments))
    }
}

/// The registry: a [`Service`] that routes a call by name. Clones are cheap and share state.
///
/// It is always ready, so one saturated function blocks no other. A change to one clone does not reach the others: for
/// functions that change while they are in use, see [`Catalogue`](crate::Catalogue).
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
    table: Arc<Table>,
    /// Some function may not be for every call.
    is_restricted: bool,
    /// Those of all the functions, for the layers around the registry to find.
    records: RecordKeepers,
}

#[derive(Clone, Default)]
struct Table {
    by_name: HashMap<String, Tool>,
    /// The definitions, sorted by name when they are first listed.
    sorted: OnceLock<Arc<[Definition]>>,
}

impl Tools {
    /// Makes a registry with no functions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a function.
    ///
    /// # Panics
    ///
    /// If its name is taken.
    #[must_use]
    #[track_caller]
    pub fn tool(mut self, tool: Tool) -> Self {
        or_panic(self.try_insert(tool));
        self
    }

    /// Adds a function whose name comes from outside the program.
    ///
    /// # Errors
    ///
    /// Returns [`DefinitionError::DuplicateName`] if the name is taken. The registry is then unchanged.
    pub fn try_insert(&mut self, tool: Tool) -> Result<(), DefinitionError> {
        let name = tool.definition().name().to_owned();
        if self.table.by_name.contains_key(&name) {
            return Err(DefinitionError::DuplicateName(name));
        }
        self.is_restricted |= !tool.restrictions.is_empty();
        self.records.add(tool.records(), tool.definition().effect());
        self.by_name_mut().insert(name, tool);
        Ok(())
    }

    /// Removes the function of exactly this name. Calls to it that are in flight continue.
    ///
    /// To remove many at once, use [`filter`](Self::filter).
    pub fn remove(&mut self, name: &str) -> Option<Tool> {
        self.get(name)?;
        let removed = self.by_name_mut().remove(name)?;
        if !removed.records().is_empty() {
            self.records = RecordKeepers::default();
            self.table.by_name.values().for_each(|tool| self.records.add(tool.records(), tool.definition().effect()));
        }
        Some(removed)
    }

    fn by_name_mut(&mut self) -> &mut HashMap<String, Tool> {
        let table = Arc::make_mut(&mut self.table);
        table.sorted.take();
        &mut table.by_name
    }

    /// Adds the functions of another registry.
    ///
    /// # Panics
    ///
    /// If a name is taken.
    #[must_use]
    #[track_caller]
    pub fn merge(self, other: Tools) -> Self {
        or_panic(self.try_merge(other))
    }

    /// Like [`merge`](Self::merge), for functions that come from outside the program.
    ///
    /// # Errors
    ///
    /// Returns [`DefinitionError::DuplicateName`] if a name is taken.
    pub fn try_merge(mut self, other: Tools) -> Result<Self, DefinitionError> {
        other.iter().try_for_each(|tool| self.try_insert(tool.clone()))?;
        Ok(self)
    }

    /// Adds the functions of another registry, each named `{namespace}-{name}`.
    ///
    /// # Panics
    ///
    /// If a name is taken or illegal.
    #[must_use]
    #[track_caller]
    pub fn nest(self, namespace: &str, other: Tools) -> Self {
        or_panic(self.try_nest(namespace, other))
    }

    /// Like [`nest`](Self::nest), for a namespace or functions that come from outside the program.
    ///
    /// # Errors
    ///
    /// Returns [`DefinitionError::IllegalName`] if the namespace is not a legal name, or makes a name longer than 64
    /// characters. Returns [`DefinitionError::DuplicateName`] if a name is taken.
    pub fn try_nest(mut self, namespace: &str, other: Tools) -> Result<Self, DefinitionError> {
        check_name(namespace)?;
        other.iter().try_for_each(|tool| self.try_insert(in_namespace(namespace, tool.clone())?))?;
        Ok(self)
    }

    /// Wraps each function in its own instance of a layer, so that each has its own circuit or limit.
    ///
    /// A layer that keeps one store for all that it wraps, such as `IdempotencyLayer`, still shares that store.
    /// Functions that are added later do not get the layer.
    #[must_use]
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
    #[must_use]
    #[track_caller]
    pub fn map(self, f: impl FnMut(Tool) -> Tool) -> Self {
        self.iter().cloned().map(f).collect()
    }

    /// Makes a registry of the functions that `keep` picks.
    ///
    /// They share their state with the originals. The others can be neither called nor suggested as a near name.
    #[must_use]
    pub fn filter(&self, mut keep: impl FnMut(&Definition) -> bool) -> Self {
        self.iter().filter(|tool| keep(tool.definition())).cloned().collect()
    }

    /// Lets a call see and use each function only if `may_use` allows it, such as by its caller or its extensions.
    ///
    /// To any other call the function does not exist, whether the call is direct or comes from an agent, a plan, HTTP
    /// or MCP. Functions that are added later are not restricted. A function that is renamed later, as by
    /// [`nest`](Self::nest), has to be allowed under each name.
    ///
    /// ```
    /// use tower_toolcall::{Call, Definition, Tool, Tools, serde_json::json};
    ///
    /// #[derive(Clone)]
    /// struct Staff;
    ///
    /// let refund = Tool::from_fn(Definition::new("refund", "Refunds.", json!({})), |_, _| async { Ok(()) });
    /// let tools = Tools::new().tool(refund).restrict(|call, _function| call.extension::<Staff>().is_some());
    ///
    /// let (guest, staff) = (Call::new(()), Call::new(()).with_extension(Staff));
    /// assert!(tools.visible_to(&guest).is_empty());
    /// assert!(tools.get_for("refund", &guest).is_err());
    /// assert!(tools.get_for("refund", &staff).is_ok());
    /// ```
    #[must_use]
    pub fn restrict(self, may_use: impl Fn(&CallContext, &Definition) -> bool + Send + Sync + 'static) -> Self {
        let may_use: Restriction = Arc::new(may_use);
        self.map(|tool| only_for(&may_use, tool))
    }

    /// Makes each function that is not read-only [need approval](Tool::needs_approval). One that is added later is not
    /// affected.
    #[must_use]
    pub fn writes_need_approval(self) -> Self {
        self.map(approved_if_it_writes)
    }

    /// Makes a registry of the functions that [`restrict`](Self::restrict) allows to this call.
    ///
    /// [`iter_for`](Self::iter_for) and [`get_for`](Self::get_for) give the same functions without a copy.
    #[must_use]
    pub fn visible_to(&self, context: &CallContext) -> Self {
        if !self.is_restricted {
            return self.clone();
        }
        self.table.by_name.values().filter(|tool| is_for(tool, context)).cloned().collect()
    }

    /// The function of exactly this name.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.table.by_name.get(name)
    }

    /// The definitions, sorted by name, so that a provider's prompt cache stays warm.
    pub fn manifest(&self) -> Vec<Definition> {
        self.definitions().to_vec()
    }

    /// The functions, sorted by name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Tool> {
        self.definitions().iter().map(|definition| &self.table.by_name[definition.name()])
    }

    /// The functions that [`restrict`](Self::restrict) allows to this call, sorted by name.
    pub fn iter_for(&self, context: &CallContext) -> impl Iterator<Item = &Tool> {
        self.iter().filter(|tool| is_for(tool, context))
    }

    /// How many functions there are.
    pub fn len(&self) -> usize {
        self.table.by_name.len()
    }

    /// Whether there are no functions.
    pub fn is_empty(&self) -> bool {
        self.table.by_name.is_empty()
    }

    /// The manifest, which clones share until one of them is changed.
    pub(crate) fn definitions(&self) -> &Arc<[Definition]> {
        self.table.sorted.get_or_init(|| {
            let mut all: Vec<_> = self.table.by_name.values().map(|tool| tool.definition().clone()).collect();
            all.sort_unstable_by(|a, b| a.name().cmp(b.name()));
            all.into()
        })
    }

    /// Whether this is a clone of `other`, and neither has been changed since.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.table, &other.table)
    }

    /// Calls a function through its checks and layers, and deserialises its result as a `T`.
    ///
    /// To give the call a caller, a deadline or extensions, use the registry as a [`Service`] and [`Reply::parse`] what
    /// it gives.
    ///
    /// # Errors
    ///
    /// - `UNKNOWN_FUNCTION` if no function has the name, and `INVALID_ARGUMENTS` if the arguments fail its schema.
    /// - Any error of the function or its layers.
    /// - `INTERNAL` if a read's result is not a `T`, and `RESULT_LOST` if a write's is not.
    pub async fn invoke<T: DeserializeOwned>(&self, name: &str, arguments: impl Serialize) -> Result<Reply<T>, Error> {
        let arguments = crate::json::to_value(&arguments).map_err(|fault| self.refused(name, fault.in_arguments()))?;
        let call = Call::new(Invocation::new(name, arguments));
        let context = call.context().clone();
        self.send(call).await?.parse().map_err(|error| context.pass_on(error.after_write()))
    }

    /// Waits until no write that came through these functions is running, for a graceful shutdown.
    pub async fn writes_finished(&self) {
        while let Some(busy) = self.table.by_name.values().find(|tool| !tool.binding().running_writes.is_empty()) {
            busy.writes_finished().await;
        }
    }

    /// Makes [`writes_finished`](Self::writes_finished) wait until what this gives is dropped.
    pub(crate) fn keep_writes_running(&self) -> impl Send + use<> {
        Vec::from_iter(self.table.by_name.values().map(|tool| tool.binding().running_writes.token()))
    }
}

fn in_namespace(namespace: &str, tool: Tool) -> Result<Tool, DefinitionError> {
    let name = format!("{namespace}-{}", tool.definition().name());
    check_name(&name)?;
    Ok(tool.named(name))
}

fn only_for(may_use: &Restriction, mut tool: Tool) -> Tool {
    tool.restrictions.push(may_use.clone());
    tool
}

fn approved_if_it_writes(tool: Tool) -> Tool {
    if tool.definition().effect() == Effect::ReadOnly { tool } else { tool.needs_approval() }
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
