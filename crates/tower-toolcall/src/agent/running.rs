//! A run that has started: as a future, and as a stream of events.

use std::{
    marker::PhantomData,
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::{
    Answer, RunError, Stop,
    session::{End, Record},
};
use crate::{Error, Event, Events, Tools};

type Ending = (Result<End, Stop>, Record);

/// What it takes to wind up a run that is being saved, rather than drop it.
pub(super) struct WindUp {
    pub(super) cancel: CancellationToken,
    pub(super) tools: Tools,
}

/// The future of a [`Run`](super::Run).
#[must_use = "futures do nothing unless polled"]
pub struct RunFuture<T = ()> {
    run: Option<BoxFuture<'static, Ending>>,
    wind_up: Option<WindUp>,
    is_started: bool,
    answer: PhantomData<fn() -> T>,
}

impl<T> RunFuture<T> {
    pub(super) fn new(run: BoxFuture<'static, Ending>, wind_up: Option<WindUp>) -> Self {
        Self { run: Some(run), wind_up, is_started: false, answer: PhantomData }
    }
}

impl<T: DeserializeOwned> Future for RunFuture<T> {
    type Output = Result<Answer<T>, RunError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.is_started = true;
        let mut run = self.run.take().expect("future polled after completion");
        let Poll::Ready((end, record)) = run.poll_unpin(cx) else {
            self.run = Some(run);
            return Poll::Pending;
        };
        let typed = |End { text, result, value }| match serde_json::from_value(value) {
            Ok(value) => Ok((text, result, value)),
            Err(error) => Err(Stop::Failed(Error::internal(error))),
        };
        Poll::Ready(match end.and_then(typed) {
            Ok((text, result, value)) => Ok(Answer { text, result, value, record }),
            Err(stop) => Err(RunError { stop, record: Box::new(record) }),
        })
    }
}

impl<T> Drop for RunFuture<T> {
    fn drop(&mut self) {
        if let (Some(run), Some(WindUp { cancel, tools }), true) = (self.run.take(), &self.wind_up, self.is_started)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            cancel.cancel();
            // A shutdown that waits for a write has to wait until its result is saved, too.
            let writes = tools
                .manifest()
                .iter()
                .filter_map(|function| tools.get(function.name()))
                .map(|tool| tool.binding().running_writes.token())
                .collect::<Vec<_>>();
            runtime.spawn(run.map(|_| drop(writes)));
        }
    }
}

/// A run as a [`Stream`] of [`Event`]s, of which the last is [`Event::Done`].
///
/// The run goes on only while the stream is read, and dropping the stream cancels it.
#[must_use = "streams do nothing unless polled"]
pub struct RunStream<T = ()> {
    events: Option<Events>,
    run: RunFuture<T>,
    ended: Option<Box<Result<Answer<T>, RunError>>>,
}

impl<T: DeserializeOwned> RunStream<T> {
    pub(super) fn new(events: Events, run: RunFuture<T>) -> Self {
        Self { events: Some(events), run, ended: None }
    }

    /// The next event, or `None` after [`Event::Done`].
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    /// Runs to the end, skipping any events that are left, and gives the answer.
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
