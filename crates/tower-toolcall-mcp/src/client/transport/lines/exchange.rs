//! What has been asked on a stream and not yet answered, and whether its server is still of use. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};
use tower_toolcall::Progress;

use crate::client::{
    failure::{self, Failure, RpcError},
    transport::{DISCOVER, Departure, LISTEN, Request, Status, cancellation, message::Message},
};

const CHECKS_UNTIL_PROBE: u32 = 2;
pub(super) const CHECKS_UNTIL_SILENT: u32 = 6;

/// More requests than this from a server, between two checks or with their answers unread, are a flood.
const MAX_ASKED: usize = 1_000;

/// How many reports of progress wait for a call that is slow to take them. Further ones are dropped.
const MAX_PROGRESS: usize = 256;

type Outcome = Result<Value, Failure>;

/// Its maps are trees, which give their memory back as they empty.
pub(super) struct Exchange {
    status: watch::Sender<Status>,
    last_id: u64,
    /// In the order in which they are written. A request is under its own id.
    unsent: BTreeMap<u64, (String, Departure)>,
    waiting: BTreeMap<u64, Waiting>,
    /// A reply that had no id was for one of these.
    suspects: BTreeSet<u64>,
    probe: Option<Request<'static>>,
    /// While the server owes an answer, the checks that have passed since it last gave any.
    quiet_checks: Option<u32>,
    asked: usize,
    is_closed: bool,
}

struct Waiting {
    method: &'static str,
    progress: mpsc::Sender<Progress>,
    reply: oneshot::Sender<Outcome>,
}

impl Exchange {
    pub(super) fn new(status: watch::Sender<Status>) -> Self {
        let (unsent, waiting, suspects) = Default::default();
        let (probe, quiet_checks) = (None, None);
        Self { status, last_id: 0, unsent, waiting, suspects, probe, quiet_checks, asked: 0, is_closed: false }
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn begin(&mut self, initialized: Option<Value>, probe: Request<'static>) {
        initialized.into_iter().for_each(|message| self.tell(message));
        self.probe = Some(probe);
    }

    /// The progress ends before the reply comes. If the stream closes first, both just end.
    pub(super) fn ask(
        &mut self,
        id: u64,
        line: String,
        request: &Request<'_>,
    ) -> (mpsc::Receiver<Progress>, oneshot::Receiver<Outcome>) {
        let ((progress, reports), (reply, outcome)) = (mpsc::channel(MAX_PROGRESS), oneshot::channel());
        if !self.is_closed {
            self.unsent.insert(id, (line, request.departure.clone()));
            self.waiting.insert(id, Waiting { method: request.method, progress, reply });
            self.quiet_checks.get_or_insert(0);
        }
        (reports, outcome)
    }

    pub(super) fn abandon(&mut self, id: u64) {
        let Some(waiting) = self.waiting.remove(&id) else { return };
        if self.suspects.contains(&id) {
            self.suspects.clear();
        }
        // An older server may exit if it is told anything before `initialize`.
        if self.unsent.remove(&id).is_none() && waiting.method != DISCOVER {
            self.tell(cancellation(id));
        }
    }

    fn tell(&mut self, message: Value) {
        let place = self.next_id();
        self.unsent.insert(place, (message.to_string(), Departure::default()));
    }

    pub(super) fn next_line(&mut self) -> Option<(String, Departure)> {
        let mut lines = std::iter::from_fn(|| self.unsent.pop_first());
        lines.find_map(|(_, (line, departure))| departure.leave().then(|| (line + "\n", departure)))
    }

    pub(super) fn receive(&mut self, message: Message) {
        match message {
            Message::Reply(Some(id), outcome) => {
                self.answer(id, outcome);
                self.note_life();
            }
            Message::Reply(None, outcome) => self.answer_somebody(outcome),
            Message::Progress(id, progress) => {
                if let Some(waiting) = self.waiting.get(&id) {
                    let _ = waiting.progress.try_send(progress);
                    self.note_life();
                }
            }
            Message::ListChanged => self.status.send_modify(|status| status.changes += 1),
            Message::Subscribed => self.status.send_modify(Status::note_subscription),
            Message::Asked(answer) if self.asked < MAX_ASKED => {
                self.asked += 1;
                self.tell(answer);
            }
            Message::Asked(_) => self.retire(),
        }
    }

    fn answer(&mut self, id: u64, outcome: Outcome) {
        if let Some(waiting) = self.waiting.remove(&id) {
            self.unsent.remove(&id);
            let _ = waiting.reply.send(outcome);
        }
        if self.suspects.remove(&id)
            && self.suspects.len() == 1
            && let Some(last) = self.suspects.pop_first()
        {
            self.answer(last, Err(failure::unreadable("it has no id").into()));
        }
    }

    /// Fails the only request that a reply without an id can be for, now or when the others have their answers.
    fn answer_somebody(&mut self, outcome: Outcome) {
        let failure = outcome.err().unwrap_or_else(|| failure::unreadable("it has no id").into());
        // Some servers answer a notification that they do not know with an error.
        let is_of_a_request = !matches!(&failure, Failure::Rpc(error) if error.code != RpcError::PARSE_ERROR);
        let may_be_for = |(id, waiting): &(&u64, &Waiting)| {
            !self.unsent.contains_key(id) && waiting.method != LISTEN && (is_of_a_request || waiting.method == DISCOVER)
        };
        let candidates: Vec<_> = self.waiting.iter().filter(may_be_for).map(|(id, _)| *id).collect();
        match candidates[..] {
            [] => {}
            [only] => self.answer(only, Err(failure)),
            _ => self.suspects = candidates.into_iter().collect(),
        }
    }

    fn note_life(&mut self) {
        self.quiet_checks = self.has_calls().then_some(0);
        self.status.send_if_modified(|status| std::mem::take(&mut status.is_silent));
    }

    fn has_calls(&self) -> bool {
        self.waiting.values().any(|waiting| waiting.method != LISTEN)
    }

    /// Is called at regular times, and says whether to keep the stream.
    ///
    /// A server may be silent because one long call blocks it, so it is not stopped while any call waits for it.
    pub(super) fn check(&mut self) -> bool {
        if self.unsent.is_empty() {
            self.asked = 0;
        }
        let id = self.next_id();
        if let Some((probe, checks)) = self.probe.as_mut().zip(self.quiet_checks.as_mut()) {
            *checks += 1;
            if *checks == CHECKS_UNTIL_PROBE {
                self.unsent.insert(id, (probe.encode(id), Departure::default()));
            } else if *checks == CHECKS_UNTIL_SILENT + 1 {
                self.status.send_modify(|status| status.is_silent = true);
            }
        }
        let status = *self.status.borrow();
        !(status.is_silent || status.is_over) || self.has_calls()
    }

    pub(super) fn retire(&mut self) {
        self.status.send_if_modified(|status| !std::mem::replace(&mut status.is_over, true));
    }

    pub(super) fn close(&mut self) {
        self.retire();
        self.is_closed = true;
        (self.unsent, self.waiting, self.suspects) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn begun() -> (Exchange, watch::Receiver<Status>) {
        let (status, seen) = watch::channel(Status::default());
        let mut exchange = Exchange::new(status);
        exchange.begin(None, Request::new("ping", json!({})));
        (exchange, seen)
    }

    fn send(exchange: &mut Exchange) -> (u64, oneshot::Receiver<Outcome>) {
        let id = exchange.next_id();
        let (_, reply) = exchange.ask(id, String::new(), &Request::new("tools/call", json!({})));
        exchange.next_line().unwrap();
        (id, reply)
    }

    #[test]
    fn a_silent_server_is_kept_while_a_call_waits_and_is_used_again_if_it_answers() {
        let (mut exchange, status) = begun();
        let (id, _reply) = send(&mut exchange);
        assert!((0..100).all(|_| exchange.check()) && status.borrow().is_silent);
        exchange.receive(Message::Reply(Some(id), Ok(Value::Null)));
        assert!((0..100).all(|_| exchange.check()) && !status.borrow().is_silent);
    }

    #[test]
    fn a_reply_without_an_id_fails_only_the_call_that_is_left_over() {
        let (mut exchange, _) = begun();
        let ((first, mut answered), (_, mut garbled)) = (send(&mut exchange), send(&mut exchange));
        exchange.receive(Message::Reply(None, Ok(Value::Null)));
        let (_, mut later) = send(&mut exchange);
        assert!(garbled.try_recv().is_err());
        exchange.receive(Message::Reply(Some(first), Ok(Value::Null)));
        assert!(answered.try_recv().unwrap().is_ok() && garbled.try_recv().unwrap().is_err());
        assert!(later.try_recv().is_err());
    }
}
