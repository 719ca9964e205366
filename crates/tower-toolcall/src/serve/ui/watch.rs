//! Keeps a [`Transcript`] up with its conversation, whichever process is adding to that.
//!
//! The entries are the truth. The events of a run that this request started add only what no entry has: the text of the
//! turn that the model is still writing, and progress.

use std::{iter, pin::pin, sync::Arc, time::Duration};

use futures_util::{
    StreamExt,
    future::{Either, select},
};
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    ChatUi,
    transcript::{Phase, ShownCall, Transcript},
};
use crate::{
    Error, ErrorKind, Event, Progress,
    agent::{Chat, Run, RunError, RunStream, Stop},
    conversation::{Journal, Next, Ticket},
    plan::Decision,
    util::{Timestamp, after},
};

/// A failed run counts as going this near to its next attempt. That may be hours off, or no recovery may be running.
const NEAR_RETRY: Duration = Duration::from_secs(60);

pub(super) struct Watch {
    pub(super) ui: ChatUi,
    pub(super) chat: Chat,
    pub(super) journal: Arc<Journal>,
    pub(super) transcript: Transcript,
    /// The numbers of entries and of waiting calls that the transcript was made from. A request expires with no entry.
    made_from: (usize, usize),
    /// When recovery is to try the latest run again, if that has failed.
    retry_at: Option<Timestamp>,
    run: Option<RunStream>,
    /// How this request's run ended, if that settles the reply.
    ended: Option<Result<(), RunError>>,
    /// The run's text, less what has since been found in an entry.
    streamed: String,
    /// The run may be writing a turn. Otherwise its text repeats an answer that is stored.
    is_writing: bool,
    pub(super) progress: Vec<(String, Progress)>,
    /// When it stops reading the store.
    deadline: Option<Instant>,
}

impl Watch {
    pub(super) async fn open(ui: &ChatUi, chat: Chat) -> Result<Self, Error> {
        let mut watch = Self {
            ui: ui.clone(),
            journal: Arc::new(chat.read().await?),
            chat,
            transcript: Transcript::default(),
            made_from: (0, 0),
            retry_at: None,
            run: None,
            ended: None,
            streamed: String::new(),
            is_writing: false,
            progress: Vec::new(),
            deadline: None,
        };
        watch.look();
        Ok(watch)
    }

    /// Records a decision and reads the store again. Gives `false` if the call has just stopped waiting without it.
    pub(super) async fn decide(&mut self, ticket: &Ticket, decision: Decision) -> Result<bool, Error> {
        let decided = match self.chat.decide(ticket, decision).await {
            Err(error) if !matches!(error.kind(), ErrorKind::Rejected | ErrorKind::Denied | ErrorKind::NotFound) => {
                return Err(error);
            }
            decided => decided,
        };
        self.journal.catch_up().await?;
        self.look();
        match decided {
            Err(error) if self.transcript.call_under(ticket).is_some_and(ShownCall::waits) => Err(error),
            decided => Ok(decided.is_ok()),
        }
    }

    /// Starts `run` in a task of its own, and from now on reads the entries as that run has them.
    pub(super) fn start(&mut self, run: Run) {
        let conversation = self.chat.id().clone();
        let run = run.stream().start_then(move |ended| async move {
            // The page is told only a code.
            if let Err(Stop::Failed(error) | Stop::NotSaved(error)) = ended.as_ref().map_err(RunError::stop) {
                tracing::warn!(%conversation, ?error, "the run for a chat page failed");
            }
        });
        (self.journal, self.run) = (run.journal(), Some(run));
    }

    /// Waits until the run has stored the message `id`, and gives the place of its exchange.
    pub(super) async fn stored(&mut self, id: &str) -> Result<usize, Error> {
        loop {
            let journal = self.journal.clone();
            let changed = journal.changed();
            self.look();
            match (self.transcript.place_of_message(id), &self.run, &self.ended) {
                (Some(exchange), ..) => return Ok(exchange),
                (None, Some(_), _) => self.wait_for_run(changed).await,
                (None, None, Some(Err(error))) => return Err(error.clone().into()),
                (None, None, _) => return Err(Error::internal("a run ended without storing its message under its id")),
            }
        }
    }

    /// Takes in all that has happened.
    pub(super) fn look(&mut self) {
        let (mut events, now) = (Vec::new(), Timestamp::now());
        let news = self.journal.read(|state| {
            // No entry is added meanwhile, so the text that is left over belongs to the turn after the last entry.
            events.extend(iter::from_fn(|| self.run.as_mut()?.try_next()));
            let progress = state.progress().clone();
            let counts = (state.conversation().len(), progress.undecided(now).count());
            // A run's journal is empty until the run has read the store.
            (counts != self.made_from && counts.0 > 0)
                .then(|| (counts, progress, state.conversation().clone(), state.waiting(self.chat.id())))
        });
        events.into_iter().for_each(|event| self.take(event));
        if let Some((counts, progress, conversation, waiting)) = news {
            self.made_from = counts;
            self.is_writing = matches!(progress.next(now), Next::Ask | Next::Review(_) | Next::Consider(_));
            self.transcript = Transcript::of(&conversation, waiting, &self.ui, &self.chat);
            self.transcript.is_going = progress.is_due();
            self.retry_at = progress.run.ended.as_ref().and_then(|ended| ended.retry_at);
        }
        if let Some(time) = self.retry_at {
            self.transcript.is_going = time.since(now).max(now.since(time)) < NEAR_RETRY;
        }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Text(text) if !self.ui.has_whole_turns => self.streamed.push_str(&text),
            Event::TextDiscarded(text) => self.streamed.truncate(self.streamed.strip_suffix(&text).map_or(0, str::len)),
            Event::Progress { id, progress } => self.progress.push((id, progress)),
            _ => {}
        }
    }

    /// Notes that a stored step has `text`, which the run may have streamed.
    pub(super) fn confirm(&mut self, text: &str) {
        if self.streamed.starts_with(text) {
            self.streamed.drain(..text.len());
        }
    }

    /// The text of the turn that the model is writing for `exchange`.
    pub(super) fn draft(&self, exchange: usize) -> &str {
        let is_live = self.run.is_some() && self.is_writing && self.transcript.latest() == Some(exchange);
        if is_live { &self.streamed } else { "" }
    }

    pub(super) fn phase(&self, exchange: usize) -> Phase {
        match (self.transcript.phase(exchange), &self.ended) {
            (phase, _) if self.transcript.latest() != Some(exchange) => phase,
            _ if self.run.is_some() => Phase::Running,
            (_, Some(Err(error))) => Phase::Failed(error.stop().code().into()),
            (Phase::Running, Some(Ok(()))) => Phase::Done,
            (phase, _) => phase,
        }
    }

    /// Waits until there may be news. `changed` is the journal's, from before the last look.
    ///
    /// The error is the code of the reason why it can watch no longer.
    pub(super) async fn wait(&mut self, changed: impl Future<Output = ()>) -> Result<(), &'static str> {
        if self.run.is_some() {
            self.wait_for_run(changed).await;
            return Ok(());
        }
        let deadline = *self.deadline.get_or_insert_with(|| after(Instant::now(), self.ui.follow_for));
        let (interval, journal) = (self.ui.poll_interval, &self.journal);
        let reading = async move {
            sleep(interval).await;
            journal.catch_up().await
        };
        match self.chat.shutdown_signal().run_until_cancelled(timeout_at(deadline, reading)).await {
            Some(Ok(read)) => read.map_err(|error| error.kind().code()),
            Some(Err(_)) => Err(ErrorKind::InProgress.code()),
            None => Err(Stop::Interrupted.code()),
        }
    }

    async fn wait_for_run(&mut self, changed: impl Future<Output = ()>) {
        let Some(run) = &mut self.run else { return };
        let event = match select(pin!(changed), StreamExt::next(run)).await {
            Either::Left(_) => return,
            Either::Right((event, _)) => event,
        };
        if let Some(event) = event.filter(|event| !matches!(event, Event::Done { .. })) {
            return self.take(event);
        }
        let Some(run) = self.run.take() else { return };
        let ended = run.finish().await.map(drop);
        // After these the store says what becomes of the reply, as another run may go on with it.
        self.ended = match ended.as_ref().map_err(RunError::stop) {
            Err(Stop::Waiting | Stop::Interrupted | Stop::Cancelled) => None,
            Err(Stop::Failed(error)) if error.kind() == ErrorKind::InProgress => None,
            _ => Some(ended),
        };
    }
}
