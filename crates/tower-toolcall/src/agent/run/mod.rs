mod rules;
mod start;

use std::{marker::PhantomData, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use tower::BoxError;

use super::{Agent, output::Output, service::Role};
use crate::{
    Call, CallContext, Caller, Definition,
    conversation::{Conversation, Entry, Save, Stored},
    message::UserMessage,
};

/// One run of an [`Agent`] or a [`Planner`](super::Planner), before it starts. Await it.
///
/// `T` is the type of its answer, if it is [`typed`](Run::typed).
#[must_use = "a run does nothing unless it is awaited"]
pub struct Run<T = ()> {
    settings: Settings,
    answer: PhantomData<fn() -> T>,
}

struct Settings {
    agent: Agent,
    call: Call<Conversation>,
    message: Option<UserMessage>,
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
        let (instructions, is_narrowed, output, save, stored, role, cancel_on) = Default::default();
        let call = Call::new(Conversation::new());
        let settings =
            Settings { agent, call, message, instructions, is_narrowed, output, save, stored, role, cancel_on };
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
    ///     let run = agent.run("Suggest a gift for at most 50.00.").typed::<Offer>().check(|offer, _| match offer.cents {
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
    /// Starts after what was said in `conversation`.
    pub fn continuing(self, conversation: Conversation) -> Self {
        self.map_call(|call| call.map(|_| conversation))
    }

    /// Replaces the agent's instructions.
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

    /// Gives each of the run's writes an idempotency key, from `id`, its function, and the number of that function's
    /// earlier writes.
    ///
    /// Under an idempotency layer, a run that is started again with the same id does not repeat its writes. In a store,
    /// a message that is sent again with the same id is not added again.
    pub fn id(self, id: impl Into<String>) -> Self {
        self.map_call(|call| call.with_idempotency_key(id))
    }

    /// Says on whose behalf the calls are made. In a store, that is the conversation's caller.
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
    pub fn save_with<F, E>(mut self, save: impl Fn(Entry) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError>,
    {
        self.settings.save = Some(Arc::new(move |entry| Box::pin(save(entry).map(|saved| saved.map_err(Into::into)))));
        self
    }

    /// Stops the run when `signal` ends, and gives the transcript. A write that has started is waited for.
    pub fn cancel_on(mut self, signal: impl Future<Output = ()> + Send + 'static) -> Self {
        self.settings.cancel_on = Some(Box::pin(signal));
        self
    }

    /// Makes the run a child of `context`, as a function must that runs an agent of its own.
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

    fn map_call(mut self, change: impl FnOnce(Call<Conversation>) -> Call<Conversation>) -> Self {
        self.settings.call = change(self.settings.call);
        self
    }
}

opaque_debug!(Run<T>);
