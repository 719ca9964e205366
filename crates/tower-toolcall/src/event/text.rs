//! A turn's text, as it is streamed to a run's reader.
//!
//! Text belongs to the attempt that streamed it, and each clone of a call is another attempt. When a later one begins to
//! stream, the text of the earlier one is taken back. So a layer that retries, fails over or hedges need not know of it.

use std::{
    mem::take,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
};

use super::{Event, Sink};
use crate::{CallContext, util::lock};

/// Decides what a reader is shown of the text that a model streams.
pub(crate) trait Screen: Send {
    /// Takes the next piece, and adds to `shown` whatever may now be shown.
    fn pass(&mut self, piece: &str, shown: &mut String);

    /// Forgets all that it has been given.
    fn restart(&mut self);
}

/// One attempt at a turn.
#[derive(Clone, Default)]
pub(super) struct Attempt {
    turn: Arc<Mutex<TurnText>>,
    /// Its place among those that have streamed, once it has.
    number: Arc<OnceLock<u64>>,
}

#[derive(Default)]
struct TurnText {
    /// The number of the attempt whose text this is.
    latest: u64,
    sent: String,
    /// What has come since, while the reader had no room. It is sent as one piece.
    held: String,
    screen: Option<Box<dyn Screen>>,
}

impl Attempt {
    fn turn(&self) -> MutexGuard<'_, TurnText> {
        lock(&self.turn)
    }
}

impl Sink {
    pub(crate) fn for_turn(&self) -> Self {
        let mut sink = self.clone();
        sink.attempt = Some(Attempt::default());
        sink
    }

    pub(crate) fn screened(self, screen: impl Screen + 'static) -> Self {
        if let Some(attempt) = &self.attempt {
            attempt.turn().screen = Some(Box::new(screen));
        }
        self
    }
}

impl CallContext {
    /// Whether somebody reads this model call's text as it comes. If not, a model of your own need not stream.
    ///
    /// ```
    /// use tower_toolcall::{Call, Error, Reply, model::{Prompt, Turn}};
    ///
    /// async fn greet(call: Call<Prompt>) -> Result<Reply<Turn>, Error> {
    ///     if call.wants_text() {
    ///         call.stream_text("Hello, ").await;
    ///     }
    ///     Ok(Reply::new(Turn::text("Hello, Ada.")))
    /// }
    ///
    /// assert!(!Call::new(Prompt::default()).wants_text());
    /// ```
    pub fn wants_text(&self) -> bool {
        self.attempt().is_some()
    }

    /// Streams the next piece of a turn's text from a model of your own to the run's reader, if there is one.
    ///
    /// Whatever turns out not to be the turn's text is taken back for you, and `<think>` text and call markup are not shown.
    pub async fn stream_text(&self, text: &str) {
        let Some((sink, attempt)) = self.attempt().filter(|_| !text.is_empty() && self.try_to_act()) else { return };
        if self.send_text(sink, attempt, text) && sink.is_full() {
            // The reader may only be waiting for this thread.
            tokio::task::yield_now().await;
        }
        tokio::task::coop::consume_budget().await;
    }

    /// Gives whether anything was sent.
    fn send_text(&self, sink: &Sink, attempt: &Attempt, text: &str) -> bool {
        let mut turn = attempt.turn();
        let number = *attempt.number.get_or_init(|| {
            self.settle(&mut turn, "");
            turn.latest
        });
        let TurnText { latest, sent, held, screen } = &mut *turn;
        match screen {
            _ if number != *latest => return false,
            Some(screen) => screen.pass(text, held),
            None => held.push_str(text),
        }
        !held.is_empty()
            && sink.try_send(|| {
                sent.push_str(held);
                Event::Text(take(held))
            })
    }

    /// Makes what has been streamed of this turn add up to `text`. An attempt that has streamed is not heard again.
    pub(crate) fn settle_text(&self, text: &str) {
        if let Some((_, attempt)) = self.attempt() {
            self.settle(&mut attempt.turn(), text);
        }
    }

    fn settle(&self, turn: &mut TurnText, text: &str) {
        let streamed = std::mem::replace(&mut turn.sent, text.to_owned());
        turn.latest += 1;
        turn.held.clear();
        turn.screen.iter_mut().for_each(|screen| screen.restart());
        let rest = text.strip_prefix(&streamed).unwrap_or_else(|| {
            self.notify(|| Event::TextDiscarded(streamed.clone()));
            text
        });
        if !rest.is_empty() {
            self.notify(|| Event::Text(rest.to_owned()));
        }
    }

    /// Makes what is streamed through this context the text of another attempt.
    #[inline]
    pub(crate) fn with_own_text(self) -> Self {
        if self.sink().is_none() { self } else { self.with_new_attempt() }
    }

    #[cold]
    fn with_new_attempt(mut self) -> Self {
        if let Some((sink, Attempt { turn, .. })) = self.attempt() {
            let mut sink = sink.clone();
            sink.attempt = Some(Attempt { turn: turn.clone(), number: Arc::default() });
            self.set_sink(Some(sink));
        }
        self
    }

    fn attempt(&self) -> Option<(&Sink, &Attempt)> {
        self.sink().and_then(|sink| Some((sink, sink.attempt.as_ref()?)))
    }
}
