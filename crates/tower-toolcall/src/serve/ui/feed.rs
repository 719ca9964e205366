//! Streams one reply: whenever its reader is ready, the difference between what the page has and what is true.
//!
//! Nothing is queued for the reader, so one who is slow or has left holds nothing up and misses no entry.

use std::mem::take;

use bytes::Bytes;
use futures_util::{Stream, stream};
use serde_json::{Value, json};

use super::{
    Show,
    protocol::{Change, Held, Out, Scene, Stage, Writer},
    transcript::{CallState, Phase},
    watch::Watch,
};
use crate::ErrorKind;

pub(super) struct Feed {
    watch: Watch,
    page: Page,
    /// It stays open while calls wait for somebody else.
    outlasts_waiting: bool,
    /// The code of the reason why the store is read no longer.
    cut_off: Option<&'static str>,
    is_over: bool,
}

/// What the page has been sent, and the means to send more.
struct Page {
    writer: Box<dyn Writer>,
    out: Out,
    /// The place of the exchange.
    place: usize,
    held: Held,
    /// The text so far of the step after the whole ones, once that has started.
    draft: Option<String>,
    status: (Value, usize),
}

impl Feed {
    pub(super) fn new(watch: Watch, mut writer: Box<dyn Writer>, place: usize, is_new: bool) -> Self {
        let mut out = Out::default();
        let held = writer.begin(Scene { transcript: &watch.transcript, place }, is_new, &mut out);
        let page = Page { writer, out, place, held, draft: None, status: Default::default() };
        Self { watch, page, outlasts_waiting: false, cut_off: None, is_over: false }
    }

    pub(super) fn outlasting_waiting(self, outlasts_waiting: bool) -> Self {
        Self { outlasts_waiting, ..self }
    }

    pub(super) fn into_stream(self) -> impl Stream<Item = Bytes> + Send {
        stream::unfold(self, |mut feed| async move { feed.next().await.map(|bytes| (bytes, feed)) })
    }

    async fn next(&mut self) -> Option<Bytes> {
        while !self.is_over {
            let journal = self.watch.journal.clone();
            let changed = journal.changed();
            self.watch.look();
            self.catch_up();
            if !self.page.out.0.is_empty() {
                return Some(take(&mut self.page.out.0).into());
            }
            self.cut_off = self.watch.wait(changed).await.err();
        }
        None
    }

    fn catch_up(&mut self) {
        let Self { watch, page, .. } = self;
        let place = page.place;
        let Some(exchange) = watch.transcript.exchanges.get(place) else {
            // The conversation was deleted and begun again before this request's run had read it.
            page.writer.write_failure(ErrorKind::NotFound.code(), &mut page.out);
            self.is_over = true;
            return;
        };
        let new_steps = exchange.steps.iter().skip(page.held.steps);
        for text in Vec::from_iter(new_steps.map(|step| step.text.clone())) {
            watch.confirm(&text);
        }
        let (progress, phase) = (take(&mut watch.progress), watch.phase(place));
        let reply = Scene { transcript: &watch.transcript, place };
        page.write_steps(reply, watch.draft(place));

        for (id, progress) in progress {
            let is_open = |state: &CallState| matches!(state, CallState::Open);
            if let Some(call) = reply.calls().find(|call| call.own_id == id && is_open(&call.state)) {
                let message = progress.message.filter(|_| call.show >= Show::Results);
                let data =
                    json!({"toolCallId": call.id, "done": progress.done, "total": progress.total, "message": message});
                page.write(reply, Change::Progress(data));
            }
        }

        let status = (watch.transcript.status(place, &phase), page.held.steps);
        if status != page.status {
            page.write(reply, Change::Status(&status.0, status.1));
            page.status = status;
        }

        let waits_for_others = self.outlasts_waiting && reply.calls().all(|call| call.asking().is_none());
        let ending = match (&phase, self.cut_off) {
            (Phase::Running, None) => return,
            (Phase::Waiting, None) if waits_for_others => return,
            (Phase::Running, Some(code)) => Change::Failed(code),
            (Phase::Failed(code), _) => Change::Failed(code),
            (phase, _) => Change::Finished(phase),
        };
        page.write(reply, ending);
        self.is_over = true;
    }
}

impl Page {
    fn write_steps(&mut self, reply: Scene<'_>, draft: &str) {
        let steps = &reply.exchange().steps;
        // This comes first, as taking text back also removes whatever a page has been sent after it.
        let next_text = steps.get(self.held.steps).map_or(draft, |step| &step.text);
        if self.draft.as_ref().is_some_and(|sent| !next_text.starts_with(sent)) {
            self.draft = Some(String::new());
            self.write(reply, Change::TextDiscarded(self.held.steps));
        }
        for (place, step) in steps.iter().enumerate() {
            if place >= self.held.steps {
                self.write_text(reply, &step.text);
                if !step.text.is_empty() {
                    self.write(reply, Change::TextEnded(place));
                }
                (self.draft, self.held.steps) = (None, place + 1);
            }
            for call in reply.transcript.calls_of(step) {
                let stage = Some(Stage::of(call));
                let before = self.held.calls.insert(call.id.clone(), stage.clone());
                if before != Some(stage) {
                    let is_current = place + 1 == self.held.steps && self.draft.is_none();
                    self.write(reply, Change::Call { step: place, call, is_new: before.is_none(), is_current });
                }
            }
        }
        if !draft.is_empty() {
            self.write_text(reply, draft);
        }
    }

    /// Makes the text of the step after the whole ones add up to `text`, which begins with what has been sent of it.
    fn write_text(&mut self, reply: Scene<'_>, text: &str) {
        if self.draft.is_none() {
            self.write(reply, Change::StepStarted);
        }
        let (step, sent) = (self.held.steps, self.draft.get_or_insert_default());
        let (is_first, more) = (sent.is_empty(), &text[sent.len()..]);
        sent.push_str(more);
        if !more.is_empty() {
            if is_first {
                self.write(reply, Change::TextStarted(step));
            }
            self.write(reply, Change::Text(step, more));
        }
    }

    fn write(&mut self, reply: Scene<'_>, change: Change<'_>) {
        self.writer.write(reply, change, &mut self.out);
    }
}
