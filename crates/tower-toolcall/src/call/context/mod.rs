mod deadline;
mod lineage;
mod untrusted;

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::Extensions;
use tokio::time::Instant;

use self::deadline::Deadline;
use super::{Binding, Call, Caller};
use crate::{
    Definition, Effect, Error,
    event::Sink,
    write::{Consent, Ledger},
};

/// Everything that a [`Call`] carries beside its input: its id, caller, deadline, extensions and event channel.
///
/// The model never sees the context. A `#[tool]` function gets it by taking a parameter of this type, and uses it to
/// report progress or to make calls of its own:
///
/// ```
/// use serde_json::json;
/// use tower::ServiceExt;
/// use tower_toolcall::{CallContext, Error, Invocation, Reply, State, Tools, tool};
///
/// /// Today's high in a city.
/// #[tool(read_only)]
/// async fn high(city: String) -> i32 {
///     if city == "Oslo" { 14 } else { 20 }
/// }
///
/// /// Whether it is warm in a city.
/// #[tool(read_only)]
/// async fn is_warm(State(tools): State<Tools>, context: CallContext, city: String) -> Result<Reply<bool>, Error> {
///     let call = context.child(Invocation::new("high", json!({"city": city})));
///     Ok(tools.oneshot(call).await?.parse::<i32>()?.map(|degrees| degrees >= 18))
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), tower_toolcall::Error> {
/// let tools = Tools::new().tool(is_warm::with_state(Tools::new().tool(high::tool())));
/// assert!(!tools.invoke::<bool>("is_warm", json!({"city": "Oslo"})).await?.into_data());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct CallContext {
    head: Arc<Head>,
    deadline: Deadline,
}

#[derive(Default)]
struct Head {
    /// Made on first use, as most calls are never asked for one.
    id: OnceLock<Box<str>>,
    ledger: Ledger,
    inherited: Option<Arc<Inherited>>,
    own: Option<Arc<Own>>,
    binding: Option<Arc<Binding>>,
    origin: Option<(Relation, Arc<Head>)>,
}

/// What a child gets from its parent. A call that has none of it pays for one pointer.
#[derive(Clone, Default)]
struct Inherited {
    caller: Option<Caller>,
    extensions: Extensions,
    sink: Option<Sink>,
}

/// What holds for one call, and not for its children.
#[derive(Clone, Default)]
pub(in crate::call) struct Own {
    pub(in crate::call) idempotency_key: Option<String>,
    pub(in crate::call) former_idempotency_key: Option<String>,
    pub(in crate::call) approved_by: Option<String>,
    consent: Option<Arc<dyn Consent>>,
    unjudged_arguments: Vec<String>,
    /// It is the inside of an agent that has become a function, beneath that function's layers.
    is_inside_agent: bool,
}

/// What a head is to the one it was made from.
#[derive(Clone, Copy, PartialEq)]
enum Relation {
    /// The same call, changed while clones of it were alive: it shares the id and the ledger.
    Revision,
    /// The inside of one attempt: it shares the id.
    Attempt,
    Child,
}

impl Head {
    fn derive(self: &Arc<Self>, relation: Relation, ledger: Ledger) -> Arc<Self> {
        Arc::new(Self {
            id: OnceLock::new(),
            ledger,
            inherited: self.inherited.clone(),
            own: self.own.clone().filter(|_| relation != Relation::Child),
            binding: self.binding.clone().filter(|_| relation != Relation::Child),
            origin: Some((relation, self.clone())),
        })
    }

    fn is(&self, relation: Relation) -> bool {
        self.origin.as_ref().is_some_and(|(own, _)| *own == relation)
    }
}

impl CallContext {
    /// The id that was given to the call, or else a random one.
    pub fn id(&self) -> &str {
        self.id_slot().get_or_init(|| new_call_id().into())
    }

    /// The id, unless it is one of our own making.
    pub(crate) fn given_id(&self) -> Option<&str> {
        self.id_slot().get().map(|id| &**id).filter(|id| !id.starts_with(OWN_ID_PREFIX))
    }

    fn id_slot(&self) -> &OnceLock<Box<str>> {
        let owns_id = |head: &&Head| head.id.get().is_some() || head.origin.is_none() || head.is(Relation::Child);
        &self.lineage().find(owns_id).unwrap_or(&self.head).id
    }

    /// The user on whose behalf the call is made, if the host has named one.
    pub fn caller(&self) -> Option<&Caller> {
        self.head.inherited.as_ref()?.caller.as_ref()
    }

    /// The time by which the call must end.
    ///
    /// A write that has started is not stopped half-way. So inside a write, this is the time at which the function's
    /// timeout passes, and not the caller's deadline.
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline.get()
    }

    /// The value of type `E` that was attached with [`Call::with_extension`].
    pub fn extension<E: Send + Sync + 'static>(&self) -> Option<&E> {
        self.head.inherited.as_ref()?.extensions.get()
    }

    /// The call's idempotency key, which stays the same across attempts and repeats. Pass it to the upstream.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.head.own.as_ref()?.idempotency_key.as_deref()
    }

    pub(crate) fn forget_idempotency_key(&mut self) {
        self.own_mut().idempotency_key = None;
    }

    /// The key under which an [earlier version of the program](Call::with_former_idempotency_key) recorded this call.
    pub fn former_idempotency_key(&self) -> Option<&str> {
        self.head.own.as_ref()?.former_idempotency_key.as_deref()
    }

    /// Who approved this call, if anybody did.
    pub fn approved_by(&self) -> Option<&str> {
        self.head.own.as_ref()?.approved_by.as_deref()
    }

    /// The function that is being called, once the call has reached a [`Tool`](crate::Tool).
    pub fn function(&self) -> Option<&Definition> {
        self.binding().map(|binding| &binding.definition)
    }

    /// The [timeout](crate::Tool::timeout) for one attempt of the function that is being called.
    pub fn timeout(&self) -> Option<Duration> {
        self.binding().map(|binding| binding.timeout)
    }

    /// Whether the function [polls or cancels jobs](crate::Tool::following_jobs). Such a call must not become a job.
    pub fn follows_jobs(&self) -> bool {
        self.binding().is_some_and(|binding| binding.follows_jobs)
    }

    /// Whether a model [may repeat a call](crate::Tool::model_may_repeat) to the function, though it counts as a write.
    pub fn model_may_repeat(&self) -> bool {
        self.binding().is_some_and(|binding| binding.model_may_repeat)
    }

    /// Checks that the deadline has not passed, before a layer starts any work.
    ///
    /// # Errors
    ///
    /// Returns `TIMEOUT` if it has passed. A circuit breaker does not count this error as a failure of the upstream.
    #[inline]
    pub fn ensure_in_time(&self) -> Result<(), Error> {
        if self.is_past_deadline() { Err(self.pass_on(Error::too_late())) } else { Ok(()) }
    }

    /// The effect of the call, once a service or [`Call::with_effect`] has declared it.
    #[inline]
    pub fn effect(&self) -> Option<Effect> {
        self.ledger().effect()
    }

    /// Makes a nested call, which inherits this call's caller, deadline and extensions.
    ///
    /// Anything that the child writes counts as written by this call too.
    pub fn child<T>(&self, input: T) -> Call<T> {
        Call::from_parts(input, self.derive(Relation::Child, Ledger::default()))
    }

    pub(in crate::call) fn new() -> Self {
        Self { head: Arc::default(), deadline: Deadline::NONE }
    }

    pub(in crate::call) fn set_id(&mut self, id: Box<str>) {
        self.head_mut().id = OnceLock::from(id);
    }

    pub(in crate::call) fn set_caller(&mut self, caller: Caller) {
        self.inherited_mut().caller = Some(caller);
    }

    pub(in crate::call) fn tighten_deadline(&mut self, deadline: Instant) {
        self.deadline = self.deadline.min(Deadline::at(deadline));
    }

    pub(crate) fn extensions_mut(&mut self) -> &mut Extensions {
        &mut self.inherited_mut().extensions
    }

    pub(in crate::call) fn own_mut(&mut self) -> &mut Own {
        Arc::make_mut(self.head_mut().own.get_or_insert_default())
    }

    fn inherited_mut(&mut self) -> &mut Inherited {
        Arc::make_mut(self.head_mut().inherited.get_or_insert_default())
    }

    pub(crate) fn consent(&self) -> Option<&dyn Consent> {
        self.head.own.as_ref()?.consent.as_deref()
    }

    pub(crate) fn set_consent(&mut self, consent: Arc<dyn Consent>) {
        self.own_mut().consent = Some(consent);
    }

    #[inline]
    pub(crate) fn sink(&self) -> Option<&Sink> {
        self.head.inherited.as_ref()?.sink.as_ref()
    }

    pub(crate) fn set_sink(&mut self, sink: Option<Sink>) {
        if sink.is_some() || self.sink().is_some() {
            self.inherited_mut().sink = sink;
        }
    }

    pub(crate) fn without_deadline(self) -> Self {
        Self { deadline: Deadline::NONE, ..self }
    }

    pub(crate) fn with_only_deadline(self, deadline: Instant) -> Self {
        Self { deadline: Deadline::at(deadline), ..self }
    }

    #[inline]
    pub(crate) fn is_past_deadline(&self) -> bool {
        self.deadline().is_some_and(|deadline| deadline <= Instant::now())
    }

    pub(crate) fn bind(&mut self, binding: Arc<Binding>) {
        self.ledger().declare_tool(binding.definition.effect());
        self.head_mut().binding = Some(binding);
    }

    #[inline]
    pub(crate) fn binding(&self) -> Option<&Binding> {
        self.head.binding.as_deref()
    }
}

const OWN_ID_PREFIX: &str = "call_tc_";

/// 40 characters, which is the most that OpenAI takes.
pub(crate) fn new_call_id() -> String {
    format!("{OWN_ID_PREFIX}{}", crate::util::random_id())
}

impl fmt::Debug for CallContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallContext")
            .field("id", &self.id())
            .field("function", &self.function().map(Definition::name))
            .field("caller", &self.caller())
            .field("deadline", &self.deadline())
            .finish_non_exhaustive()
    }
}
