//! A run that has started: as a future, and as a stream of events.

use std::{
    marker::PhantomData,
    panic::resume_unwind,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture};
use serde::de::DeserializeOwned;
use tokio::{runtime::Handle, task::JoinHandle};
use tracing::Instrument;

use super::{Answer, RunError, Stop, service::Setup};
use crate::{Error, Event, Events, model::Conversation};

type Ending = Result<Answer, RunError>;

/// The future of a [`Run`](super::Run), which goes on in a task of its own once this is first polled.
///
/// Dropping it cancels the run, unless that is in a store. Awaiting a run makes one for you, so name it only to spawn
/// or store it.
///
/// ```
/// use tower_toolcall::agent::RunFuture;
/// # use tower_toolcall::{Agent, Call, Error, Reply, Tools, model::{Prompt, Turn}};
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// # let model = tower::service_fn(|_: Call<Prompt>| async { Ok::<_, Error>(Reply::new(Turn::text("It is sunny."))) });
/// # let agent = Agent::new(model, Tools::new());
///
/// let future: RunFuture = agent.run("How is the weather?").into_future();
/// assert_eq!(tokio::spawn(future).await.unwrap()?.text(), "It is sunny.");
/// # Ok(()) }
/// ```
#[must_use = "futures do nothing unless polled"]
pub struct RunFuture<T = super::Untyped> {
    setup: Box<Setup>,
    unstarted: Option<BoxFuture<'static, Ending>>,
    task: Option<JoinHandle<Ending>>,
    answer: PhantomData<fn() -> T>,
}

impl<T> RunFuture<T> {
    pub(super) fn new(setup: Setup, run: impl Future<Output = Ending> + Send + 'static) -> Self {
        Self { setup: Box::new(setup), unstarted: Some(Box::pin(run)), task: None, answer: PhantomData }
    }

    fn start(&mut self) {
        if let Some(run) = self.unstarted.take() {
            self.task = Some(tokio::spawn(run.in_current_span()));
        }
    }
}

impl<T: DeserializeOwned> Future for RunFuture<T> {
    type Output = Result<Answer<T>, RunError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.start();
        let ended = ready!(self.task.as_mut().expect("future polled after completion").poll_unpin(cx));
        self.task = None;
        Poll::Ready(match ended.map_err(|error| error.try_into_panic()) {
            Ok(ended) => ended.and_then(Answer::typed),
            Err(Ok(panic)) => resume_unwind(panic),
            Err(Err(_)) => Err(self.setup.stopped(Stop::Cancelled, &Conversation::new())),
        })
    }
}

impl<T> Drop for RunFuture<T> {
    fn drop(&mut self) {
        let Some(task) = self.task.take().filter(|_| self.setup.journal.store().is_none()) else { return };
        self.setup.cancel.cancel();
        // A shutdown that waits for a write has to wait until the run that made it is saved, too.
        let writes = self.setup.agent.dispatcher.keep_writes_running();
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(task.map(|_| drop(writes)));
        }
    }
}

/// A run as a [`Stream`] of [`Event`]s, of which the last is [`Event::Done`].
///
/// The run starts when the stream is first read, and does not wait for its reader: one who falls behind misses
/// progress and items, and gets text in larger pieces. Dropping the stream cancels the run, unless that is in a store.
///
/// ```
/// use tower_toolcall::{Event, agent::RunStream};
/// # use tower_toolcall::{Agent, Call, Error, Reply, Tools, model::{Prompt, Turn}};
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// # let model = tower::service_fn(|_: Call<Prompt>| async { Ok::<_, Error>(Reply::new(Turn::text("It is sunny."))) });
/// # let agent = Agent::new(model, Tools::new());
///
/// let mut run: RunStream = agent.run("How is the weather?").stream();
/// assert!(matches!(run.next().await, Some(Event::Text(text)) if text == "It is sunny."));
/// assert_eq!(run.finish().await?.text(), "It is sunny.");
/// # Ok(()) }
/// ```
#[must_use = "streams do nothing unless polled"]
pub struct RunStream<T = super::Untyped> {
    events: Option<Events>,
    run: RunFuture<T>,
    ended: Option<Box<Result<Answer<T>, RunError>>>,
}

impl<T: DeserializeOwned> RunStream<T> {
    pub(super) fn new(events: Events, run: RunFuture<T>) -> Self {
        Self { events: Some(events), run, ended: None }
    }

    /// Starts the run now. Its task hands the result to `then`, whether or not this is still there to be read.
    #[cfg(feature = "http")]
    pub(crate) fn start_then<F>(mut self, then: impl FnOnce(Result<Answer<T>, RunError>) -> F + Send + 'static) -> Self
    where
        T: 'static,
        F: Future<Output = ()> + Send,
    {
        self.run.unstarted = self.run.unstarted.take().map(|run| {
            async move {
                let ended = run.await;
                let hook = then(ended.clone().and_then(Answer::typed));
                hook.await;
                ended
            }
            .boxed()
        });
        self.run.start();
        self
    }

    /// The conversation as the run has it.
    #[cfg(feature = "http")]
    pub(crate) fn journal(&self) -> std::sync::Arc<crate::conversation::Journal> {
        self.run.setup.journal.clone()
    }

    /// The next event before [`Event::Done`], if one is ready.
    #[cfg(feature = "http")]
    pub(crate) fn try_next(&mut self) -> Option<Event> {
        self.events.as_mut()?.try_next()
    }

    /// The next event, or `None` after [`Event::Done`].
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    /// Runs to the end, skipping any events that are left, and gives the answer.
    ///
    /// # Errors
    ///
    /// Fails if the run ends without an answer, and [`RunError::stop`] says why.
    pub async fn finish(self) -> Result<Answer<T>, RunError> {
        drop(self.events);
        match self.ended {
            Some(ended) => *ended,
            None => self.run.await,
        }
    }
}

impl<T: DeserializeOwned> Stream for RunStream<T> {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let Self { events: Some(events), run, ended } = &mut *self else { return Poll::Ready(None) };
        if ended.is_none() {
            if let Poll::Ready(Some(event)) = events.poll_next_unpin(cx) {
                return Poll::Ready(Some(event));
            }
            *ended = Some(Box::new(ready!(run.poll_unpin(cx))));
        }
        if let Some(event) = events.try_next() {
            return Poll::Ready(Some(event));
        }
        let error = ended.as_deref().and_then(|ended| ended.as_ref().err()).cloned().map(Error::from);
        self.events = None;
        Poll::Ready(Some(Event::Done { error }))
    }
}

opaque_debug!(RunFuture<T>);
opaque_debug!(RunStream<T>);
