//! Everything that is known of a conversation, as one fold over its entries. It does no I/O, and reads no clock.

mod batch;
mod next;
mod pending;
mod progress;
mod repeats;
mod shown;
mod spending;
#[cfg(test)]
mod tests;
mod trust;
mod unheard;
mod unrecorded;
mod view;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

pub(crate) use self::{
    batch::{Batch, Closing},
    next::Next,
    pending::{Pending, Standing},
    progress::Progress,
    shown::{Kind, Shown},
    spending::Spending,
    trust::Trust,
    view::View,
};
use self::{
    repeats::Repeats,
    unheard::{Told, Unheard},
};
use super::{CallEnded, Conversation, Entry, Origin, RunStarted, Settled, WriteStarted};
use crate::{
    Arguments,
    message::UserMessage,
    plan::{Approval, Doubt, History, PastCall, ToolResult},
    util::{Timestamp, digest},
    write::WriteState,
};

#[derive(Default)]
pub(crate) struct State {
    conversation: Conversation,
    progress: Arc<Progress>,
    view: View,
    history: History,
    repeats: Repeats,
    call_ids: HashSet<String>,
    /// The number of the model's turns, from which format version 1 made its keys.
    turns: usize,
    /// The writes whose function has given no certain outcome.
    open_writes: HashMap<String, OpenWrite>,
    unheard: Unheard,
    /// For each id of a run, how many idempotency keys each function has used.
    used_keys: HashMap<String, HashMap<String, usize>>,
    /// Where in the history the latest plan begins.
    plan_start: usize,
    /// For each request that a plan made, where in the history that plan's run begins.
    runs_that_asked: HashMap<String, usize>,
    /// For each id of a run, digests of the messages that were sent under it.
    identified_messages: HashMap<String, HashSet<String>>,
    writes_made: Vec<PastCall>,
    /// The ids of the doubts that a sub-agent has from its parent.
    inherited_doubts: HashSet<String>,
}

struct OpenWrite {
    write: Arc<WriteStarted>,
    run: String,
    /// It has been given `OUTCOME_UNKNOWN`.
    has_ended: bool,
    /// The id of the write whose sub-agent made it.
    within: Option<String>,
}

impl State {
    pub(crate) fn of(conversation: &Conversation) -> Self {
        Self::after(History::new(), conversation)
    }

    /// The state of a sub-agent's conversation, which knows the calls of its parent's.
    pub(crate) fn after(history: History, conversation: &Conversation) -> Self {
        let inherited_doubts = history.doubts().iter().map(|doubt| doubt.id.clone()).collect();
        let mut state = Self { history, inherited_doubts, ..Self::default() };
        conversation.timed().enumerate().for_each(|(place, (time, entry))| state.fold(place, time, entry));
        Self { conversation: conversation.clone(), ..state }
    }

    pub(super) fn apply(&mut self, time: Option<Timestamp>, entry: Entry) {
        self.fold(self.conversation.len(), time, &entry);
        self.conversation.push_at(time, entry);
    }

    pub(crate) fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    /// What the model is sent.
    pub(crate) fn shown(&self) -> &Conversation {
        &self.view.shown
    }

    pub(crate) fn view(&mut self) -> &mut View {
        &mut self.view
    }

    /// The writes that took effect or became jobs, oldest first. Format version 1 does not say which of its calls
    /// are writes, so any of those that succeeded is here too.
    pub(crate) fn writes_made(&self) -> &[PastCall] {
        &self.writes_made
    }

    /// The writes in doubt that this conversation's model, or one beneath it, has asked for.
    pub(crate) fn own_doubts(&self) -> impl Iterator<Item = &Doubt> {
        self.history.doubts().iter().filter(|doubt| !self.inherited_doubts.contains(&doubt.id))
    }

    pub(crate) fn progress(&self) -> &Arc<Progress> {
        &self.progress
    }

    pub(crate) fn history(&self) -> &History {
        &self.history
    }

    /// The history that the calls from `origin` are checked against.
    pub(crate) fn history_for(&mut self, origin: &Origin) -> History {
        let (progress, mut history) = (&self.progress, self.history.file().clone());
        let waited = progress.pending(origin, "").filter(|pending| !pending.holds_batch);
        if let Some(request) = waited.map_or(&progress.request, |pending| &pending.goal) {
            history = history.with_goal(request.to_string());
        }
        let run = progress.run.started.as_ref().and_then(|started| self.used_keys.get(&started.id));
        history.exposure = progress.trust.exposure_of_reply.clone();
        history.used_keys = run.cloned().unwrap_or_default();
        let is_plan = *origin == Origin::Batch && progress.open_batch().is_some_and(|batch| batch.is_plan);
        history.plan_start = is_plan.then_some(self.plan_start);
        let is_own = |pending: &&Pending| match origin {
            Origin::Batch => pending.holds_batch,
            Origin::Approval(request) => pending.request.id == *request,
            Origin::SubAgent => false,
        };
        let others = progress.approvals.iter().filter(|pending| !is_own(pending) && pending.write.is_none());
        history.waiting.extend(others.map(|pending| pending.approval.clone()));
        history.decided = progress
            .approvals
            .iter()
            .filter(is_own)
            .map(|pending| Approval { id: pending.call_id().into(), ..pending.approval.clone() })
            .collect();
        let is_lost = |write: &str| {
            let has_ended = self.open_writes.get(write).is_some_and(|open| open.has_ended);
            self.history.doubt(write).is_some_and(|doubt| has_ended || doubt.is_result_lost)
        };
        history.unheard.extend(self.unheard.by(progress.serial_of(origin), is_lost).cloned());
        history
    }

    pub(crate) fn repeats_in_a_row(&mut self) -> usize {
        self.repeats.in_a_row()
    }

    pub(crate) fn has_call(&self, id: &str) -> bool {
        self.call_ids.contains(id)
    }

    pub(crate) fn turns(&self) -> usize {
        self.turns
    }

    /// Whether any message has been taken up under this id of a run.
    pub(crate) fn has_message_id(&self, run: &str) -> bool {
        self.identified_messages.contains_key(run)
    }

    /// Whether `message` has been taken up under this id of a run.
    pub(crate) fn has_message(&self, run: &str, message: &UserMessage) -> bool {
        self.identified_messages.get(run).is_some_and(|sent| sent.contains(&digest(message.contents())))
    }

    /// The entry that started `write`, if its function has given no certain outcome.
    pub(crate) fn start_of(&self, write: &str) -> Option<&Arc<WriteStarted>> {
        self.open_writes.get(write).map(|open| &open.write)
    }

    /// The entry for the outcome of a write that no turn or plan of this conversation is waiting for.
    pub(crate) fn late_outcome(&self, write: &str, result: &ToolResult) -> Option<Entry> {
        let OpenWrite { write, has_ended, .. } = self.open_writes.get(write)?;
        if !has_ended && write.origin == Origin::SubAgent {
            return Some(Entry::CallEnded(CallEnded { result: result.clone(), origin: Origin::SubAgent }));
        }
        let runs_until = result.record.as_ref().and_then(|record| record.not_before);
        let runs_longer = self.history.doubt(&write.id).is_some_and(|doubt| Some(doubt.may_run_until) < runs_until);
        (result.is_certain() || runs_longer)
            .then(|| Entry::Settled(Settled { write: write.id.clone(), by: None, result: result.clone() }))
    }

    fn fold(&mut self, place: usize, time: Option<Timestamp>, entry: &Entry) {
        let was_in_turn = self.progress.open_batch().is_some_and(|batch| !batch.is_plan);
        match entry {
            Entry::User(_) => self.repeats = Repeats::default(),
            Entry::RunEnded(ended) if ended.is_at_limit => self.repeats = Repeats::default(),
            Entry::RunStarted(started) => self.start_run(started),
            Entry::Model(turn) => {
                self.leave_turn(place, time);
                self.turns += 1;
                let oldest = self.progress.approvals.iter().map(|pending| pending.batch).min();
                self.unheard.keep_from(oldest.unwrap_or(u64::MAX), |write| self.history.doubt(write).is_some());
                self.call_ids.extend(turn.calls.iter().map(|call| call.id.clone()));
            }
            Entry::PlanAccepted(_) => {
                self.leave_turn(place, time);
                self.plan_start = self.history.len();
            }
            Entry::ApprovalAsked(approval) if self.progress.open_batch().is_some_and(|batch| batch.is_plan) => {
                let request = approval.request.iter().map(|request| request.id.clone());
                self.runs_that_asked.extend(request.map(|request| (request, self.history.reuse_start())));
            }
            Entry::WriteStarted(write) => self.start_write(write),
            Entry::Result(result) if result.record.is_none() => self.add_unrecorded(place, result),
            Entry::Result(result) => self.end_call(result, false),
            Entry::CallEnded(CallEnded { result, origin }) => self.end_call(result, *origin == Origin::SubAgent),
            Entry::Settled(settled) => self.settle(settled),
            Entry::Unsettled(call) => self.add_unsettled(place, call),
            Entry::CutAway(write) => self.history.add_doubt(write.clone().into()),
            Entry::Approval(approval) if approval.request.is_none() => self.note_approval(approval),
            _ => {}
        }
        let is_edited = matches!(entry, Entry::CallEnded(CallEnded { result, origin })
            if self.progress.edit_note_before(origin, result).is_some());
        Arc::make_mut(&mut self.progress).apply(entry);
        self.view.add(time, entry, self.progress.batch.as_ref(), is_edited);
        if let Some(turn) = self.progress.batch.as_ref().filter(|batch| was_in_turn && !batch.is_open()) {
            self.view.end_turn(time, turn);
            self.repeats.turns.push(turn.clone());
        }
    }

    fn start_run(&mut self, started: &RunStarted) {
        if let (Some(message), true) = (&self.progress.request, started.is_id_given) {
            self.identified_messages.entry(started.id.clone()).or_default().insert(digest(message.contents()));
        }
        if !started.continues {
            // While a plan's step waits, a model is apt to send that whole plan again.
            let approvals = &self.progress.approvals;
            self.runs_that_asked.retain(|request, _| approvals.iter().any(|pending| pending.request.id == *request));
            self.history.begin_run(self.runs_that_asked.values().min().copied());
            self.repeats = Repeats::default();
        }
    }

    fn start_write(&mut self, write: &Arc<WriteStarted>) {
        let run = self.progress.run.started.as_ref().map(|started| started.id.clone()).unwrap_or_default();
        if write.origin != Origin::SubAgent {
            *self.used_keys.entry(run.clone()).or_default().entry(write.key.function().into()).or_default() += 1;
        }
        if !write.is_idempotent {
            let mut doubt = Doubt::of_call(&write.id, write.key.clone(), write.arguments.clone());
            (doubt.may_run_until, doubt.terms) = (write.may_run_until, write.terms.clone());
            doubt.asked_as = self.asked_as(write);
            self.history.add_doubt(doubt);
        }
        let outer = self.progress.unended_writes().next().filter(|_| write.origin == Origin::SubAgent);
        let within = outer.map(|outer| outer.id.clone());
        self.open_writes.insert(write.id.clone(), OpenWrite { write: write.clone(), run, has_ended: false, within });
    }

    /// The model's own arguments for `write`, if a person edited them.
    fn asked_as(&self, write: &WriteStarted) -> Option<Arguments> {
        let approval = &self.progress.pending(&write.origin, &write.call)?.approval;
        approval.edit().map(|_| approval.arguments.clone().into())
    }

    fn settle(&mut self, Settled { write, by, result }: &Settled) {
        if !result.is_certain() {
            return self.history.prolong_doubt(write, result.record.as_ref().and_then(|record| record.not_before));
        }
        // What a person found does not rule out a word from the function itself.
        let within = if by.is_none() { self.open_writes.remove(write).and_then(|open| open.within) } else { None };
        let (Some(call), revision) = (past(result, true), self.progress.revision) else { return };
        self.note_if_made(&call);
        if !call.is_result_lost() {
            self.unheard.settle(write, revision);
        }
        let settled = self.history.settle(write, call);
        self.unheard.add(&settled, within.map_or(Told::At(revision), Told::With));
    }

    fn end_call(&mut self, result: &ToolResult, is_nested: bool) {
        let Some(mut call) = past(result, is_nested) else { return };
        if let Some(OpenWrite { write, run, within, .. }) =
            call.record.write.as_ref().and_then(|id| self.open_writes.remove(id))
        {
            call.asked_as = self.asked_as(&write);
            call.terms = write.terms.clone();
            let is_in_doubt = call.error().is_some_and(|error| error.is_open_ended());
            // An idempotency layer keeps no record of it, so the next write has the same key.
            if call.record.write_state.allows_retry() && !is_in_doubt && !is_nested {
                let used = self.used_keys.get_mut(&run).and_then(|used| used.get_mut(write.key.function()));
                used.into_iter().for_each(|used| *used = used.saturating_sub(1));
            }
            if call.is_done() && write.approved_by.is_some() {
                self.history.release(write.key.function(), &write.arguments);
            }
            if is_in_doubt {
                self.open_writes.insert(write.id.clone(), OpenWrite { write, run, has_ended: true, within });
            } else if let Some(outer) = within {
                self.unheard.add(&call, Told::With(outer));
            } else if let Origin::Approval(_) = write.origin {
                // A plan that is open may hold the same call, in a step whose arguments are not yet known.
                self.unheard.add(&call, Told::At(self.progress.revision));
            }
        }
        self.note_if_made(&call);
        let listed = self.progress.open_batch().and_then(|batch| Some((batch.serial, batch.place_of(&result.id)?)));
        self.history.add(PastCall { rank: listed.unwrap_or((self.progress.revision, usize::MAX)), ..call });
    }

    fn note_if_made(&mut self, call: &PastCall) {
        let record = &call.record;
        let is_made = match call.error() {
            None => record.write.is_some() || record.follows_jobs,
            Some(error) if error.is_open_ended() => record.write.is_some() && error.job_id().is_some(),
            // A write whose result is lost is among the doubts.
            Some(_) => record.write_state == WriteState::Written && !call.is_result_lost(),
        };
        self.writes_made.extend((is_made && !record.is_reused).then(|| call.clone()));
    }
}

fn past(result: &ToolResult, is_nested: bool) -> Option<PastCall> {
    Some(PastCall { is_nested, ..PastCall::of(result)? })
}
