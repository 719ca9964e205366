//! How events get from a call to its reader.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::{Stream, StreamExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::{Event, Progress, text::Attempt};
use crate::{CallContext, Effect};

/// How many events that can wait for room may be unread.
const CAPACITY: usize = 64;

/// How many more may be unread of those that cannot wait, so that a write's burst reaches a reader who keeps up.
const SPARE: usize = 1024;

/// `None` ends the stream.
type Queued = Option<(Event, Option<OwnedSemaphorePermit>)>;

/// The events of a call and its children, from [`Call::with_events`](crate::Call::with_events).
///
/// If the reader falls behind, a read-only function waits for it. A write or an agent's run goes on, and the reader
/// misses some progress and items.
#[derive(Debug)]
pub struct Events(mpsc::UnboundedReceiver<Queued>);

impl Events {
    pub(crate) fn channel() -> (Sink, Self) {
        let (queue, events) = mpsc::unbounded_channel();
        let [room, spare] = [CAPACITY, SPARE].map(|events| Arc::new(Semaphore::new(events)));
        (Sink { queue, room, spare, attempt: None, is_taken: false }, Self(events))
    }

    /// Takes the events of `context`, to pass them on. A run may report to the new sink if it could to the old one.
    pub(crate) fn divert(context: &mut CallContext) -> Self {
        let (sink, events) = Self::channel();
        context.set_sink(Some(Sink { is_taken: context.sink().is_none_or(|sink| sink.is_taken), ..sink }));
        events
    }

    /// The next event, or `None` once the call has ended and all have been read.
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    pub(crate) fn try_next(&mut self) -> Option<Event> {
        self.0.try_recv().ok()?.map(|(event, _)| event)
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        loop {
            match ready!(self.0.poll_recv(cx)) {
                Some(None) => self.0.close(),
                queued => return Poll::Ready(queued.flatten().map(|(event, _)| event)),
            }
        }
    }
}

#[derive(Clone)]
pub(crate) struct Sink {
    queue: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
    spare: Arc<Semaphore>,
    /// Only the one call whose text is for the reader has this.
    pub(super) attempt: Option<Attempt>,
    /// A run reports here already, and never waits for the reader.
    is_taken: bool,
}

impl Sink {
    /// The sink for a run. One inside another has none, as the reader has not asked for its events.
    pub(crate) fn for_run(&self) -> Option<Self> {
        (!self.is_taken).then(|| Self { is_taken: true, ..self.clone() })
    }

    /// Sends the event if the reader has room for it now.
    pub(super) fn try_send(&self, event: impl FnOnce() -> Event) -> bool {
        let Ok(room) = self.room.clone().try_acquire_owned() else { return false };
        self.queue.send(Some((event(), Some(room)))).is_ok()
    }

    pub(super) fn is_full(&self) -> bool {
        self.room.available_permits() == 0
    }

    async fn send(&self, event: impl FnOnce() -> Event) {
        let room = self.room.clone().acquire_owned().await.ok();
        let _ = self.queue.send(Some((event(), room)));
    }
}

impl CallContext {
    /// Tells whoever reads the call's events how far it has got.
    ///
    /// If that reader is far behind, a read that was called directly waits for it. Any other call goes on, and the
    /// report may be dropped.
    pub async fn report_progress(&self, progress: Progress) {
        self.emit(|| Event::Progress { id: self.id().to_owned(), progress }).await;
    }

    /// Sends an event of which there may be any number, once the reader has room for it.
    pub(crate) async fn emit(&self, event: impl FnOnce() -> Event) {
        // A function that never waits for anything else would keep its thread, and outrun its timeout.
        tokio::task::coop::consume_budget().await;
        let (true, Some(sink)) = (self.try_to_act(), self.sink()) else { return };
        if !sink.is_taken && self.effect().is_none_or(|effect| effect == Effect::ReadOnly) {
            sink.send(event).await;
        } else if let Ok(room) = sink.spare.clone().try_acquire_owned() {
            // A reader that stalls must not hold up a write or a run, so it misses events instead.
            let _ = sink.queue.send(Some((event(), Some(room))));
            if sink.spare.available_permits() < SPARE - CAPACITY {
                // The reader may only be waiting for this thread.
                tokio::task::yield_now().await;
            }
        }
    }

    /// Sends one of the events that a run's limits keep few, without waiting for room.
    pub(crate) fn notify(&self, event: impl FnOnce() -> Event) {
        let Some(sink) = self.sink() else { return };
        let event = event();
        // A retry is no part of the answer, so it does not decide a race.
        if matches!(event, Event::Retrying { .. }) || self.try_to_act() {
            let _ = sink.queue.send(Some((event, None)));
        }
    }

    /// Ends the events of a call that has ended, though its work goes on. A child's are its ancestor's to end.
    pub(crate) fn end_events(&self) {
        if let Some(sink) = self.sink().filter(|_| !self.is_child()) {
            let _ = sink.queue.send(None);
        }
    }
}
