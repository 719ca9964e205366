//! What a conversation needs next. Starting, continuing and resuming all ask this.

use std::{sync::Arc, time::Duration};

use super::{Batch, Closing, Pending, Progress, Standing, progress::Latest};
use crate::{
    Error,
    conversation::{RunEnded, Turn, WriteStarted},
    util::Timestamp,
};

/// The first of these that applies.
pub(crate) enum Next<'a> {
    /// A write has started and not ended, and nobody is waiting for it.
    Recover(&'a Arc<WriteStarted>),
    /// Give the calls that will not run their results.
    Close(&'a Batch, Closing),
    /// The host has cancelled the run.
    Cancelled,
    /// Say for whom the run is and what it may call, or that it goes on after it had stopped.
    Start,
    /// Check and run the calls that have no result.
    Dispatch(&'a Batch),
    /// Tell the model what its plan came to.
    Conclude(&'a Batch),
    /// Run a call that had waited.
    Approved(&'a Pending),
    /// Tell the model why a call that had waited will not run.
    Refused(&'a Pending, Error),
    /// Nothing can happen until a person has decided.
    Wait,
    /// The run has its answer.
    Answered(&'a RunEnded),
    /// The model's words may be a plan or the answer.
    Consider(&'a Turn),
    /// The results of this turn or plan may end the run.
    Review(&'a Batch),
    Ask,
}

impl Progress {
    pub(crate) fn next(&self, now: Timestamp) -> Next<'_> {
        if let Some(write) = self.unended_writes().next() {
            return Next::Recover(write);
        }
        let open = self.open_batch();
        if let Some((batch, why)) = open.and_then(|batch| Some((batch, self.closing_of(batch, now)?))) {
            return Next::Close(batch, why);
        }
        let decided = self.decided(now);
        if self.run.is_cancelled {
            return decided.unwrap_or(Next::Cancelled);
        }
        let goes_on = |ended: &RunEnded| ended.stop.is_some() || decided.is_some() || self.run.has_news;
        if self.run.started.is_none() || self.run.ended.as_ref().is_some_and(goes_on) {
            return Next::Start;
        }
        // A new turn goes before a call that had waited. If it repeats that call, it then joins it.
        if let Some(batch) = open.filter(|_| self.holding(now).next().is_none()) {
            return if batch.open_steps().next().is_some() { Next::Dispatch(batch) } else { Next::Conclude(batch) };
        }
        match (decided, &self.run.ended, self.latest, &self.batch, &self.reply) {
            (Some(decided), ..) => decided,
            _ if open.is_some() => Next::Wait,
            (_, Some(ended), ..) => Next::Answered(ended),
            (_, _, Latest::Reply | Latest::Plan, Some(batch), _) => Next::Review(batch),
            (_, _, Latest::Reply, _, Some(turn)) if !turn.is_empty() => Next::Consider(turn),
            _ => Next::Ask,
        }
    }

    /// How long it is until somebody has to take the conversation up, if anybody ever has to.
    pub(in crate::conversation) fn due_in(&self, now: Timestamp) -> Option<Duration> {
        let has_work = match self.next(now) {
            Next::Wait => false,
            Next::Recover(_) => true,
            // What format version 1 left open does not say which agent may go on with it.
            Next::Close(batch, _) => batch.is_tracked,
            _ => self.run.is_under_way() || self.decided(now).is_some(),
        };
        let expiries = self.undecided(now).map(|pending| pending.request.expires_at.since(now));
        let retry = self.run.ended.as_ref().and_then(|ended| ended.retry_at).map(|time| time.since(now));
        has_work.then_some(Duration::ZERO).or(expiries.chain(retry).min())
    }

    pub(crate) fn is_due(&self) -> bool {
        self.due_in(Timestamp::now()) == Some(Duration::ZERO)
    }

    /// The calls that wait for a person.
    pub(crate) fn undecided(&self, now: Timestamp) -> impl Iterator<Item = &Pending> {
        self.approvals.iter().filter(move |pending| pending.is_undecided(now))
    }

    pub(crate) fn unended_writes(&self) -> impl Iterator<Item = &Arc<WriteStarted>> {
        let alone = self.approvals.iter().filter(|pending| !pending.holds_batch).flat_map(|pending| &pending.write);
        self.batch.iter().flat_map(Batch::unended_writes).chain(alone)
    }

    /// Whether a call that the latest turn or plan waits for will not be approved.
    pub(crate) fn is_batch_denied(&self, now: Timestamp) -> bool {
        self.approvals.iter().any(|pending| pending.holds_batch && pending.is_refused(now))
    }

    /// What to do about a call that has waited since an earlier turn. It runs once all that came with it is decided.
    fn decided(&self, now: Timestamp) -> Option<Next<'_>> {
        let mut alone = self.approvals.iter().filter(|pending| !pending.holds_batch);
        let refused = alone.clone().find_map(|pending| match pending.standing(now) {
            Standing::Refused(error) => Some(Next::Refused(pending, error)),
            _ => None,
        });
        let is_ready = |pending: &&Pending| self.undecided(now).all(|other| other.batch != pending.batch);
        refused.or_else(|| alone.find(is_ready).map(Next::Approved))
    }

    fn holding(&self, now: Timestamp) -> impl Iterator<Item = &Pending> {
        self.undecided(now).filter(|pending| pending.holds_batch)
    }

    fn closing_of(&self, batch: &Batch, now: Timestamp) -> Option<Closing> {
        let has_run_out = batch.open_steps().next().is_none();
        match batch.overtaken {
            _ if !batch.is_tracked => Some(Closing::Interrupted),
            Some(Closing::Superseded) | None if has_run_out && !self.run.is_cancelled => None,
            Some(why) => Some(why),
            None if batch.is_plan && self.is_batch_denied(now) => Some(Closing::Denied),
            None => (batch.is_plan && batch.first_failure().is_some()).then_some(Closing::Failed),
        }
    }
}
