mod rules;
mod start;

use std::{marker::PhantomData, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use tower::BoxError;

use super::{Agent, Untyped, output::Output, service::Role};
use crate::{
    Call, CallContext, Caller, Definition,
    conversation::{Conversation, Entry, Save, Stored},
    message::UserMessage,
};

/// One run of an [`Agent`] or a [`Planner`](super::Planner), with the settings that apply to it alone.
///
/// Nothing happens until you await it or read its [stream](Self::stream). `T` is the type of its answer, if it is
/// [`typed`](Run::typed).
///
/// ```
/// use std::time::{Duration, Instant};
///
/// use tower_toolcall::{Agent, Effect, agent::{Answer, RunError}};
///
/// async fn look_up(agent: &Agent, user: &str, question: &str) -> Result<Answer, RunError> {
///     agent
///         .run(question)
///         .caller(user)
///         .tools(|function| function.effect() == Effect::ReadOnly)
///         .deadline(Instant::now() + Duration::from_secs(30))
///         .await
/// }
/// ```
#[must_use = "a run does nothing unless it is awaited"]
pub struct Run<T = Untyped> {
    settings: Settings,
    answer: PhantomData<fn() -> T>,
}

struct Settings {
    agent: Agent,
    call: Call<Conversation>,
    message: Option<UserMessage>,
    is_id_unique: bool,
    instructions: Option<Arc<str>>,
    is_narrowed: bool,
    output: Option<Output>,
    save: Option<Save>,
    stored: Option<Stored>,
    role: Role,
    cancel_on: Option<BoxFuture<'static, ()>>,
}

impl Run {
    pub(super) fn new(agent: Agent, message: Option<UserMessage>) -> Self {
        let (is_id_unique, instructions, is_narrowed, output, save, stored, role, cancel_on) = Default::default();
        let call = Call::new(Conversation::new());
        let settings = Settings {
            agent,
            call,
            message,
            is_id_unique,
            instructions,
            is_narrowed,
            output,
            save,
            stored,
            role,
            cancel_on,
        };
        Self { settings, answer: PhantomData }
    }

    pub(super) fn serving(agent: Agent, call: Call<Conversation>) -> Self {
        Self::new(agent, None).map_call(|_| call)
    }

    pub(super) fn stored_in(mut self, stored: Stored) -> Self {
        self.settings.stored = Some(stored);
        self
    }

    pub(super) fn in_role(mut self, role: Role) -> Self {
        self.settings.role = role;
        self
    }

    /// Makes the answer a `T`. A reply that is not JSON, does not fit `T` or breaks a rule is sent
    /// back to the model with the reason.
    ///
    /// ```
    /// use tower_toolcall::{Agent, Error};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Offer {
    ///     item: String,
    ///     cents: u32,
    /// }
    ///
    /// async fn gift(agent: &Agent) -> Result<Offer, Error> {
    ///     let run = agent.run("Suggest a gift.").typed::<Offer>().check(|offer, _| match offer.cents {
    ///         ..=5000 => Ok(()),
    ///         cents => Err(Error::rejected(format!("{cents} cents are over the budget of 5000"))),
    ///     });
    ///     Ok(run.await?.into_value())
    /// }
    /// ```
    ///
    /// # Panics
    ///
    /// If the schema of `T` does not compile.
    #[track_caller]
    pub fn typed<T: JsonSchema + DeserializeOwned>(self) -> Run<T> {
        self.answering(Some(Output::of::<T>()))
    }
}

impl<T> Run<T> {
    /// Continues `conversation`, the transcript of an earlier run. That run's other settings do not carry over.
    ///
    /// A run in a store has its conversation already, and fails as `MISCONFIGURED` if it is given another.
    pub fn continuing(self, conversation: Conversation) -> Self {
        self.map_call(|call| call.map(|_| conversation))
    }

    /// Replaces the agent's instructions for this run.
    pub fn instructions(mut self, instructions: impl Into<Arc<str>>) -> Self {
        self.settings.instructions = Some(instructions.into());
        self
    }

    /// Offers only the functions that `keep` picks. A run that is resumed gains none that it did not have.
    pub fn tools(mut self, keep: impl FnMut(&Definition) -> bool) -> Self {
        let Settings { agent, is_narrowed, .. } = &mut self.settings;
        (agent.dispatcher, *is_narrowed) = (agent.dispatcher.filter(keep).into(), true);
        self
    }

    /// Names the run, which gives each of its writes an idempotency key.
    ///
    /// A key is made from `id`, the function, and the number of that function's earlier writes. So under an idempotency
    /// layer, a run that is started again with the same id does not repeat its writes. In a store, a message that is
    /// sent again with the same id and content is not added again.
    pub fn id(self, id: impl Into<String>) -> Self {
        self.map_call(|call| call.with_idempotency_key(id))
    }

    /// Says on whose behalf the calls are made.
    ///
    /// A run in a store has the caller of its conversation, and fails as `DENIED` if it is given another.
    pub fn caller(self, caller: impl Into<Caller>) -> Self {
        self.map_call(|call| call.with_caller(caller))
    }

    /// Attaches a value that functions and rules can read, and that the model never sees.
    pub fn extension<E: Clone + Send + Sync + 'static>(self, extension: E) -> Self {
        self.map_call(|call| call.with_extension(extension))
    }

    /// Sets the time by which the run must end.
    pub fn deadline(self, deadline: impl Into<Instant>) -> Self {
        self.map_call(|call| call.with_deadline(deadline))
    }

    /// Calls `save` with each entry as it is added to the conversation, and waits for it.
    ///
    /// No write starts until its entry is saved, and a failure stops the run. If the run is dropped, each call's
    /// result is still saved, and [`Tools::writes_finished`](crate::Tools::writes_finished) waits for that.
    ///
    /// A hook that fails, panics or takes over 30 seconds ends the run in [`Stop::NotSaved`](super::Stop::NotSaved). A
    /// run in a store takes no hook, and fails as `MISCONFIGURED` if it is given one.
    pub fn save_with<F, E>(mut self, save: impl Fn(Entry) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError>,
    {
        self.settings.save = Some(Arc::new(move |entry| Box::pin(save(entry).map(|saved| saved.map_err(Into::into)))));
        self
    }

    /// Ends the run in [`Stop::Cancelled`](super::Stop::Cancelled) when `signal` completes.
    ///
    /// A write that has started is waited for, and the error has the transcript.
    pub fn cancel_on(mut self, signal: impl Future<Output = ()> + Send + 'static) -> Self {
        self.settings.cancel_on = Some(Box::pin(signal));
        self
    }

    /// Makes this run part of the call that `context` belongs to. Use it in a function that runs an agent of its own.
    ///
    /// Its writes and tokens then count in the run that called the function. It replaces the caller, the deadline and
    /// the extensions that were set before.
    pub fn child_of(self, context: &CallContext) -> Self {
        self.map_call(|call| {
            let id = call.idempotency_key().map(str::to_owned);
            let child = id.into_iter().fold(context.child(call.into_input()), Call::with_idempotency_key);
            let (conversation, mut context) = child.into_parts();
            // Whoever reads the outer run's events has not asked for this one's.
            context.set_sink(None);
            Call::from_parts(conversation, context)
        })
    }

    /// Takes the idempotency key of `context`, if it has one, as the run's id.
    pub(super) fn keyed_as(self, context: &CallContext) -> Self {
        self.map_call(|call| {
            let call = context.idempotency_key().into_iter().fold(call, Call::with_idempotency_key);
            context.former_idempotency_key().into_iter().fold(call, Call::with_former_idempotency_key)
        })
    }

    /// The same run, whose answer is what passes as `output`.
    pub(super) fn answering<A>(self, output: Option<Output>) -> Run<A> {
        Run { settings: Settings { output, ..self.settings }, answer: PhantomData }
    }

    #[cfg(feature = "http")]
    pub(crate) fn extensions(self, extensions: http::Extensions) -> Self {
        self.map_call(|call| call.with_extensions(extensions))
    }

    /// Like [`id`](Self::id), but the message is not added even if the one that has this id says something else.
    #[cfg(feature = "http")]
    pub(crate) fn unique_id(mut self, id: &str) -> Self {
        self.settings.is_id_unique = true;
        self.id(id)
    }

    /// Makes it stop as `Interrupted`, and not wait its turn, if another run is working on the conversation.
    #[cfg(feature = "http")]
    pub(crate) fn unless_taken(mut self) -> Self {
        self.settings.role = Role::Rescuer;
        self
    }

    fn map_call(mut self, change: impl FnOnce(Call<Conversation>) -> Call<Conversation>) -> Self {
        self.settings.call = change(self.settings.call);
        self
    }
}

opaque_debug!(Run<T>);
