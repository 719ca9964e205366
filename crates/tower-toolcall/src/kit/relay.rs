use crate::{CallContext, Event, Events};

/// Passes the events of [detached](CallContext::detach) work on to the caller, for as long as the caller waits.
///
/// ```
/// use tower_toolcall::{Call, Event, Progress};
///
/// # #[tokio::main] async fn main() {
/// let (call, mut reader) = Call::new(()).with_events();
/// let (work, mut relay) = call.detach();
///
/// work.report_progress(Progress::new(1)).await;
/// relay.flush();
/// assert!(matches!(reader.next().await, Some(Event::Progress { .. })));
///
/// relay.end();
/// work.report_progress(Progress::new(2)).await;
/// assert!(reader.next().await.is_none() && relay.next().await.is_some());
/// # }
/// ```
#[derive(Debug)]
pub struct Relay {
    events: Events,
    /// An event for which the caller's reader has no room yet.
    held: Option<Event>,
    caller: CallContext,
}

impl CallContext {
    /// Returns a context for work that may outlive this call. It has no deadline, and its events go to the [`Relay`].
    ///
    /// The work's writes are still counted in this call.
    pub fn detach(&self) -> (Self, Relay) {
        let mut context = self.clone().without_deadline();
        let events = Events::divert(&mut context);
        (context, Relay { events, held: None, caller: self.clone() })
    }
}

impl Relay {
    /// Shows each event to `inspect` and passes it on, as fast as the caller's reader takes them.
    ///
    /// Poll it beside the work, so that a reader who stalls does not stop the work's timers. Dropping it loses no
    /// event.
    pub async fn forward(&mut self, mut inspect: impl FnMut(&Event)) {
        let Self { events, held, caller } = self;
        loop {
            if held.is_none() {
                let Some(event) = events.next().await else { return };
                inspect(held.insert(event));
            }
            caller.emit(|| held.take().expect("an event is held")).await;
            *held = None;
        }
    }

    /// Passes on the events that are waiting, even if the reader has no room. Call it once, when the work has ended.
    pub fn flush(&mut self) {
        while let Some(event) = self.held.take().or_else(|| self.events.try_next()) {
            self.caller.notify(|| event);
        }
    }

    /// Ends the caller's stream of events, when the caller has its answer and the work goes on.
    ///
    /// If the call was made by another call, that one's stream stays open.
    pub fn end(&self) {
        self.caller.end_events();
    }

    /// Takes the next event instead of passing it on. A read that streams waits until its events are taken.
    pub async fn next(&mut self) -> Option<Event> {
        self.events.next().await
    }
}
