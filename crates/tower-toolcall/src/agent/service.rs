//! A run as a service, and how its settings pass through layers.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll},
};

use futures_util::future::{Either, select};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tower::{BoxError, Layer, Service};
use tracing::Instrument;

use super::{Agent, Answer, Run, RunError, Stop, answer::Record, output::Output, session::Session};
use crate::{
    Call, CallContext, Error, ErrorKind, Reply, ResponseFuture,
    conversation::{Entry, Journal, Progress, RunEnded},
    kit::Route,
    message::UserMessage,
    model::Conversation,
};

/// All that was set for one run. Its attempts share it, so that a retry goes on where the last one stopped.
#[derive(Clone)]
pub(super) struct Setup {
    pub(super) agent: Agent,
    pub(super) instructions: Option<Arc<str>>,
    /// The agent's functions are only some of its own, so an agent that stands in for it gets no others.
    pub(super) is_narrowed: bool,
    pub(super) output: Option<Output>,
    pub(super) role: Role,
    /// Its agent is not the one that it was made for.
    pub(super) stands_in: bool,
    /// A layer may try it again after it has failed.
    pub(super) has_layers: bool,
    /// How many entries its layers were given, apart from a new message that is not yet saved.
    pub(super) earlier: usize,
    pub(super) journal: Arc<Journal>,
    pub(super) cancel: CancellationToken,
    pub(super) attempts: Arc<Attempts>,
}

/// What a run is there for.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Role {
    /// Somebody wants its answer, so it waits if another process is working on the conversation.
    #[default]
    Answerer,
    /// It leaves the conversation to any process that is working on it.
    Rescuer,
    /// The same, and it only gives the calls of a cancelled run their results.
    Closer,
}

#[derive(Default)]
pub(super) struct Attempts {
    /// Held by each in turn. Once the journal has the run's input, it says how many messages there were then.
    pub(super) opened: tokio::sync::Mutex<Option<u64>>,
    pub(super) has_message: bool,
    /// The message is not added if the store has any under the run's id, whatever that one says.
    pub(super) is_id_unique: bool,
    has_begun: AtomicBool,
}

impl Attempts {
    pub(super) fn new(has_message: bool, is_id_unique: bool) -> Self {
        Self { has_message, is_id_unique, ..Self::default() }
    }
}

/// A run's setup among the extensions of its call. The calls beneath inherit it, so it has that call's depth. Its id would
/// not do, since a model may give the same one to a call beneath.
#[derive(Clone)]
struct Carried(Arc<(usize, Setup)>);

impl Setup {
    /// Runs through the agent's layers. `call` has the earlier conversation, unless that is in a store.
    pub(super) async fn run(
        mut self,
        call: Call<Conversation>,
        message: Option<UserMessage>,
    ) -> Result<Answer, RunError> {
        let call = call.with_what_layers_read();
        let Some(layers) = self.agent.layers.clone() else {
            return Session::run(self, call, Vec::from_iter(message.map(Entry::User))).await;
        };
        // A layer that rewrites the message would lose its mark.
        let call =
            if message.as_ref().is_some_and(UserMessage::is_untrusted) { call.with_untrusted_input() } else { call };
        let (mut input, mut context) = call.into_parts();
        (self.earlier, self.has_layers) = (input.len(), true);
        if self.journal.store().is_some() {
            // A layer may keep a run waiting, and no earlier write must start meanwhile.
            let opening = Session::open_in_store(self.clone(), context.clone(), message).await;
            opening.map_err(|stop| self.stopped(stop, &input))?;
            if self.attempts.has_message {
                // The store has the run's id now, and a fallback would not hand on a call that has a key.
                context.forget_idempotency_key();
            }
            input = self.journal.read(|state| state.conversation().clone());
            self.earlier = input.len();
        } else {
            message.into_iter().for_each(|message| input.push(Entry::User(message)));
        }
        let opened = self.journal.progress();
        let mut reply = layers.send(self.clone().attached_to(Call::from_parts(input.clone(), context)));
        let reply = match select(&mut reply, std::pin::pin!(self.cancel.cancelled())).await {
            Either::Left((reply, _)) => reply.map_err(|error| self.stopped_by(error, &input)),
            Either::Right(_) if !self.attempts.has_begun.load(SeqCst) => Err(self.stopped(Stop::Cancelled, &input)),
            Either::Right(((), reply)) => reply.await.map_err(|error| self.stopped_by(error, &input)),
        };
        if let Err(error) = &reply {
            self.give_up(error.stop(), &opened).await;
        }
        reply.map(Answer::from_reply)
    }

    /// The stop behind the error that the layers gave.
    fn stopped_by(&self, error: Error, input: &Conversation) -> RunError {
        let stop = match RunError::find(&error) {
            Some(stopped) if self.attempts.has_begun.load(SeqCst) => return stopped.clone(),
            _ if self.journal.store().is_some() && self.is_running() => {
                Error::new(ErrorKind::InProgress, "A layer stopped waiting, and the run goes on.").with_source(error)
            }
            _ => error,
        };
        self.stopped(Stop::Failed(stop), input)
    }

    /// Ends a stored run whose user is about to be told that it failed, so that recovery does not go on with it.
    async fn give_up(&self, stop: &Stop, opened: &Progress) {
        let is_failure = matches!(stop, Stop::Failed(_) | Stop::Cancelled) && !self.is_running();
        if !(is_failure && self.attempts.has_message && self.journal.store().is_some()) {
            return;
        }
        let ending = self.journal.append(|state| {
            let progress = state.progress();
            let is_left_to_recovery = progress.run.ended.as_ref().is_some_and(|ended| ended.retry_at.is_some());
            let is_own = progress.run.started.as_ref().is_some_and(|run| !run.continues);
            let is_untouched = is_own && progress.revision == opened.revision && progress.open_batch().is_none();
            let ends = progress.messages == opened.messages && (is_left_to_recovery || is_untouched);
            Vec::from_iter(
                ends.then(|| Entry::RunEnded(RunEnded { stop: Some(stop.code().into()), ..RunEnded::default() })),
            )
        });
        // If this cannot be stored, the run is recovered like one whose process died.
        let _ = ending.await;
    }

    fn is_running(&self) -> bool {
        self.attempts.opened.try_lock().is_err()
    }

    /// For a run that stopped outside its loop.
    pub(super) fn stopped(&self, stop: Stop, input: &Conversation) -> RunError {
        let mut record = self.journal.read(|state| Record::of(state, &self.agent.dispatcher.registry()));
        if self.journal.store().is_none() && record.conversation.len() == 0 {
            record.conversation = input.clone();
        }
        RunError::new(stop, record)
    }

    fn attached_to(self, call: Call<Conversation>) -> Call<Conversation> {
        let carried = Carried(Arc::new((call.depth(), self)));
        call.with_extension(carried)
    }

    fn of(context: &CallContext) -> Option<Self> {
        let (depth, setup) = &*context.extension::<Carried>()?.0;
        (*depth == context.depth()).then(|| setup.clone())
    }

    /// The same run by another agent, such as a fallback.
    fn given_to(self, agent: &Agent) -> Self {
        let (mut agent, offered) = (agent.clone(), self.agent.dispatcher.tools());
        if self.is_narrowed {
            agent.dispatcher = agent.dispatcher.filter(|function| offered.get(function.name()).is_some()).into();
        }
        if self.agent.dispatcher.is_guarded() {
            agent = agent.guard_untrusted();
        }
        agent.shutdown = self.agent.shutdown.clone();
        Self { agent, stands_in: true, ..self }
    }

    /// Whether the layers have passed on the entries that they were given, unchanged.
    fn is_as_stored(&self, input: &Conversation) -> bool {
        // A conversation's clones share its entries, so only those that a layer made anew are compared.
        let is_kept =
            |(stored, passed): (&Entry, &Entry)| std::ptr::eq(stored, passed) || json!(stored) == json!(passed);
        input.len() == self.earlier
            && self.journal.read(|state| state.conversation().iter().zip(input.iter()).all(is_kept))
    }

    /// Makes one attempt, in a task of its own so that its writes are recorded even if a layer drops it.
    fn attempt(mut self, call: Call<Conversation>) -> ResponseFuture<Answer> {
        ResponseFuture::new(async move {
            if self.journal.store().is_some() && !self.is_as_stored(call.input()) {
                // To go on would send the model what a layer meant to redact.
                let mistake =
                    "A layer changed a conversation that is in a store. Change the message before `Chat::run`.";
                return Err(call.pass_on(Error::new(ErrorKind::Misconfigured, mistake).not_started()));
            }
            // After the first attempt, what has been read may be results that were kept from the model.
            let call = if self.attempts.has_begun.swap(true, SeqCst) { call } else { call.with_what_layers_read() };
            self.cancel = self.cancel.child_token();
            let _cancel_on_drop = self.journal.store().is_none().then(|| self.cancel.clone().drop_guard());
            let (input, context) = call.into_parts();
            let (earlier, new) = if self.attempts.has_message && self.journal.store().is_none() {
                split_off_new(&input, self.earlier)
            } else {
                (input, Vec::new())
            };
            let session = Session::run(self, Call::from_parts(earlier, context.clone()), new);
            match tokio::spawn(session.in_current_span()).await {
                Ok(ended) => ended.map(Answer::into_reply).map_err(|error| context.pass_on(error)),
                Err(failed) => Err(context.pass_on(Error::internal(failed))),
            }
        })
    }
}

/// Parts a conversation that had `earlier` entries from the message, and from what layers have put beside that.
fn split_off_new(conversation: &Conversation, earlier: usize) -> (Conversation, Vec<Entry>) {
    let is_said = |entry: &&Entry| matches!(entry, Entry::User(_) | Entry::Feedback(_));
    let said = conversation.iter().rev().take_while(is_said).count();
    let added = conversation.len().saturating_sub(earlier);
    conversation.split_at((conversation.len() - said.min(added)).min(conversation.last_message_at()))
}

impl Agent {
    /// Wraps each run in a layer, or in a whole [`ServiceBuilder`](tower::ServiceBuilder). A later call wraps the
    /// earlier ones.
    ///
    /// The layer gets the conversation with the new message at its end, and may refuse the run or change the message. A
    /// conversation in a store cannot be changed: a layer that does so fails the run as `MISCONFIGURED`. Every setting
    /// of the run holds beneath the layer, a retry goes on from where the run stopped, and a stop keeps its reason.
    ///
    /// ```
    /// use tower::{ServiceBuilder, limit::ConcurrencyLimitLayer};
    /// use tower_toolcall::{Agent, layer::RetryLayer};
    ///
    /// fn guarded(agent: Agent) -> Agent {
    ///     agent.layer(ServiceBuilder::new().layer(RetryLayer::new()).layer(ConcurrencyLimitLayer::new(100)))
    /// }
    /// ```
    pub fn layer<L>(mut self, layer: L) -> Self
    where
        L: Layer<Loop>,
        L::Service: Service<Call<Conversation>, Response = Reply<Answer>> + Clone + Send + Sync + 'static,
        <L::Service as Service<Call<Conversation>>>::Error: Into<BoxError>,
        <L::Service as Service<Call<Conversation>>>::Future: Send,
    {
        self.layers = Some(Route::new(layer.layer(Loop(self.layers))));
        self
    }
}

/// The service that [`Agent::layer`] wraps: the agent's loop, with the layers that it already has.
#[derive(Clone, Debug)]
pub struct Loop(Option<Route<Conversation, Answer>>);

impl Service<Call<Conversation>> for Loop {
    type Response = Reply<Answer>;
    type Error = Error;
    type Future = ResponseFuture<Answer>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<Conversation>) -> Self::Future {
        match (&self.0, Setup::of(&call)) {
            (Some(layers), _) => layers.send(call),
            (None, Some(setup)) => setup.attempt(call),
            (None, None) => {
                let mistake = "a layer replaced a run's call, and its settings with it: use `Call::map`";
                ResponseFuture::failed(call.pass_on(Error::internal(mistake).not_started()))
            }
        }
    }
}

impl Service<Call<Conversation>> for Agent {
    type Response = Reply<Answer>;
    type Error = Error;
    type Future = ResponseFuture<Answer>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<Conversation>) -> Self::Future {
        if let Some(setup) = Setup::of(&call) {
            return Loop(self.layers.clone()).call(setup.given_to(self).attached_to(call));
        }
        let (context, run) = (call.context().clone(), Run::serving(self.clone(), call));
        ResponseFuture::new(async move { run.await.map(Answer::into_reply).map_err(|error| context.pass_on(error)) })
    }
}
